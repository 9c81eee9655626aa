"""Acting in NumPy, against torch doing the acting."""

import functools

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from torch import nn

from rlcourse.core.agent import ActorCritic
from rlcourse.core.env_batch import EnvBatch
from rlcourse.core.host_policy import HostPolicy, HostQ
from rlcourse.core.images import Image
from rlcourse.core.optim import adam, descend
from rlcourse.core.q_networks import QNetwork
from rlcourse.core.rollouts import collect_episodes, collect_steps


def stirred(agent):
    for weight in agent.actor.parameters():
        weight.data.normal_(std=0.3 if weight.ndim == 1 else 0.1)
    return agent


@pytest.mark.parametrize("rows", [0, 100, 40_000])
@pytest.mark.parametrize("actions", [Discrete(3), Box(-1, 1, (2,))])
def test_it_samples_from_the_policy(actions, rows):
    torch.manual_seed(0)
    agent = stirred(ActorCritic(Box(-1, 1, (2,)), actions)).requires_grad_(False)
    host, obs = HostPolicy(agent.actor, rows), np.ones((40, 2), np.float32)
    drawn = torch.tensor(np.concatenate([host.sample(obs) for _ in range(1000)]))
    policy = agent.actor(torch.ones(2))
    if agent.discrete:
        torch.testing.assert_close(drawn.bincount() / len(drawn), policy.probs, atol=0.01, rtol=0)
    else:
        torch.testing.assert_close(drawn.mean(0), policy.mean, atol=0.03, rtol=0)
        torch.testing.assert_close(drawn.std(0), policy.stddev, atol=0.03, rtol=0)


@pytest.mark.parametrize("hidden", [(), (8, 6)])
@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
@pytest.mark.parametrize("collect", [collect_episodes, lambda *both: collect_steps(*both, 1)])
def test_a_rollout_is_the_one_that_torch_would_collect(collect, env, hidden):
    rollouts, calls = [], []
    for watched in (False, True):
        torch.manual_seed(0)
        envs = EnvBatch(lambda: gym.make(env, max_episode_steps=20), 3, seed=0)
        agent = stirred(ActorCritic(envs.observation_space, envs.action_space, hidden))
        if watched:
            agent.actor.net[0].register_forward_hook(lambda *_: calls.append(1))
        assert HostPolicy.suits(agent, 3) != watched
        rollouts.append([collect(envs, agent) for _ in range(2)])
    assert len(calls) >= 4
    torch.testing.assert_close(*rollouts, atol=1e-3, rtol=1e-3)


def test_it_suits_only_a_small_plain_network():
    def agent(observations=(4,), **options):
        return ActorCritic(Box(-1, 1, observations), Discrete(2), **options)

    changed = agent()
    changed.actor.net[1] = nn.ReLU()
    assert HostPolicy.suits(agent(), 64)
    assert not HostPolicy.suits(agent(), 65)
    assert not HostPolicy.suits(agent((16, 16, 3)), 1)
    assert not HostPolicy.suits(changed, 1)


@pytest.mark.parametrize("dueling", [False, True])
@pytest.mark.parametrize("hidden", [(), (8, 8), (8, 6, 7)])
def test_q_values_are_the_networks_however_its_weights_change(hidden, dueling):
    torch.manual_seed(0)
    network, other = (QNetwork(3, 4, hidden, 5.0, dueling) for _ in range(2))
    acting, optimizer, obs = HostQ(network, 5), adam(network, 0.1), torch.randn(5, 3)
    original = obs.clone()

    def rebind():
        for weight in network.parameters():
            weight.data = torch.randn_like(weight)

    for change in (
        lambda: None,
        lambda: descend(optimizer, network(obs).sum(), 10),
        lambda: network.load_state_dict(other.state_dict()),
        rebind,
    ):
        change()
        q = acting(obs.numpy())
        assert not q.requires_grad  # so NumPy computed it
        torch.testing.assert_close(q, network(obs), atol=1e-4, rtol=1e-4)
    assert torch.equal(obs, original)


def test_torch_computes_q_values_for_large_networks_and_for_pictures():
    pictures = QNetwork(256, 2, (8,), 1.0, False, Image(1, 16, 16, 1))
    for network, shape in ((QNetwork(4, 2, (64, 64), 1.0, False), (65, 4)), (pictures, (1, 256))):
        obs = torch.randn(shape)
        q = HostQ(network, len(obs))(obs.numpy())
        assert q.requires_grad
        assert torch.equal(q, network(obs))


@pytest.mark.parametrize("part", ["", "net", "net.1", "net.2"])
def test_a_hook_added_during_training_sees_the_acting(part):
    network, calls = QNetwork(3, 2, (4,), 1.0, False), []
    acting = HostQ(network, 1)
    network.get_submodule(part).register_forward_hook(lambda *_: calls.append(1))
    acting(np.ones((1, 3), np.float32))
    assert calls == [1]


def test_a_wrapper_of_every_modules_call_sees_the_acting(monkeypatch):
    network, called, call = QNetwork(3, 2, (4,), 1.0, False), [], nn.Module.__call__

    @functools.wraps(call)
    def watch(module, *args):
        called.append(module)
        return call(module, *args)

    monkeypatch.setattr(nn.Module, "__call__", watch)
    HostQ(network, 1)(np.ones((1, 3), np.float32))
    assert called[0] is network
