"""Labelled examples for imitation. They hold states and not features, so each takes 40 bytes."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from rlcourse._system.errors import UsageError
from rlcourse.navigation.scene import Scene
from rlcourse.navigation.settings import HISTORY
from rlcourse.navigation.tasks import Tasks

EXAMPLE = np.dtype(
    [("scene", "i4"), ("history", "i4", HISTORY), ("goal", "i4"), ("label", "f4", 4)]
)
Ask = Callable[[np.ndarray, np.ndarray], np.ndarray]  # state [B], goal [B] -> label [B, 4]
# history, goal, held_out, ask -> history, goal, label
Swap = Callable[[np.ndarray, np.ndarray, np.ndarray, Ask], tuple[np.ndarray, ...]]


@dataclass(frozen=True)
class Labelled:
    """What `dagger` tells its observer: the examples of one rollout, as it will learn from them."""

    rows: np.ndarray  # [B], with the fields scene, history [4], goal and label [4]
    tasks: Tasks


def examples(
    scene: np.ndarray | int, history: np.ndarray, goal: np.ndarray, label: np.ndarray
) -> np.ndarray:
    """Rows [B] from scene [B], history [B, 4], goal [B] and label [B, 4]."""
    rows = np.empty(len(goal), EXAMPLE)
    rows["scene"], rows["history"], rows["goal"], rows["label"] = scene, history, goal, label
    return rows


def inputs(tasks: Tasks, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """What the network sees of rows [B]: flat observations [B, obs_dim]."""
    scene = rows["scene"]
    history = tasks.frames(scene[:, None], rows["history"], rng)
    return tasks.flat(scene, history, tasks.frames(scene, rows["goal"], rng))


class Teacher:
    """Answers for `expert(scene, goal) -> [N, 4]`, which is called once for each task."""

    def __init__(self, tasks: Tasks, expert: Callable[[Scene, int], np.ndarray]) -> None:
        self._tasks, self._expert = tasks, expert
        self._table = functools.cache(self._compute)

    def label(self, scene: np.ndarray | int, state: np.ndarray, goal: np.ndarray) -> np.ndarray:
        """scene, state and goal [B] -> the expert's probabilities [B, 4]."""
        pairs = np.broadcast(scene, state, goal)
        labels = np.array([self._table(int(k), int(g))[s] for k, s, g in pairs], np.float32)
        return labels.reshape(*pairs.shape, 4)

    def swapped(self, rows: np.ndarray, swap: Swap) -> np.ndarray:
        """The examples that `swap(history, goal, held_out, ask)` makes of rows, scene by scene."""
        parts = []
        for k in np.unique(rows["scene"]).tolist():
            own, ask = rows[rows["scene"] == k], functools.partial(self.label, k)
            held_out = np.array([g for scene, g in self._tasks.held_out if scene == k], int)
            parts.append(examples(k, *swap(own["history"], own["goal"], held_out, ask)))
        return np.concatenate(parts)

    def _compute(self, k: int, goal: int) -> np.ndarray:
        scene = self._tasks.scenes[k]
        if not (scene.distance[:, goal] > 0).any():  # in a dump, a move may have no way back
            return np.zeros((len(scene), 4), np.float32)
        table = np.asarray(self._expert(scene, goal), np.float32)
        if table.shape != (len(scene), 4) or not (table >= 0).all():
            raise UsageError(f"expert must give probabilities [{len(scene)}, 4] for {scene.name}.")
        return table


class Aggregate:
    """All examples so far, or the newest `capacity` of them."""

    def __init__(self, capacity: int) -> None:
        self._rows, self.capacity, self.added = np.empty(capacity, EXAMPLE), capacity, 0

    def __len__(self) -> int:
        return min(self.added, len(self._rows))

    def add(self, rows: np.ndarray) -> None:
        rows = rows[-len(self._rows) :]
        self._rows[(self.added + np.arange(len(rows))) % len(self._rows)] = rows
        self.added += len(rows)

    def newest(self, count: int) -> np.ndarray:
        """The last `count` rows, oldest first."""
        return self._rows[np.arange(self.added - count, self.added) % self.capacity]

    def draw(self, count: int, size: int, rng: np.random.Generator) -> Iterable[np.ndarray]:
        """`count` minibatches [size], drawn evenly and with replacement."""
        for _ in range(count if len(self) else 0):
            yield self._rows[rng.integers(len(self), size=size)]
