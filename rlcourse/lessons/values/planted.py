"""The planted bug, and the right version that the lesson compares it with."""

import numpy as np


def version_a(
    q: np.ndarray,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
    gamma: float,
    learning_rate: float,
) -> None:
    """A right Q-learning update of q [S, A]."""
    target = reward + gamma * (1 - terminated) * q[next_state].max()
    q[state, action] += learning_rate * (target - q[state, action])


def version_b(
    q: np.ndarray,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
    gamma: float,
    learning_rate: float,
) -> None:
    """An update of q [S, A] that bootstraps from terminal states too."""
    target = reward + gamma * q[next_state].max()
    q[state, action] += learning_rate * (target - q[state, action])


# The lesson asks which is which, so its cells must not say.
wrong, right = version_b, version_a
