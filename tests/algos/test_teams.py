"""iql and maddpg on PettingZoo parallel envs: mpe2's tasks, and ones with known answers."""

import functools
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from mpe2 import simple_spread_v4
from pettingzoo import ParallelEnv
from pettingzoo.test import parallel_api_test

import rlcourse
from rlcourse.algos import maddpg
from rlcourse.debug import snapshot
from rlcourse.envs.games import CLIMBING, MatrixGame, SideBySide
from rlcourse.envs.probes import PROBES, ProbeEnv
from rlcourse.teams.agents import joint_input
from rlcourse.teams.batch import TeamBatch
from rlcourse.viz import animate

each_algo = pytest.mark.parametrize("algo", ["iql", "maddpg"])
BRIEF = {"steps": 100, "num_envs": 2, "warmup": 50, "batch_size": 16, "hidden": (8,)}
QUICK = {"steps": 3200, "num_envs": 8, "warmup": 400, "learn_every": 1, "batch_size": 64}
QUICK |= {"hidden": (32,), "learning_rate": 0.02, "anneal": True, "target_every": 1, "tau": 0.3}


def quick(algo, env, **settings):
    critic = {"critic_learning_rate": 0.03} if algo == "maddpg" else {}
    return rlcourse.train(algo, env=env, **QUICK | critic | settings)


class Shifts(ParallelEnv):
    """Agents of different shapes see the time, and earn 1 for each step of their shifts.

    Agent 0 terminates at 1, with no last observation. Agent 1 works until it terminates at 3.
    Agent 2 joins at 2, and its clock runs out at 3.
    """

    possible_agents = (0, 1, 2)

    def observation_space(self, agent):
        return gym.spaces.Box(0, 9, (agent + 1,))

    def action_space(self, agent):
        return gym.spaces.Discrete(agent + 2, start=5)

    def seen(self, agents):
        return {a: np.full(a + 1, self.time, np.float32) for a in agents} | {"common": None}

    def reset(self, seed=None, options=None):
        self.time, self.agents = 0, [0, 1]
        return self.seen(self.agents), {}

    def step(self, actions):
        assert list(actions) == self.agents
        assert all(action in self.action_space(a) for a, action in actions.items())
        self.time += 1
        terminated = {a: self.time == (1, 3, None)[a] for a in actions}
        truncated = {a: a == 2 for a in actions}
        self.agents = ([1], [1, 2], [])[self.time - 1]
        obs = self.seen({*actions, *self.agents} - {0})
        return obs, dict.fromkeys(actions, 1.0), terminated, truncated, {}


@pytest.mark.parametrize(
    "make",
    [
        MatrixGame,
        lambda: SideBySide(a=lambda: gym.make("CartPole-v1"), b=lambda: ProbeEnv(PROBES[3])),
    ],
)
def test_the_games_follow_pettingzoos_api(make):
    with np.testing.assert_no_warnings():
        parallel_api_test(make())


def test_agents_leave_and_join():
    envs = TeamBatch(Shifts, 1, 0, time_limit=99)
    present, steps = zip(*((envs.present, envs.step([[5]] * 3)) for _ in range(4)), strict=True)
    by_time = [[1, 1, 0], [0, 1, 0], [0, 1, 1], [1, 1, 0]]
    assert np.hstack(present).T.tolist() == by_time
    assert np.hstack([step.reward for step in steps]).T.tolist() == by_time
    after = np.hstack([step.next_present for step in steps]).T
    assert after.tolist() == [[0, 1, 0], [0, 1, 1], [0, 0, 1], [0, 1, 0]]
    assert [step.next_obs[2][0, 0] for step in steps] == [0, 2, 3, 0]
    assert [step.over.item() for step in steps] == [0, 0, 1, 0]
    assert envs.episodes == [(3, pytest.approx(5 / 3), 3, 1, 3, 1)]


def test_an_endless_episode_is_cut_off_and_still_bootstraps():
    envs = TeamBatch(Shifts, 1, 0, time_limit=2)
    step = [envs.step([[5]] * 3) for _ in range(2)][-1]
    assert step.over.item() and step.next_present[1].item() and step.next_obs[1][0, 0] == 2
    assert envs.obs[1][0, 0] == 0


@each_algo
def test_values_are_exact_when_agents_leave_early(algo, device):
    run = quick(algo, Shifts, gamma=0.5, device=device)
    obs, _ = Shifts().reset()
    assert run.value(obs) == pytest.approx({0: 1, 1: 1.75}, abs=0.1)
    assert run.value({1: [1.0, 1.0]}) == pytest.approx({1: 1.5}, abs=0.1)
    assert list(run.act(obs)) == [0, 1]
    assert run.evaluate(2).mean == pytest.approx(5 / 3)
    assert set(run.tables["episodes"]["return_1"]) == {3}


def test_what_an_absent_agent_would_have_done_is_hidden_from_the_critic():
    def joined(value):
        parts = [torch.ones(1, 2), torch.full((1, 3), value)]
        return joint_input(parts, parts, torch.tensor([[True], [False]]))

    assert torch.equal(joined(1.0), joined(7.0))


def test_maddpgs_rows_are_one_moment_for_every_agent():
    def checked(replays, size):
        first, second, third = rows = maddpg.sample_together(replays, size)
        time = second.obs[:, 0]
        assert torch.equal(first.present, time == 0) and torch.equal(third.present, time == 2)
        return rows

    run = rlcourse.train("maddpg", env=Shifts, sample=checked, **BRIEF)
    assert len(run.tables["updates"]["step"])


def test_on_random_play_independent_q_is_a_mean_and_a_central_critic_is_the_payoff():
    payoff = np.array(CLIMBING) / 10
    game, one = functools.partial(MatrixGame, payoff), torch.ones(1, 1)
    data = {"normalize_obs": False, "steps": 6400, "warmup": 4000}

    row, column = quick("iql", game, epsilon=1, **data).agent.agents
    assert row.q(one)[0].tolist() == pytest.approx(payoff.mean(axis=1), abs=0.15)
    assert column.q(one)[0].tolist() == pytest.approx(payoff.mean(axis=0), abs=0.15)

    cells = list(torch.eye(3)[torch.cartesian_prod(torch.arange(3), torch.arange(3)).T])
    inputs = joint_input([torch.ones(9, 1)] * 2, cells, torch.ones(2, 9))
    for q in quick("maddpg", game, **data).agent.critic(inputs):
        assert q.tolist() == pytest.approx(payoff.ravel(), abs=0.1)


@each_algo
def test_the_known_optimum_of_a_game_with_no_trap(algo):
    game = functools.partial(MatrixGame, [[0, 0.2, 0.5], [0.3, 0.4, 1]])
    scores = [quick(algo, game, seed=seed, steps=1200).evaluate(2).mean for seed in range(3)]
    assert scores == [1, 1, 1]


def test_maddpg_mixes_discrete_and_continuous_agents():
    wheel, lever = (functools.partial(ProbeEnv, PROBES[5], c) for c in (True, False))
    run = quick("maddpg", lambda: SideBySide(wheel=wheel, lever=lever), noise_std=0.5, steps=4800)
    assert run.evaluate().mean > 0.7  # the best is 1, and random play gets about 0


@pytest.mark.parametrize(
    ("algo", "env"),
    [
        ("iql", "simple_speaker_listener_v4"),
        ("maddpg", "mpe2.simple_speaker_listener_v4"),
        ("maddpg", "MPE2/Simple_Spread_v4+continuous"),
        ("maddpg", "mpe2:mpe/simple_tag-v4"),
    ],
)
def test_a_seed_gives_one_run_on_mpe2(algo, env, device):
    first, again, other = (
        rlcourse.train(algo, env=env, seed=seed, device=device, **BRIEF) for seed in (0, 0, 1)
    )
    assert snapshot(first.agent).changed(again.agent) == []
    assert snapshot(first.agent).changed(other.agent)
    assert first.evaluate(2) == again.evaluate(2)
    assert animate(first, steps=2).gif.startswith(b"GIF")


@pytest.mark.parametrize(
    ("method", "spoil", "words"),
    [
        ("reset", lambda obs, infos: obs, "reset must return dicts by agent: observations, infos"),
        ("step", lambda *answer: answer[:4], "step must return dicts"),
        ("step", lambda obs, _, *rest: (obs, 1.0, *rest), "step must return dicts"),
        ("step", lambda obs, _, *rest: (obs, {0: 1.0}, *rest), "1 acted"),
        ("step", lambda _, *rest: ({}, *rest), "no observation for 1"),
        ("step", lambda _, *rest: ({1: [0.0]}, *rest), "does not fit the observation_space"),
    ],
)
def test_an_env_that_breaks_the_api_is_told_how(method, spoil, words, monkeypatch):
    real = getattr(Shifts, method)
    monkeypatch.setattr(Shifts, method, lambda *args, **kwargs: spoil(*real(*args, **kwargs)))
    with pytest.raises(rlcourse.UsageError, match=words):
        rlcourse.train("iql", env=Shifts, **BRIEF)


def test_an_mpe2_module_name_finds_the_preset():
    assert maddpg.Config(env="simple_speaker_listener_v4") == maddpg.Config()


def test_misuse_is_explained(monkeypatch):
    run = rlcourse.train("maddpg", **BRIEF)
    for call, words in [
        (lambda: run.act(np.zeros(3)), "a dict of observations"),
        (lambda: run.act({"speaker": np.zeros(3)}), "Did you mean 'speaker_0'"),
        (lambda: run.act({"speaker_0": np.zeros(4)}), r"shape \(3,\)"),
        (lambda: run.evaluate(env="simple_spread_v4"), "agents are not the run's"),
        (lambda: run.evaluate(env=f"{run.env}+continuous"), "action_space is not the one"),
        (lambda: rlcourse.train("iql", env=simple_spread_v4.env), "parallel_env"),
        (lambda: rlcourse.train("iql", env=lambda: None), "possible_agents"),
        (lambda: rlcourse.debug.audit_values(run), "agent"),
    ]:
        with pytest.raises(rlcourse.UsageError, match=words):
            call()
    monkeypatch.setitem(sys.modules, "mpe2", None)
    with pytest.raises(rlcourse.UsageError, match=r'install.* "mpe2'):
        run.evaluate()
