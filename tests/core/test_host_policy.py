"""Acting in NumPy, against the same rollout with torch doing the acting."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from torch import nn

from rlcourse.core.agent import ActorCritic
from rlcourse.core.env_batch import EnvBatch
from rlcourse.core.host_policy import HostPolicy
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
