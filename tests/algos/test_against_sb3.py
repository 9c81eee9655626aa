"""From the same weights, batches and noise, `train` ends where Stable-Baselines3 ends.

After the first step the targets differ from their networks, so later steps test their use too.
"""

import copy

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from torch.nn.functional import smooth_l1_loss

import rlcourse
from rlcourse.core.q_networks import StackedCritics
from rlcourse.core.replay import Transitions, collect_step

BATCH, RATE, GAMMA, TAU, HIDDEN = 32, 0.01, 0.9, 0.3, (16, 16)
each_length = pytest.mark.parametrize("steps", [1, 6])


class Task(gym.Env):
    observation_space = gym.spaces.Box(-9, 9, (3,))

    def __init__(self, discrete=False):
        uneven = gym.spaces.Box(np.float32([0, -4]), np.float32([1, 10]))
        self.action_space = gym.spaces.Discrete(4) if discrete else uneven

    def reset(self, *, seed=None, options=None):
        return np.zeros(3, np.float32), {}

    def step(self, action):
        return np.zeros(3, np.float32), 0.0, False, False, {}


class Script:
    """A replay of made-up batches. Each draw reseeds torch, which fixes the noise that follows."""

    def __init__(self, discrete):
        self.discrete, self.draws = discrete, 0

    def add(self, rows):
        pass

    def __len__(self):
        return BATCH

    def sample(self, size):
        self.draws += 1
        torch.manual_seed(self.draws)
        action = torch.randint(4, (size,)) if self.discrete else torch.rand(size, 2) * 2 - 1
        obs, next_obs = torch.randn(2, size, 3)
        return Transitions(obs, action, 3 * torch.randn(size), next_obs, torch.rand(size) < 0.3)

    def sample_for_sb3(self, size, env=None):
        obs, action, reward, next_obs, terminated = self.sample(size)
        done = terminated.float()[:, None]
        return ReplayBufferSamples(obs, action.reshape(size, -1), next_obs, done, reward[:, None])


def ours(algo, steps, **settings):
    """The agent before and after."""
    first, discrete = [], algo == "dqn"

    def collect(envs, agent, action):
        first.append(copy.deepcopy(agent))
        return collect_step(envs, agent, action)

    run = rlcourse.train(
        algo,
        **{"env": lambda: Task(discrete), "steps": 1, "warmup": 0, "learn_every": 1},
        **{"updates": steps, "batch_size": BATCH, "hidden": HIDDEN, "normalize_obs": False},
        **{"learning_rate": RATE, "gamma": GAMMA, "tau": TAU, "collect": collect},
        make_replay=lambda _: Script(discrete),
        **settings,
    )
    return first[0], run.agent


def theirs(kind, **settings):
    policy = {"net_arch": list(HIDDEN), "optimizer_kwargs": {"eps": 1e-5}}
    common = {"learning_rate": RATE, "gamma": GAMMA, "tau": TAU, "buffer_size": 1, "device": "cpu"}
    model = kind("MlpPolicy", Task(kind is sb3.DQN), policy_kwargs=policy, **common, **settings)
    model.set_logger(Logger(None, []))
    model.replay_buffer.sample = Script(kind is sb3.DQN).sample_for_sb3
    return model


def weights(module):
    """SB3's SAC has a layer for the mean and one for log_std, where ours has two halves of one."""
    tensors = list(module.parameters())
    if isinstance(module, StackedCritics):
        return [t[c].mT for c in range(module.count) for t in tensors]
    if isinstance(module, sb3.sac.policies.Actor):
        return [*tensors[:-4], *tensors[-4::2], *tensors[-3::2]]
    return tensors


def flat(module):
    return torch.cat([tensor.detach().flatten() for tensor in weights(module)])


def load(source, *modules):
    for module in modules:
        torch.nn.utils.vector_to_parameters(flat(source), weights(module))


def assert_same_move(start, end, peer):
    assert (flat(end) - flat(start)).abs().max() > RATE / 2
    torch.testing.assert_close(flat(end), flat(peer), rtol=0, atol=RATE / 500)


@each_length
def test_dqn(steps):
    # SB3's DQN has no double Q, and takes the Huber loss.
    plain = {"double": False, "n_steps": 1, "value_scale": 1, "value_loss": smooth_l1_loss}
    start, end = ours("dqn", steps, target_every=2, **plain)
    model = theirs(sb3.DQN, target_update_interval=2)
    load(start.q, model.q_net, model.q_net_target)
    for _ in range(steps):
        model.train(1, BATCH)
        model._on_step()  # where it updates its target
    assert_same_move(start.q, end.q, model.q_net)


@each_length
@pytest.mark.parametrize("algo", ["ddpg", "td3"])
def test_ddpg_and_td3(algo, steps):
    steps *= 2 if algo == "td3" else 1  # an update of TD3 is two critic steps and an actor step
    blur = {"target_noise_clip": 0.25} if algo == "td3" else {}
    start, end = ours(algo, steps, critic_learning_rate=RATE, **blur)
    model = theirs(sb3.TD3 if algo == "td3" else sb3.DDPG, **blur)
    load(start.actor, model.actor, model.actor_target)
    load(start.critic, model.critic, model.critic_target)
    model.train(steps, BATCH)
    assert_same_move(start.actor, end.actor, model.actor)
    assert_same_move(start.critic, end.critic, model.critic)


@each_length
def test_sac(steps):
    temperatures = []

    def halved(value, target):  # as SB3 has it
        return (value - target).square().mean() / 2

    def watched(log_temperature, *rest):
        temperatures.append(log_temperature)
        return rlcourse.algos.sac.entropy_gap_loss(log_temperature, *rest)

    rules = {"value_loss": halved, "temperature_loss": watched}
    start, end = ours("sac", steps, critic_learning_rate=RATE, temperature=0.5, **rules)
    model = theirs(sb3.SAC, ent_coef="auto_0.5")
    load(start.actor, model.actor)
    load(start.critic, model.critic, model.critic_target)
    model.train(steps, BATCH)
    assert_same_move(start.actor, end.actor, model.actor)
    assert_same_move(start.critic, end.critic, model.critic)
    assert temperatures[0].item() == pytest.approx(model.log_ent_coef.item(), abs=1e-6)
