"""Every form of the env API reads as one, and a changed step goes back into the form it came in."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

from rlcourse import doctor
from rlcourse.doctor.probe.adapters import spaces
from rlcourse.doctor.probe.adapters.steps import Adapter

CUT = "TimeLimit.truncated"
OBS, LAST = np.zeros((3, 4), np.float32), np.ones(4, np.float32)
PAY, DONE = np.float32([1, 2, 3]), np.array([True, True, False])
FELL, LATE = np.array([True, False, False]), np.array([False, True, False])
FINALS = np.array([LAST, LAST, None], object)
# The first lane terminates, the second is truncated, and the third goes on.
VECTOR = {
    "gym 0.17": (OBS, PAY, DONE, [{}, {CUT: True}, {}]),
    "gym 0.21": (
        *(OBS, PAY, DONE),
        ({"terminal_observation": LAST}, {"terminal_observation": LAST, CUT: True}, {}),
    ),
    "gym 0.25": (OBS, PAY, DONE, {"final_observation": FINALS, CUT: LATE}),
    "gymnasium 0.29": (OBS, PAY, FELL, LATE, {"final_observation": FINALS}),
    "same step": (OBS, PAY, FELL, LATE, {"final_obs": FINALS}),
    "next step": (np.array([LAST, LAST, OBS[0]]), PAY, FELL, LATE, {}),
    "tensors": (*map(torch.tensor, (np.array([LAST, LAST, OBS[0]]), PAY, FELL, LATE)), {}),
}


@pytest.mark.parametrize("api", VECTOR)
def test_a_vector_step_reads_alike_and_goes_back(api):
    adapter, result = Adapter(gym.make_vec("CartPole-v1", 3)), VECTOR[api]
    before, step = repr(result), adapter.read_step(result)
    assert step[1:4] == ([1, 2, 3], FELL.tolist(), LATE.tolist())
    assert repr(adapter.write_step(result, step)) == before

    changed = step._replace(
        reward=[5.0, 2, 3], terminated=step.truncated, truncated=step.terminated
    )
    if api == "gym 0.17":  # which drops it
        assert adapter.last_obs(step, 1) is None
    else:
        changed = adapter.with_last_obs(changed, 1, 7 * adapter.last_obs(step, 1))
    written = adapter.write_step(result, changed)
    again = adapter.read_step(written)
    assert again[1:4] == changed[1:4] and repr(result) == before
    assert api == "gym 0.17" or [adapter.last_obs(again, i)[0] for i in range(3)] == [1, 7, 0]
    for new, old in zip(written, result, strict=True):
        assert (type(new), getattr(new, "dtype", None)) == (type(old), getattr(old, "dtype", None))


def test_four_values_tell_a_time_limit_by_their_info():
    adapter, result = Adapter(gym.make("CartPole-v1")), (LAST, np.float64(1), True, {CUT: True})
    step = adapter.read_step(result)
    assert (step.terminated, step.truncated) == ([False], [True])
    written = adapter.write_step(result, step._replace(terminated=[True], truncated=[False]))
    assert written[2:] == (True, {CUT: False}) and result[3] == {CUT: True}
    assert adapter.write_step(result, step._replace(truncated=[False]))[2] is False


def test_a_single_env_that_resets_itself():
    adapter, info = Adapter(gym.make("CartPole-v1")), {"final_observation": LAST}
    step = adapter.read_step(result := (start := LAST * 0, 1.0, False, True, info))
    assert adapter.last_obs(step, 0) is LAST
    written = adapter.write_step(result, adapter.with_last_obs(step, 0, other := LAST + 1))
    assert written[0] is start and written[4]["final_observation"] is other


def test_a_reset_with_and_without_info():
    adapter, pair = Adapter(gym.make("CartPole-v1")), (LAST, LAST)
    assert adapter.read_reset((), {"seed": 3}, (LAST, {}))[:2] == (LAST, [3])
    assert adapter.read_reset((), {}, pair)[:2] == (pair, [None])


def test_another_observation_stays_in_its_space():
    box = gym.spaces.Box(0, 255, (2, 2), np.uint8)
    space = gym.spaces.Dict(a=box, b=gym.spaces.Tuple([gym.spaces.Discrete(3, start=1)]))
    obs = space.sample()
    other = spaces.other_obs(obs, space)
    assert other in space and (other["a"] != obs["a"]).all() and other["b"] != obs["b"]


class Old(gym.Wrapper):
    """The API of gym before 0.26."""

    def seed(self, seed):
        self.unwrapped.np_random = np.random.default_rng(seed)

    def reset(self):
        return self.env.reset()[0]

    def step(self, action):
        obs, reward, terminated, truncated, _ = self.env.step(action)
        return obs, reward, terminated or truncated, {CUT: truncated}


@pytest.mark.parametrize("again", [False, True])
def test_env_seed_counts_for_the_next_reset(again):
    env, net = Old(gym.make("CartPole-v1", max_episode_steps=5)), nn.Linear(4, 1)
    with doctor.watch() as report:
        for episode in range(6):
            if again or not episode:
                env.seed(4)
            obs, done = env.reset(), False
            while not done:
                obs, _, done, _ = env.step(0)
            net(torch.tensor(obs)).sum().backward()
    assert ("identical-seeds" in report.bugs, "identical-seeds" in report.checked) == (
        again,
        not again,
    )


def test_lanes_that_were_seeded_alike_inside_a_vector_env():
    def make():
        env = gym.make("CartPole-v1", max_episode_steps=5)
        env.reset(seed=1)
        return env

    envs, net = gym.vector.SyncVectorEnv([make] * 2), nn.Linear(4, 1)
    with doctor.watch() as report:
        envs.reset()
        for _ in range(30):
            net(torch.tensor(envs.step(np.array([0, 1]))[0])).sum().backward()
    assert "identical-seeds" in report.bugs
