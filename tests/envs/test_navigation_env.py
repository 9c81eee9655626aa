"""The env, its tasks, the batch that plays by the same rules, and what draws them."""

import io
import warnings
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from PIL import Image

from rlcourse._system.errors import UsageError
from rlcourse.envs.ids import NAVIGATION
from rlcourse.navigation import NavigationEnv, corridor, generate_scene, oracle
from rlcourse.navigation.batch import NavBatch
from rlcourse.navigation.drawing import floor_plan, picture
from rlcourse.viz.navigation import animate_episode, scene_map, state_view


def in_corridor(scene=None, **settings):
    return NavigationEnv(scenes=[scene or corridor()], targets=2, held_out=0, **settings)


@pytest.mark.parametrize("settings", [{}, {"pixels": True}, {"scenes": [generate_scene(0, 3)]}])
def test_check_env_has_no_complaint(settings):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gym.make(NAVIGATION, render_mode="rgb_array", **settings).unwrapped)


@pytest.mark.parametrize("pixels", [False, True])
def test_an_episode_by_hand(pixels):
    env = in_corridor(pixels=pixels, goal_reward=10, collision_reward=-0.1)
    looks = corridor().views if pixels else corridor().features[:, 0]
    obs, info = env.reset(options={"goal": 8, "start": 0})
    assert np.array_equal(obs["history"], looks[[0, 0, 0, 0]]) and info["distance"] == 2
    for action, history, reward in [
        (3, [0, 0, 0, 0], -0.1),
        (0, [0, 0, 0, 4], -0.01),
        (1, [0, 0, 4, 5], -0.01),
        (0, [0, 4, 5, 5], -0.1),
        (2, [4, 5, 5, 4], -0.01),
        (0, [5, 5, 4, 8], 10),
    ]:
        obs["goal"][:], obs["history"][:] = 0, 0  # the caller's to spoil
        obs, *outcome, info = env.step(action)
        assert np.array_equal(obs["history"], looks[history])
        assert np.array_equal(obs["goal"], looks[8]) and obs in env.observation_space
        assert outcome == [reward, reward == 10, False]
        assert (info["state"], info["collision"]) == (history[-1], reward == -0.1)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)


@pytest.mark.parametrize(("last", "ending"), [(0, (True, False)), (1, (False, True))])
def test_the_last_step_arrives_or_truncates(last, ending):
    env = in_corridor(max_steps=2)
    env.reset(options={"goal": 0, "start": 1})
    env.reset(options={"goal": 8, "start": 0})
    assert env.step(0)[2:4] == (False, False) and env.step(last)[2:4] == ending
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)


@pytest.mark.parametrize("samples", [1, 3])
def test_the_batch_and_the_env_agree_step_for_step(samples):
    rng = np.random.default_rng(0)
    scenes = [
        replace(scene, features=rng.random((len(scene), samples, 5), np.float32))
        for scene in (generate_scene(0, 3), corridor())
    ]
    env = NavigationEnv(scenes=scenes, held_out=0, max_steps=15, collision_reward=-0.5)
    batch, (obs, _), endings = NavBatch(env.tasks, 1, seed=4), env.reset(seed=4), []
    for action in rng.integers(4, size=400):
        assert np.array_equal(gym.spaces.flatten(env.observation_space, obs), batch.obs[0])
        obs, reward, *ending, _ = env.step(action)
        next_obs, rewards, arrived, truncated = batch.step([action])
        assert np.array_equal(gym.spaces.flatten(env.observation_space, obs), next_obs[0])
        assert (rewards[0], [arrived[0], truncated[0]]) == (pytest.approx(reward), ending)
        if any(ending):
            endings.append((ending[0], len(env.path) - 1))
            obs, _ = env.reset()
    assert {arrived for arrived, _ in endings} == {True, False}
    assert [length for *_, length in batch.episodes] == [length for _, length in endings]


def test_a_batch_that_follows_the_oracle_takes_shortest_paths():
    tasks = NavigationEnv().tasks
    batch = NavBatch(tasks, 30, seed=0, pool=tasks.held_out)
    assert set(zip(batch.scene, batch.goal, strict=True)) <= set(tasks.held_out)
    walkers = zip(batch.scene, batch.state, batch.goal, strict=True)
    left = np.array([tasks.scenes[k].distance[state, goal] for k, state, goal in walkers])
    while len(who := np.flatnonzero(left)):
        before, idle = batch.obs, left == 0
        actions = tasks.oracle(batch.scene, batch.state, batch.goal).argmax(axis=1)
        _, _, arrived, _ = batch.step(actions[who], only=who)
        left[who] -= 1
        assert np.array_equal(arrived, left[who] == 0)
        assert np.array_equal(batch.obs[idle], before[idle])
    assert len(batch.episodes) == 30


@pytest.mark.parametrize("pixels", [False, True])
def test_states_that_look_the_same_cannot_be_told_apart(pixels):
    scene = corridor()
    dark = replace(scene, features=np.zeros_like(scene.features), views=scene.views * 0)
    env, seen = in_corridor(dark, pixels=pixels), set()
    for seed in range(20):
        for obs in (env.reset(seed=seed)[0], env.step(seed % 4)[0]):
            seen.add(gym.spaces.flatten(env.observation_space, obs).tobytes())
    assert len(seen) == 1
    assert len(np.unique(NavBatch(env.tasks, 20, seed=0).obs, axis=0)) == 1


def test_resets_cover_the_trained_tasks_and_their_starts():
    env = NavigationEnv(scenes=[corridor(), corridor()], targets=2, held_out=3)
    draws = [env.reset(seed=seed) for seed in range(600)]
    assert {(obs["scene"], info["goal"], info["state"]) for obs, info in draws} == {
        (k, goal, start) for k, goal in env.tasks.trained for start in range(12) if start != goal
    }
    assert all(env.reset(options={"scene": 1})[0]["scene"] == 1 for _ in range(10))
    one, other = (goal for k, goal in env.tasks.trained if k == 0)
    assert all(env.reset(options={"start": one})[1]["goal"] == other for _ in range(10))


def test_targets_are_pinned_and_held_out_ones_stay_apart():
    few, many = NavigationEnv().tasks, NavigationEnv(targets=114).tasks
    assert [goal for _, goal in few.trained[:10]] == [90, 22, 109, 89, 21, 9, 16, 44, 80, 78]
    assert [goal for _, goal in few.held_out[:5]] == [87, 60, 6, 82, 27]
    assert (len(set(few.trained)), len(set(few.held_out))) == (20, 40)
    assert few.held_out == many.held_out and set(few.trained) < set(many.trained)
    assert not set(many.trained) & set(many.held_out)
    own = NavigationEnv(scenes=1, targets=2, target_states=(87, 0)).tasks
    assert own.trained == [(0, 87), (0, 0)] and not set(own.trained) & set(own.held_out)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"target": 3}, "Did you mean 'targets'"),
        ({"gamma": 0.9}, "Unknown setting"),
        ({"render_mode": "human"}, "rgb_array"),
        ({"pixels": "no"}, "True or False"),
        ({"scenes": []}, "one or more Scene"),
        ({"scenes": [corridor()], "dumps": "a.h5"}, "not both"),
        ({"targets": 115}, "too few"),
        ({"target_states": (1, 2)}, "need 20"),
        ({"scenes": 1, "targets": 1, "target_states": (124,)}, "no state 124"),
        ({"scenes": [replace(generate_scene(0), views=None)], "pixels": True}, "no pictures"),
    ],
)
def test_bad_settings(settings, words):
    with pytest.raises(UsageError, match=words):
        NavigationEnv(**settings)


def test_bad_options_and_actions():
    env = in_corridor()
    for options in [{"gaol": 1}, {"goal": 12}, {"start": -1}, {"scene": 1}, {"goal": 1.0}]:
        with pytest.raises(UsageError):
            env.reset(options=options)
    with pytest.raises(UsageError, match="is the goal"):
        env.reset(options={"goal": 0, "start": 0})
    env.reset()
    for action in (-1, 4, 1.0, True, [0, 1], None):
        with pytest.raises(UsageError, match="forward"):
            env.step(action)


@pytest.mark.parametrize("axes", [np.eye(2), [(0, 1), (1, 0)], [(0, -3), (3, 0)], -np.eye(2)])
@pytest.mark.parametrize(("sense", "zero"), [(1, 0), (-1, 90)])
@pytest.mark.parametrize("scene", [corridor(), generate_scene(0, 4)], ids=str)
def test_the_map_takes_its_directions_from_the_graph(scene, axes, sense, zero):
    rotation = (sense * scene.rotation + zero) % 360
    position, facing = floor_plan(replace(scene, location=scene.location @ axes, rotation=rotation))
    walks = scene.graph[:, 0] >= 0
    assert np.allclose(position[scene.graph[walks, 0]], (position + facing)[walks])
    assert np.allclose(facing[scene.graph[:, 1]], facing[:, ::-1] * (1, -1))


@pytest.mark.parametrize("lost", [{}, {"room": None}, {"room": None, "views": None}])
def test_a_frame_holds_view_goal_and_map(lost):
    env = in_corridor(replace(corridor(), **lost), render_mode="rgb_array")
    env.reset(options={"goal": 8, "start": 0})
    before = env.render()
    env.step(1)
    after = env.render()
    assert (after.shape, after.dtype) == ((183, 600, 3), np.uint8)
    assert np.array_equal(after[20:176, 7:215], picture(env.scene, 1, 156, 208))
    assert np.array_equal(after[20:176, 222:430], picture(env.scene, 8, 156, 208))
    assert not np.array_equal(before[:, 437:], after[:, 437:])


def test_an_animation_follows_the_policy():
    env = in_corridor()
    arrives = animate_episode(lambda obs: 0, env, goal=8, start=0)
    assert "arrives after 2 steps" in arrives.alt
    assert Image.open(io.BytesIO(arrives.gif)).n_frames == 3
    assert "not arrived after 5" in animate_episode(lambda _: 1, env, goal=8, start=0, steps=5).alt


def test_figures():
    scene = corridor()
    marks = {"values": scene.distance[:, 8], "policy": oracle(scene, 8), "path": [0, 4]}
    fig = scene_map(scene, targets=[8], **marks)
    arrows = fig.axes[0].collections[-1]
    assert fig.png() and len(arrows.U) == 11  # none at the goal
    assert (arrows.U[0], arrows.V[0]) == pytest.approx((0, 0.28))
    assert state_view(scene, 3, targets=[1], policy=np.zeros(12, int)).png()
    for bad in ({"targets": [12]}, {"values": [1]}, {"policy": [4] * 12}):
        with pytest.raises(UsageError):
            scene_map(scene, **bad)
