"""Rooms made from a seed.

A saved run stores only seeds, so what a seed gives must never change: hence `RandomState`, whose
numbers NumPy has frozen, and the tests that pin graphs, pictures and features.
"""

from functools import lru_cache
from numbers import Integral

import numpy as np

from rlcourse._system.errors import UsageError
from rlcourse.navigation.raycast import FORWARD, Room
from rlcourse.navigation.scene import COLLISION, UNREACHABLE, Scene

CELL = 0.5  # metres
FEATURES = "24 x 32 view, 2 x 2 pooling, random signs to 64 numbers, standardised over the scene"

# A piece of furniture is boxes within a cell: x, y and z ranges in hundredths, and a colour.
OWN, WOOD, WHITE, LEAF = (), (150, 100, 60), (245, 242, 235), (70, 160, 80)
LEGS = [(x, x + 8, y, y + 8, 0, 42, WOOD) for x in (16, 76) for y in (16, 76)]
TABLE = [*LEGS, (10, 90, 10, 90, 42, 50, OWN), (44, 56, 44, 56, 50, 64, WHITE)]
ARMS = [(x, x + 14, 12, 72, 0, 44, OWN) for x in (10, 76)]
ARMCHAIR = [
    *ARMS,
    *[(10, 90, 72, 90, 0, 66, OWN), (24, 76, 14, 72, 0, 22, OWN), (24, 76, 12, 72, 22, 32, WHITE)],
]
DRAWERS = [(20, 80, 17, 83, z, z + 13, OWN) for z in (6, 23, 40)]
CHEST = [*DRAWERS, (15, 85, 20, 80, 0, 56, WOOD), (12, 88, 16, 84, 56, 60, WOOD)]
LEAVES = [(24, 76, 24, 76, 42, 58, LEAF), (35, 65, 35, 65, 58, 72, LEAF)]
PLANT = [*LEAVES, (32, 68, 32, 68, 0, 28, OWN), (47, 53, 47, 53, 28, 42, WOOD)]
FURNITURE = (TABLE, ARMCHAIR, CHEST, PLANT)


def generate_scene(seed: int, size: int = 6, furniture: bool = True) -> Scene:
    """A room of `size` x `size` cells. Furniture takes a seventh, and never cuts the floor in two.

    State 4 * cell + heading faces north, east, south or west. The arrays are read-only.
    """
    if not isinstance(seed, Integral) or not 0 <= int(seed) < 2**32:
        raise UsageError(f"A scene's seed is a whole number from 0 to 2**32 - 1, not {seed!r}.")
    if not isinstance(size, Integral) or not 3 <= int(size) <= 16:
        raise UsageError(f"A room's size is a whole number from 3 to 16, not {size!r}.")
    return _generate(int(seed), int(size), bool(furniture))


@lru_cache(maxsize=1)
def corridor() -> Scene:
    """Three cells in a line that runs north. State 4 * cell + heading, so 12 states."""
    return _scene("corridor", np.ones((1, 3), bool), np.random.RandomState(0))


@lru_cache(maxsize=64)
def _generate(seed: int, size: int, furniture: bool) -> Scene:
    rng = np.random.RandomState([seed, size])
    free = np.ones((size, size), bool)
    for cell in rng.permutation(free.size):
        if furniture and (~free).sum() < free.size // 7:
            free.flat[cell] = False
            free.flat[cell] = not _connected(free)
    return _scene(f"{'room' if furniture else 'open'}-{size}x{size}-{seed}", free, rng)


def _connected(free: np.ndarray) -> bool:
    cells = {(x, y) for x, y in np.argwhere(free).tolist()}
    frontier = {cells.pop()}
    while frontier:
        frontier = cells & {(x + i, y + j) for x, y in frontier for i, j in FORWARD.tolist()}
        cells -= frontier
    return not cells


def _scene(name: str, free: np.ndarray, rng: np.random.RandomState) -> Scene:
    """The scene whose floor is `free` [x, y]."""
    room = _decorate(free, rng)
    state, cell, heading = np.arange(len(room.poses)), room.poses[:, :2], room.poses[:, 2]
    ids = np.full((free.shape[0] + 2, free.shape[1] + 2, 4), COLLISION)  # with a rim for the walls
    ids[1:-1, 1:-1][free] = state.reshape(-1, 4)
    step = FORWARD[heading]
    actions = [(cell + step, 0), (cell, 1), (cell, -1), (cell - step, 0)]
    graph = np.column_stack(
        [ids[to[:, 0] + 1, to[:, 1] + 1, (heading + turn) % 4] for to, turn in actions]
    )
    views = room.render(state)
    tables = graph, _distances(graph), cell * CELL, heading * 90, _features(views), views
    for table in tables:
        table.flags.writeable = False  # every caller gets the same cached scene
    return Scene(name, *tables, room=room, features_from=FEATURES)


def _decorate(free: np.ndarray, rng: np.random.RandomState) -> Room:
    cells = max(free.shape)
    # Panels take hues from all round the colour wheel, so that no two are the same.
    hues = (rng.permutation(4 * cells) + rng.rand()).reshape(4, cells) / (4 * cells)
    paint = np.stack(
        [
            _colour(hues, 0.25 + 0.35 * rng.rand(4, cells), 195 + 60 * rng.rand(4, cells)),
            _colour(rng.rand(4, cells), 0.2, 255),
            _colour(rng.rand(4, cells), 0.85, 110 + 130 * rng.rand(4, cells)),
        ],
        axis=2,
    )
    posters = rng.randint(5, size=(4, cells))
    floor = _colour(0.05 + 0.08 * rng.rand(), 0.2 + 0.25 * rng.rand(), 215)

    boxes = []
    for number, (x, y) in enumerate(np.argwhere(~free)[rng.permutation((~free).sum())]):
        own, turns = _colour(rng.rand(), 0.7, 225), rng.randint(4)
        for x0, x1, y0, y1, z0, z1, colour in FURNITURE[number % len(FURNITURE)]:
            for _ in range(turns):
                x0, x1, y0, y1 = y0, y1, 100 - x1, 100 - x0
            ranges = np.array([x0, x1, y0, y1, z0, z1]) / 100 + (x, x, y, y, 0, 0)
            boxes.append([*ranges, *(colour or own)])
    poses = np.argwhere(np.repeat(free[..., None], 4, axis=2))
    shape = free.shape[0], free.shape[1]
    return Room(shape, poses, paint, posters, floor, np.array(boxes).reshape(-1, 9))


def _colour(
    hue: np.ndarray | float, strength: np.ndarray | float, light: np.ndarray | float
) -> np.ndarray:
    """RGB [..., 3] from hue and strength in [0, 1], and light in [0, 255]."""
    h, s, v = (np.asarray(part)[..., None] for part in (hue, strength, light))
    sector = (np.array([5, 3, 1]) + 6 * h) % 6
    return np.asarray(v * (1 - s * np.clip(np.minimum(sector, 4 - sector), 0, 1)))


def _distances(graph: np.ndarray) -> np.ndarray:
    """[N, N] from [start, goal], by a breadth-first search from every goal at once."""
    frontier = np.eye(len(graph), dtype=bool)
    distance = np.full(frontier.shape, UNREACHABLE, np.int32)
    for steps in range(len(graph)):
        if not frontier.any():
            break
        distance[frontier] = steps
        leads_there = frontier[graph] & (graph != COLLISION)[..., None]
        frontier = leads_there.any(axis=1) & (distance == UNREACHABLE)
    return distance


def _features(views: np.ndarray) -> np.ndarray:
    """[N, 24, 32, 3] -> [N, 1, 64]. It stands in for a pretrained network, and is never trained."""
    pooled = views.reshape(-1, 12, 2, 16, 2, 3).sum(axis=(2, 4), dtype=float)
    signs = np.random.RandomState(0).randint(2, size=(12 * 16 * 3, 64)) * 2.0 - 1
    features = pooled.reshape(len(views), -1) @ signs  # whole numbers, so exact in any order
    features = (features - features.mean(axis=0)) / features.std(axis=0)
    return np.asarray(features[:, None], np.float32)
