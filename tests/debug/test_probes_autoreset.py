"""A single-file PPO on a Gymnasium vector env, which may train on the autoreset step."""

import gymnasium as gym
import pytest
import torch
from gymnasium.vector import AutoresetMode
from torch.distributions import Categorical

from rlcourse.debug import run_probes


def ppo(mode=AutoresetMode.NEXT_STEP, skip=False, scale=1, mask=1, updates=20, ends_at_0=False):
    def train(make_env, gamma, seed):
        torch.manual_seed(seed)
        envs = gym.vector.SyncVectorEnv([make_env] * 4, autoreset_mode=mode)
        net = torch.nn.Sequential(torch.nn.Linear(4, 16), torch.nn.Tanh(), torch.nn.Linear(16, 5))
        optimizer = torch.optim.Adam(net.parameters(), 0.02)
        obs, ended = torch.tensor(envs.reset(seed=seed)[0]), torch.zeros(4, dtype=bool)
        for _ in range(updates):
            rows = []
            for _ in range(8):
                with torch.no_grad():
                    out = net(obs)
                    dist = Categorical(logits=out[:, :4])
                    action = dist.sample()
                    step = envs.step(action.numpy())
                    after, reward, terminated, truncated = map(torch.tensor, step[:4])
                    future = gamma * net(after)[:, 4] * (1 - mask * terminated.float())
                    target = (scale * reward.float() + future) * ~(ended & ends_at_0)
                rows.append((obs, action, dist.log_prob(action), target, out[:, 4], ended))
                obs, ended = after, terminated | truncated
            *columns, was_reset = map(torch.cat, zip(*rows, strict=True))
            states, actions, old, targets, values = (x[~(was_reset & skip)] for x in columns)
            for _ in range(4):
                out, advantage = net(states), targets - values
                ratio = (Categorical(logits=out[:, :4]).log_prob(actions) - old).exp()
                gain = torch.min(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage)
                optimizer.zero_grad()
                ((out[:, 4] - targets).square() - gain).mean().backward()
                optimizer.step()
        return (lambda x: net(torch.tensor(x))[:4].argmax(), lambda x: net(torch.tensor(x))[4])

    return train


@pytest.mark.parametrize("mask", [1, 0])
def test_the_autoreset_step_is_named_even_beside_a_missing_mask(mask):
    report = run_probes(ppo(mask=mask))
    assert report.bugs == ["autoreset-transition"]
    assert "value loss" not in report.verdict and "autoreset step" in report.verdict


def test_with_that_step_left_out_all_pass():
    assert run_probes(ppo(skip=True)).ok


@pytest.mark.parametrize(
    "cause",
    [
        {"skip": True, "scale": 0.5},
        {"skip": True, "scale": 0.5, "mask": 0},
        {"mode": AutoresetMode.SAME_STEP, "scale": 0.5},
        {"updates": 0},
    ],
)
def test_another_cause_is_not_called_autoreset(cause):
    assert run_probes(ppo(**cause)).bugs == ["value-not-learned"]


def test_terminal_states_that_are_fitted_to_0_are_no_proven_bug():
    report = run_probes(ppo(ends_at_0=True))
    assert [finding.kind for finding in report.findings] == ["final-observation-trained"]
    assert not report.bugs and not report.ok
