"""A scene as tables. A state is a cell of the floor and one of four headings."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rlcourse._system.errors import UsageError
from rlcourse.navigation.raycast import Room

ACTIONS = ("forward", "turn right", "turn left", "back")  # action 3 - a undoes action a
COLLISION = UNREACHABLE = -1
MAX_FEATURE = 1e6  # Gymnasium wants finite bounds, and they must not depend on the scenes


@dataclass(frozen=True, eq=False, repr=False)
class Scene:
    """N states, in no promised order. The tables are those of an AI2-THOR scene dump."""

    name: str
    graph: np.ndarray  # [N, 4]: the state after each action, or COLLISION
    distance: np.ndarray  # [N, N]: the fewest actions from [start, goal], or UNREACHABLE
    location: np.ndarray  # [N, 2], in metres
    rotation: np.ndarray  # [N], in degrees
    features: np.ndarray  # [N, K, F] float32: K samples of what each state looks like
    views: Any = None  # views[state] is a picture [H, W, 3] uint8, if the scene has any
    room: Room | None = None  # of a generated scene, which can paint its views at any size
    features_from: str = ""  # how the features were made, if that is known

    def __len__(self) -> int:
        return len(self.graph)

    def __repr__(self) -> str:
        return f"<Scene {self.name}: {len(self)} states>"

    @property
    def moves(self) -> np.ndarray:
        """[N, 4]: where each action leads. Used as an index, COLLISION would be the last state."""
        return np.where(self.graph == COLLISION, np.arange(len(self))[:, None], self.graph)

    def check(self, state: int) -> None:
        """Refuse what is not the id of a state."""
        if not (isinstance(state, int | np.integer) and 0 <= state < len(self)):
            raise UsageError(f"{self.name} has states 0 to {len(self) - 1}, and no state {state}.")

    def starts(self, goal: int) -> np.ndarray:
        """The states that can reach `goal`, and are not there yet."""
        self.check(goal)
        if not len(starts := np.flatnonzero(self.distance[:, goal] > 0)):
            raise UsageError(f"No state of {self.name} can reach state {goal}. Choose another.")
        return starts


def oracle(scene: Scene, goal: int) -> np.ndarray:
    """[N, 4]: the share of each state's shortest paths to `goal` that begin with each action.

    The rows of the goal, and of states that cannot reach it, are zeros.
    """
    scene.starts(goal)
    distance, moves = scene.distance[:, goal], scene.moves
    closer = (distance[moves] == distance[:, None] - 1) & (distance[:, None] > 0)
    # A state's paths are those of its closer neighbours, so count outwards from the goal.
    paths = (distance == 0).astype(float)
    for ring in range(1, distance.max() + 1):
        here = distance == ring
        paths[here] = (paths[moves[here]] * closer[here]).sum(axis=1)
    return paths[moves] * closer / np.maximum(paths, 1)[:, None]
