"""Navigation's scores: sampled against exact, and exact against a linear solve."""

import numpy as np
import pytest

import rlcourse
from rlcourse import navigation
from rlcourse.navigation.settings import NavSettings
from rlcourse.navigation.tasks import Tasks


def corridor(**settings):
    chosen = NavSettings(targets=1, target_states=(8,), held_out=0, **settings)
    return Tasks(chosen, [navigation.corridor()])


def uniform(obs):
    return np.full((len(obs), 4), 0.25)


def test_the_random_walk_needs_the_steps_that_a_linear_system_gives():
    tasks = corridor(max_steps=2000)
    walk = np.eye(12)[tasks.scenes[0].moves].mean(axis=1)
    others = np.arange(12) != 8
    steps = np.linalg.solve(np.eye(11) - walk[others][:, others], np.ones(11))
    random, shortest = navigation.baselines(tasks).values()
    assert (random["success"], random["length"]) == pytest.approx((1, steps.mean()))
    assert shortest == pytest.approx({"success": 1, "spl": 1, "length": 24 / 11, "collisions": 0})


def test_sampled_episodes_agree_with_the_exact_figures():
    tasks = Tasks(NavSettings(scenes=2, room_size=4, max_steps=30))
    result = navigation.score(uniform, tasks, episodes=20_000)
    for name, exact in navigation.baselines(tasks)["random walk"].items():
        error = result.episodes[name].std() / 20_000**0.5
        assert getattr(result, name) == pytest.approx(exact, abs=4 * error)
    assert 0.1 < result.success < 0.9


def test_a_policy_that_only_goes_forward_is_scored_as_by_hand():
    result = navigation.score(lambda obs: np.eye(4)[[0] * len(obs)], corridor(max_steps=10))
    rows = {name: column.tolist() for name, column in result.episodes.items()}
    assert rows["start"] == [0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 11]
    assert rows["spl"] == rows["success"] == [1, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0]
    assert rows["length"] == [2, 10, 10, 10, 1, 10, 10, 10, 10, 10, 10]
    assert rows["collisions"] == [0, 10, 10, 10, 0, 10, 9, 10, 10, 8, 10]
    assert result.returns[:2] == pytest.approx((0.99, -0.1))


def test_a_policy_is_shown_what_the_env_would_show():
    tasks, seen = corridor(max_steps=6), []

    def turn(obs):
        seen.append(obs[0])
        return np.eye(4)[[1] * len(obs)]

    navigation.score(turn, tasks)
    env = navigation.NavigationEnv(scenes=tasks.scenes, targets=1, held_out=0)
    obs, _ = env.reset(options={"scene": 0, "goal": 8, "start": 0})
    for row in seen:
        np.testing.assert_array_equal(row, [*obs["goal"], *obs["history"].ravel(), 1])
        obs, *_ = env.step(1)
    assert len(seen) == 6


@pytest.mark.parametrize(
    ("policy", "goals", "words"),
    [
        (lambda obs: np.ones((len(obs), 4)), None, "sum of 1"),
        (uniform, [], "held_out above 0"),
        (uniform, [(1, 0)], "there is no 1"),
        (uniform, [(0, -1)], "no state -1"),
    ],
)
def test_bad_input_is_refused(policy, goals, words):
    with pytest.raises(rlcourse.UsageError, match=words):
        navigation.score(policy, corridor(), goals)
