"""Generated rooms, their distances, and the oracle."""

import hashlib
import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse.csgraph import shortest_path

from rlcourse._system.errors import UsageError
from rlcourse.navigation import corridor, generate_scene, oracle
from rlcourse.navigation.drawing import picture


def digest(array, dtype):
    return hashlib.sha256(array.astype(dtype).tobytes()).hexdigest()[:12]


# Saved runs store only seeds. If this fails, mend the generator: never the numbers.
@pytest.mark.parametrize(
    ("arguments", "graph", "views", "features"),
    [
        ((0,), "cad32f11ed08", "993128111e29", [-0.13996, 0.58055, 0.26404]),
        ((3,), "a856ac5f4a74", "08bf81c45ca4", [-0.00212, 0.95637, -0.8458]),
        ((1, 4), "d7995ce13364", "5a1b6b5634f3", [-1.14297, 0.89878, -0.23545]),
        ((), "1cf57de4708a", "7e7aef75cf0d", [0.94514, 0.1654, 0.34776]),
    ],
)
def test_a_seed_gives_the_same_scene_for_good(arguments, graph, views, features):
    scene = generate_scene(*arguments) if arguments else corridor()
    assert (digest(scene.graph, "<i8"), digest(scene.views, "u1")) == (graph, views)
    assert scene.features[[0, 5, -1], 0, [0, 30, 63]] == pytest.approx(features, abs=1e-4)


@pytest.mark.parametrize(("size", "states"), [(3, 32), (4, 56), (6, 124)])
def test_rooms_are_connected_and_no_two_views_are_the_same(size, states):
    for seed in range(12):
        scene = generate_scene(seed, size)
        assert scene.views.shape == (states, 24, 32, 3)
        assert scene.features.shape == (states, 1, 64)
        assert scene.distance.min() == 0
        assert len({view.tobytes() for view in scene.views}) == states
        assert len(np.unique(scene.features, axis=0)) == states


@pytest.mark.parametrize("arguments", [(0, 3), (1, 6), (2, 9), (0, 5, False)])
def test_distances_match_dijkstra(arguments):
    scene = generate_scene(*arguments)
    edges = np.zeros((len(scene), len(scene)))
    state, action = np.nonzero(scene.graph >= 0)
    edges[state, scene.graph[state, action]] = 1
    assert np.array_equal(scene.distance, shortest_path(edges, method="D"))


def test_actions_move_as_their_names_say():
    scene = generate_scene(2)
    cells = set(map(tuple, scene.location.tolist()))
    for state, (place, degrees) in enumerate(zip(scene.location, scene.rotation, strict=True)):
        step = 0.5 * np.round([np.sin(np.radians(degrees)), np.cos(np.radians(degrees))])
        expected = [(place + step, 0), (place, 90), (place, -90), (place - step, 0)]
        for after, (where, turn) in zip(scene.graph[state], expected, strict=True):
            assert (after >= 0) == (tuple(where) in cells)
            if after >= 0:
                assert np.array_equal(scene.location[after], where)
                assert scene.rotation[after] == (degrees + turn) % 360


def test_furniture_is_seen_where_it_blocks_and_is_lower_than_the_walls():
    scene = generate_scene(0)
    bare = replace(scene.room, boxes=scene.room.boxes[:0]).render(np.arange(len(scene)))
    differs = (scene.views != bare).any(axis=3)
    cell = scene.location * 2 + np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])[scene.rotation // 90]
    inside = ((cell >= 0) & (cell < 6)).all(axis=1)
    blocked = inside & (scene.graph[:, 0] < 0)
    assert blocked.any() and differs[blocked, :, 12:20].mean(axis=(1, 2)).min() > 0.15
    assert not differs[~inside].any() and not differs[:, :9].any()


def test_what_is_on_the_right_is_ahead_after_a_step_to_the_right():
    scene = generate_scene(0, 5, furniture=False)
    for state in range(48, 52):  # the middle cell
        aside = scene.graph[scene.graph[scene.graph[state, 1], 0], 2]
        # Row 6 runs above the posters, and a panel of the far wall is 7 columns wide.
        here, there = picture(scene, state, 26, 35)[6], picture(scene, aside, 26, 35)[6]
        assert here[24].tolist() == there[17].tolist() != here[10].tolist()


def test_features_are_a_standardised_linear_function_of_the_view():
    scene = generate_scene(0, 14)  # more states than pooled pixels, so a fit is no formality
    pooled = scene.views.reshape(-1, 12, 2, 16, 2, 3).mean(axis=(2, 4)).reshape(len(scene), -1)
    design, features = np.column_stack([pooled, np.ones(len(scene))]), scene.features[:, 0]
    wanted = np.column_stack([features, scene.location])
    error = abs(design @ np.linalg.lstsq(design, wanted)[0] - wanted).max(axis=0)
    assert error[:64].max() < 1e-4 < 0.05 < error[64:].min()
    assert abs(features.mean(axis=0)).max() < 1e-5 and abs(features.std(axis=0) - 1).max() < 1e-5


def test_scenes_are_shared_safely_and_leave_the_random_state_alone():
    before = np.random.get_state()[1].copy(), np.random.get_state()[2]
    scene = generate_scene(987, 3)
    assert np.array_equal(np.random.get_state()[1], before[0])
    assert np.random.get_state()[2] == before[1]
    assert scene is generate_scene(np.int64(987), size=3)
    for name in ("graph", "distance", "location", "rotation", "features", "views"):
        assert not getattr(scene, name).flags.writeable
    assert np.array_equal(picture(pickle.loads(pickle.dumps(scene)), 5, 24, 32), scene.views[5])


@pytest.mark.parametrize("arguments", [(-1,), (0.5,), (2**32,), (0, 2), (0, 17), (0, "6")])
def test_bad_rooms_are_refused(arguments):
    with pytest.raises(UsageError, match="whole number"):
        generate_scene(*arguments)


def random_walk(scene, goal):
    """The expected steps from each other state, by solving h = 1 + P h."""
    chance = np.eye(len(scene))[scene.moves].mean(axis=1)
    rest = np.arange(len(scene)) != goal
    return np.linalg.solve(np.eye(rest.sum()) - chance[rest][:, rest], np.ones(rest.sum()))


def test_the_corridor_and_the_open_room():
    scene = corridor()
    assert scene.graph[[0, 6]].tolist() == [[4, 1, 3, -1], [2, 7, 5, 10]]
    assert scene.distance[:, 8].tolist() == [2, 3, 4, 3, 1, 2, 3, 2, 0, 1, 2, 1]
    assert random_walk(scene, 8)[0] == pytest.approx(32)
    assert random_walk(scene, 8).mean() == pytest.approx(25.2364, abs=1e-4)
    assert oracle(scene, 10)[0] == pytest.approx([2 / 3, 1 / 6, 1 / 6, 0])
    assert len({view.tobytes() for view in scene.views}) == 12

    room = generate_scene(0, 5, furniture=False)
    assert random_walk(room, 0).mean() == pytest.approx(279.52, abs=0.01)
    assert room.distance[room.starts(0), 0].mean() == pytest.approx(5.4545, abs=1e-4)


@pytest.mark.parametrize("scene", [corridor(), generate_scene(0, 3), generate_scene(1, 3)], ids=str)
def test_the_oracle_matches_trying_every_sequence_of_actions(scene):
    labels = np.stack([oracle(scene, goal) for goal in range(len(scene))], axis=1)
    for start in range(len(scene)):
        assert not labels[start, start].any()
        first, ends, left = np.arange(4), scene.moves[start], set(range(len(scene))) - {start}
        while left:
            for goal in left & set(ends.tolist()):
                counts = np.bincount(first[ends == goal], minlength=4)
                assert np.allclose(labels[start, goal], counts / counts.sum())
                left.remove(goal)
            first, ends = np.repeat(first, 4), scene.moves[ends].ravel()
