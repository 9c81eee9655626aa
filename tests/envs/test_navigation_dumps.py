"""Scene dumps: ours, other people's, and damaged ones."""

import os
import pickle
import sys
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from rlcourse._system.errors import UsageError
from rlcourse.navigation import NavigationEnv, corridor, oracle, read_scenes, write_scene

FIXTURE = Path(__file__).parents[1] / "fixtures" / "scene-1"
SCENE = corridor()
TABLES = {
    "graph": SCENE.graph,
    "shortest_path_distance": SCENE.distance,
    "location": SCENE.location,
    "rotation": SCENE.rotation,
    "resnet_feature": SCENE.features,
    "observation": SCENE.views,
}


def dump(**changes):
    """A dump as somebody else might write it: plain datasets, and no attributes."""
    with h5py.File("other.h5", "w") as file:
        for name, table in (TABLES | changes).items():
            if isinstance(table, dict):
                file.create_dataset(name, dtype="f4", **table)
            elif table is not None:
                file[name] = table
    return Path("other.h5")


def spoilt(name, value):
    table = TABLES[name].astype(float)
    table.flat[1] = value
    return {name: table}


def refusal(path):
    with pytest.raises(UsageError) as caught:
        read_scenes(path)
    assert "\n" not in str(caught.value) and str(path) in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("source", [lambda: FIXTURE, dump, lambda: write_scene(SCENE, "a/b.h5")])
def test_a_dump_gives_the_scene_back(source):
    (scene,) = pickle.loads(pickle.dumps(read_scenes(source())))
    for name in ("graph", "distance", "location", "rotation", "views"):
        assert np.array_equal(getattr(scene, name), getattr(SCENE, name))
    assert np.allclose(scene.features, SCENE.features, atol=1e-5)
    assert scene.features_from == ("" if source is dump else SCENE.features_from)


def test_full_size_is_the_published_layout_and_its_pictures_stay_on_disk(monkeypatch):
    with h5py.File(write_scene(SCENE, "full.h5", full_size=True)) as file:
        assert {name: file[name].shape for name in file} == {
            "observation": (12, 300, 400, 3),
            "resnet_feature": (12, 1, 2048),
            "location": (12, 2),
            "rotation": (12,),
            "graph": (12, 4),
            "shortest_path_distance": (12, 12),
        }
        view = file["observation"][5]
    monkeypatch.setattr("rlcourse.navigation.dumps.READ_AT_ONCE", 1000)
    stored = pickle.dumps(read_scenes("full.h5"))
    (scene,) = pickle.loads(stored)
    assert len(stored) < view.size and np.array_equal(scene.views[5], view)
    assert np.array_equal(scene.features[..., :64], SCENE.features)
    env = NavigationEnv("rgb_array", pixels=True, dumps=Path("full.h5"), held_out=0)
    assert env.reset()[0] in env.observation_space and env.render().ndim == 3
    Path("full.h5").unlink()
    with pytest.raises(UsageError, match="no scene dump"):
        scene.views[5]


def test_any_row_order_types_and_features():
    rng = np.random.default_rng(0)
    order = rng.permutation(12)
    new_id = np.append(np.argsort(order), -1)
    path = dump(
        graph=new_id[SCENE.graph[order]].astype(">f4"),
        shortest_path_distance=SCENE.distance[order][:, order].astype(float),
        location=SCENE.location[order, ::-1] - 3.25,
        rotation=SCENE.rotation[order] - 1e-5,
        resnet_feature=rng.random((12, 3, 7)),
        observation=None,
    )
    (scene,) = read_scenes(path)
    assert np.allclose(oracle(scene, new_id[10]), oracle(SCENE, 10)[order])
    assert np.array_equal(scene.rotation, SCENE.rotation[order])
    env = NavigationEnv("rgb_array", dumps=path, held_out=0)
    check_env(env, skip_render_check=True, skip_close_check=True)
    assert env.render().ndim == 3

    (scene,) = read_scenes(dump(resnet_feature=SCENE.features[:, 0], observation=SCENE.views / 255))
    assert np.array_equal(scene.features, SCENE.features)
    assert np.array_equal(scene.views, SCENE.views)


def test_nothing_starts_where_the_goal_is_out_of_reach():
    cell = np.arange(12) // 4  # wall off the last one
    graph = np.where((cell[SCENE.graph] == 2) == (cell == 2)[:, None], SCENE.graph, -1)
    distance = np.where((cell == 2) == (cell == 2)[:, None], SCENE.distance, -1)
    env = NavigationEnv(dumps=dump(graph=graph, shortest_path_distance=distance), held_out=0)
    assert {env.reset(seed=s, options={"goal": 8})[1]["state"] for s in range(40)} == {9, 10, 11}
    assert not oracle(env.scene, 8)[:9].any()
    with pytest.raises(UsageError, match="cannot reach"):
        env.reset(options={"goal": 8, "start": 0})


def test_a_folder():
    assert "no scene dump" in refusal(Path.cwd()) and "no scene dump" in refusal("none.h5")
    for name in ("c.h5", "B.HDF5", "a.H5"):
        write_scene(SCENE, name)
    for name in ("notes.txt", "._a.h5"):
        Path(name).write_text("something else")
    assert [scene.name for scene in read_scenes(".")] == ["a", "B", "c"]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        *[({name: None}, f"{name} is missing") for name in TABLES if name != "observation"],
        *[({name: table[..., None]}, f"{name} has shape") for name, table in TABLES.items()],
        *[(spoilt(name, np.nan), f"{name} holds a NaN") for name in TABLES],
        *[({name: {"shape": t.shape}}, f"{name} is incomplete") for name, t in TABLES.items()],
        *[(spoilt("graph", value), f"graph holds {value}") for value in (12, -2, 0.5)],
        ({"location": SCENE.location[:11]}, "location has shape (11, 2), and needs (12, 2)"),
        ({"resnet_feature": np.zeros((12, 0, 8))}, "resnet_feature has shape"),
        ({"graph": 3}, "graph has shape"),
        ({"rotation": [b"north"] * 12}, "rotation does not hold numbers"),
        (spoilt("rotation", 45), "no multiple of 90"),
        (spoilt("resnet_feature", 1e300), "resnet_feature holds a number out of range"),
        (spoilt("observation", 256), "observation holds a number out of the range"),
        (spoilt("shortest_path_distance", 2), "disagrees with graph"),
        (spoilt("shortest_path_distance", -1), "disagrees with graph"),
        (spoilt("graph", -1), "disagrees with graph"),
        ({"graph": h5py.ExternalLink("elsewhere.h5", "graph")}, "graph is a link"),
        ({"observation": h5py.SoftLink("/nowhere")}, "observation is a link"),
        ({"rotation": {"shape": (12,), "external": [("raw", 0, 48)]}}, "rotation is a link"),
        ({"graph": {"shape": (10**9, 4)}}, "over the limit of 5,000"),
        ({"resnet_feature": {"shape": (12, 10**5, 10**5)}}, "more numbers than the limit"),
        ({"observation": {"shape": (12, 10**5, 10**5, 3)}}, "limit of 4096 pixels"),
    ],
)
def test_a_fault_is_named(changes, words):
    assert words in refusal(dump(**changes))


def test_damaged_files():
    path = write_scene(SCENE, "a.h5")
    whole = path.read_bytes()
    with h5py.File(path) as file:
        at = file["resnet_feature"].id.get_chunk_info(0).byte_offset + 40
    for content, words in [
        (whole[:-100], "truncated"),
        (b"", "not an HDF5 file"),
        (b"<html>Not found</html>", "not an HDF5 file"),
        (whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :], "resnet_feature is damaged"),
    ]:
        path.write_bytes(content)
        assert words in refusal(path)

    with h5py.File(dump(observation=None), "a") as file:
        file.create_dataset("observation", SCENE.views.shape, "u1", chunks=(1, 24, 32, 3))[:11] = 1
    assert "observation is incomplete" in refusal("other.h5")


def test_a_picture_lost_from_the_index_is_not_read_as_black():
    content = bytearray((FIXTURE / "corridor.h5").read_bytes())
    content[25405] ^= 255  # in a key of the pictures' B-tree, which has no checksum
    Path("a.h5").write_bytes(content)
    assert "observation is damaged" in refusal("a.h5")


@pytest.mark.parametrize(("version", "words"), [(2, "Upgrade"), ("one", "not a version")])
def test_other_versions(version, words):
    with h5py.File(dump(), "a") as file:
        file.attrs["rlcourse_format"] = version
    assert words in refusal("other.h5")


@pytest.mark.parametrize("hard_links", [True, False])
def test_writing_never_overwrites_and_leaves_nothing_half_done(hard_links, monkeypatch):
    def no_link(*paths):
        raise OSError("not supported")

    if not hard_links:
        monkeypatch.setattr(os, "link", no_link)
    before = write_scene(SCENE, "a.h5").read_bytes()
    with pytest.raises(UsageError, match="already exists"):
        write_scene(replace(SCENE, views=None), "a.h5")
    with pytest.raises(UsageError, match="disagrees"):
        write_scene(replace(SCENE, distance=SCENE.distance * 0), "b.h5")
    with pytest.raises(UsageError, match="Cannot write"):
        write_scene(SCENE, "a.h5/c.h5")
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


def test_without_h5py(monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    for call in (lambda: read_scenes(FIXTURE), lambda: write_scene(SCENE, "a.h5")):
        with pytest.raises(UsageError, match=r'install.* "h5py'):
            call()
