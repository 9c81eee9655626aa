"""The grid's arrays describe what its `step` does."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from rlcourse._system.errors import UsageError
from rlcourse.envs.grid import Grid

UP, RIGHT, DOWN, LEFT = range(4)


@pytest.mark.filterwarnings("ignore:.*not having a spec")
@pytest.mark.parametrize("render_mode", [None, "rgb_array"])
def test_it_passes_gymnasiums_checker(render_mode):
    check_env(Grid(render_mode=render_mode))


def test_sampled_steps_match_the_arrays():
    env, rng = Grid(["..G", "SX."]), np.random.default_rng(0)
    counts, paid = np.zeros(env.transitions.shape), np.zeros(env.rewards.shape)
    live = [0, 1, 3]  # the last square lies behind the goal and the pit
    state, _ = env.reset(seed=1)
    for action in rng.integers(4, size=40_000):
        next_state, reward, terminated, truncated, _ = env.step(action)
        assert (terminated, truncated) == (env.terminal[next_state], False)
        counts[state, action, next_state] += 1
        paid[state, action] += reward
        state = env.reset()[0] if terminated else next_state
    visits = counts[live].sum(axis=2)
    assert visits.min() > 500
    assert np.array_equal(counts[live] > 0, env.transitions[live] > 0)
    error = np.abs(counts[live] / visits[..., None] - env.transitions[live]).max(axis=2)
    assert (error < 2.5 / np.sqrt(visits)).all()  # five standard errors, at the worst chance
    assert (np.abs(paid[live] / visits - env.rewards[live]) < 3 / np.sqrt(visits)).all()


def test_a_move_slips_to_each_side_and_never_back():
    env = Grid(["...", ".SG", ".X."], slip=0.2)
    assert env.transitions[4, UP] == pytest.approx([0, 0.8, 0, 0.1, 0, 0.1, 0, 0, 0])
    assert env.transitions[0, LEFT] == pytest.approx([0.9, 0, 0, 0.1, 0, 0, 0, 0, 0])
    assert env.rewards[4] == pytest.approx([0.1, 0.7, -0.7, -0.1])


def test_terminal_states_lead_to_themselves_and_pay_nothing():
    env = Grid()
    assert np.allclose(env.transitions.sum(axis=2), 1)
    assert np.flatnonzero(env.terminal).tolist() == [11, 12, 13, 14]
    for state in range(11, 15):
        assert np.allclose(env.transitions[state, :, state], 1)
        assert not env.rewards[state].any()


@pytest.mark.parametrize("slip", [0, 0.3, 1])
def test_a_corridor_has_its_closed_form_values(slip):
    """A slip stays put, so V(s) = gamma ((1 - slip) V(s + 1) + slip V(s)) before the last step."""
    env, gamma = Grid(["S..G"], slip), 0.9
    values = np.linalg.solve(np.eye(4) - gamma * env.transitions[:, RIGHT], env.rewards[:, RIGHT])
    last = (1 - slip) / (1 - gamma * slip)
    assert values == pytest.approx([gamma**2 * last**3, gamma * last**2, last, 0])


def test_a_frame_shows_the_agent_where_it_is():
    env = Grid(["S.G", "..X"], slip=0, render_mode="rgb_array")
    env.reset(seed=0)
    before = env.render()
    env.step(DOWN)
    after = env.render()
    assert (after.shape, after.dtype) == ((96, 144, 3), np.uint8)
    changed = (before != after).any(axis=2).reshape(2, 48, 3, 48).any(axis=(1, 3))
    assert changed.tolist() == [[True, False, False], [True, False, False]]


def test_a_drawn_policy():
    policy = Grid(["S..", "..G"]).policy("^>v", "<^G")
    assert np.array_equal(policy[:5], np.eye(4)[[UP, RIGHT, DOWN, LEFT, UP]])
    assert policy[5].tolist() == [0.25] * 4
    with pytest.raises(UsageError, match="3 rows of 5"):
        Grid().policy(">>>")


@pytest.mark.parametrize(
    "settings",
    [
        {"layout": "S.G"},
        {"layout": []},
        {"layout": ["S.", "G"]},
        {"layout": ["..G"]},
        {"layout": ["S#G"]},
        {"slip": 1.5},
        {"render_mode": "human"},
    ],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(UsageError):
        Grid(**settings)


def test_a_step_needs_a_running_episode_and_a_real_action():
    env = Grid(["SG"], slip=0)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(RIGHT)
    env.reset(seed=0)
    with pytest.raises(UsageError, match="0, 1, 2 or 3"):
        env.step(4)
    assert env.step(RIGHT)[:4] == (1, 1.0, True, False)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(RIGHT)
