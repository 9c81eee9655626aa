"""The planted bug."""

import numpy as np

from rlcourse.imitation.labels import Ask
from rlcourse.navigation.settings import HISTORY


def version_b(
    history: np.ndarray, goal: np.ndarray, held_out: np.ndarray, ask: Ask
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ways back, labelled by reversing the label of the way there."""
    keep = ~np.isin(history[:, -1], held_out)
    state, goal = history[keep, -1], goal[keep]
    label = ask(state, goal)[:, ::-1]
    return np.repeat(goal[:, None], HISTORY, axis=1), state, label
