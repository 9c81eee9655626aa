"""Scene dumps: the HDF5 layout in which AI2-THOR scenes were published."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rlcourse._system.errors import UsageError, first_line
from rlcourse._system.files import scratch_name
from rlcourse._system.formats import check_format
from rlcourse.navigation import hdf5
from rlcourse.navigation.drawing import picture
from rlcourse.navigation.hdf5 import MAX_NUMBERS, Fault
from rlcourse.navigation.scene import UNREACHABLE, Scene

FORMAT = 1
VERSION, FEATURES_FROM = "rlcourse_format", "features_from"  # the file's attributes
SUFFIXES = (".h5", ".hdf5")
MAX_STATES, MAX_SIDE = 5000, 4096
READ_AT_ONCE = 2**24  # pictures of more numbers than this, in all, stay on disk
FULL_HEIGHT, FULL_WIDTH, FULL_FEATURES = 300, 400, 2048


def read_scenes(path: str | os.PathLike[str]) -> list[Scene]:
    """The scene in a dump, or those of a folder's .h5 and .hdf5 files in order of name."""
    path = Path(path).expanduser()
    files = [path]
    if path.is_dir():
        # macOS leaves a hidden ._name.h5 beside each file of an archive.
        files = [f for f in path.iterdir() if f.suffix.lower() in SUFFIXES and f.name[0] != "."]
        if not files:
            raise UsageError(f"{path} holds no scene dump (.h5 or .hdf5).")
    scenes = []
    for name in sorted(files, key=lambda f: (f.name.lower(), f.name)):
        with hdf5.opened(name) as file:
            scenes.append(_scene(file, name))
    return scenes


def write_scene(scene: Scene, path: str | os.PathLike[str], full_size: bool = False) -> Path:
    """Write a new dump, whole or not at all.

    With `full_size`, it has the sizes that other programs expect: pictures of 300 x 400, and
    features padded with zeros to 2048.
    """
    h5py, path = hdf5.library(), Path(path).expanduser()
    taken = UsageError(f"{path} already exists. Choose another name, or remove it.")
    if os.path.lexists(path):
        raise taken
    scratch = scratch_name(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with h5py.File(scratch, "x") as file:
            _fill(file, scene, full_size)
            _scene(file, path)  # what could not be read again is not kept
        try:
            os.link(scratch, path)  # unlike a rename, this fails if the name was taken meanwhile
        except OSError:
            if os.path.lexists(path):
                raise taken from None
            scratch.rename(path)  # a file system with no hard links
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {first_line(error)}.") from error
    except Fault as fault:
        raise UsageError(f"Cannot write {scene.name}: {fault}.") from None
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()
    return path


@dataclass(frozen=True)
class StoredViews:
    """Pictures read one at a time. It holds no open file, so it can be sent to a worker."""

    path: Path
    shape: tuple[int, ...]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, state: int) -> np.ndarray:
        state = range(len(self))[state]
        with hdf5.opened(self.path) as file:
            return _pixels(hdf5.read(hdf5.find(file, "observation", self.shape), state))


def _scene(file: Any, path: Path) -> Scene:
    version = file.attrs.get(VERSION, FORMAT)  # the published dumps have none
    if not isinstance(version, int | np.integer) or version < 1:
        raise Fault(f"its attribute {VERSION} is not a version number")
    check_format(int(version), FORMAT, path)

    # Every shape is checked before anything is read, so a huge file is refused at once.
    n = len(graph := hdf5.find(file, "graph", ("N", 4)))
    if n > MAX_STATES:
        raise Fault(f"graph has {n:,} states, over the limit of {MAX_STATES:,}")
    distance = hdf5.find(file, "shortest_path_distance", (n, n))
    location, rotation = hdf5.find(file, "location", (n, 2)), hdf5.find(file, "rotation", (n,))
    features = hdf5.find(file, "resnet_feature", (n, "K", "F"), (n, "F"))
    if features.size > MAX_NUMBERS:
        raise Fault(f"resnet_feature has more numbers than the limit of {MAX_NUMBERS:,}")
    views = None
    if "observation" in list(file):
        views = hdf5.find(file, "observation", (n, "H", "W", 3))
        if max(views.shape[1:]) > MAX_SIDE:
            raise Fault(f"observation has pictures over the limit of {MAX_SIDE} pixels a side")
    for dataset in (graph, distance, location, rotation, features, views):
        if dataset is not None and not hdf5.written(dataset):
            raise Fault(f"{dataset.name[1:]} is incomplete: some of it was never written")

    if views is not None:
        small = views.size <= READ_AT_ONCE
        views = _pixels(hdf5.read(views)) if small else StoredViews(path.resolve(), views.shape)
    degrees = hdf5.read(rotation).astype(float)
    quarters = np.rint(degrees / 90)
    if (abs(degrees - 90 * quarters) > 1).any():  # a simulator may say 89.99999
        raise Fault("rotation holds an angle that is no multiple of 90 degrees")
    scene = Scene(
        name=path.stem,
        graph=_states(graph, n).astype(int),
        distance=_states(distance, n),
        location=hdf5.read(location).astype(float),
        rotation=(quarters % 4 * 90).astype(int),
        features=hdf5.read(features)
        .astype(np.float32, copy=False)
        .reshape(n, -1, features.shape[-1]),
        views=views,
        features_from=str(file.attrs.get(FEATURES_FROM, "")),
    )
    _check_distances(scene)
    return scene


def _states(dataset: Any, n: int) -> np.ndarray:
    """A table of state ids or of step counts. Either way, -1 or a whole number below `n`."""
    values = hdf5.read(dataset)
    table = values.astype(np.int32)
    if (bad := (table != values) | (table < -1) | (table >= n)).any():
        raise Fault(
            f"{dataset.name[1:]} holds {values.flat[bad.argmax()]}, "
            f"out of the range of whole numbers from -1 to {n - 1}"
        )
    return table


def _pixels(values: np.ndarray) -> np.ndarray:
    if values.min() < 0 or values.max() > 255:
        raise Fault("observation holds a number out of the range 0 to 255")
    if values.dtype.kind == "f":
        values = np.rint(values * 255 if values.max() <= 1 else values)
    return values.astype(np.uint8)


def _check_distances(scene: Scene) -> None:
    """Only the true distances are 0 at the goal, and elsewhere 1 more than the best neighbour's."""
    n, moves = len(scene), scene.moves
    stored = np.where(scene.distance == UNREACHABLE, n, scene.distance).astype(np.int16)
    expected = np.full_like(stored, n)
    for action in range(4):
        np.minimum(expected, stored[moves[:, action]] + 1, out=expected)
    np.fill_diagonal(expected, 0)
    if (wrong := stored != expected).any():
        start, goal = divmod(int(wrong.argmax()), n)
        raise Fault(f"shortest_path_distance disagrees with graph, from state {start} to {goal}")


def _fill(file: Any, scene: Scene, full_size: bool) -> None:
    features, made = scene.features, scene.features_from
    if full_size and (extra := FULL_FEATURES - features.shape[2]):
        if extra < 0:
            raise Fault(f"its features are wider than the {FULL_FEATURES} of full_size")
        features = np.pad(features, [(0, 0), (0, 0), (0, extra)])
        made = f"{made or 'unknown'}, then padded with zeros"
    file.attrs.update({VERSION: FORMAT, FEATURES_FROM: made})
    checked = {"compression": "gzip", "fletcher32": True}  # a changed byte fails the checksum
    tables = {"graph": scene.graph, "shortest_path_distance": scene.distance}
    tables |= {"location": scene.location, "rotation": scene.rotation, "resnet_feature": features}
    for name, table in tables.items():
        file.create_dataset(name, data=table, **checked)
    if scene.views is not None:
        shape = (FULL_HEIGHT, FULL_WIDTH, 3) if full_size else scene.views[0].shape
        views = file.create_dataset(
            "observation", (len(scene), *shape), np.uint8, chunks=(1, *shape), **checked
        )
        for state in range(len(scene)):
            views[state] = picture(scene, state, *shape[:2]) if full_size else scene.views[state]
