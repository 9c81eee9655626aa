"""Whether a column really counts the env steps of one run."""

from collections.abc import Sequence

import numpy as np

from rlcourse._system.errors import UsageError
from rlcourse.logs.columns import key

_MAY_BE_LENGTHS = ("steps", "timesteps", "totalsteps", "frames")


def shuffled(values: np.ndarray) -> bool:
    """A shuffle falls at every other row. A log falls only where it starts over."""
    return bool((np.diff(values) < 0).sum() > len(values) / 4)


def in_order(
    step: np.ndarray, column: str, sure: bool, name: str, lines: Sequence[int], notes: list[str]
) -> np.ndarray:
    """The rows in the order of their steps. If `sure`, a column that never falls is believed."""
    gaps = np.diff(step)
    values, counts = np.unique(step, return_counts=True)
    # N envs can end N episodes at once, but then the count moves by N or more. Lengths do not.
    countable = len(step) < 2 or 0 < counts.max() <= min(np.diff(values), default=0)
    believed = sure or countable or len(values) > 0.9 * len(step)
    if (gaps >= 0).all() and believed:
        return np.arange(len(step))
    if (gaps <= 0).all() and believed:
        return np.arange(len(step))[::-1]
    if shuffled(step) and countable and (sure or key(column) not in _MAY_BE_LENGTHS):
        notes.append(
            f"The rows of {name} are out of order, and were sorted as one run. If it holds "
            "several, add a column named seed."
        )
        return np.argsort(step, kind="stable")
    row = int(np.argmax(gaps < 0 if (gaps < 0).any() else gaps == 0)) + 1
    raise UsageError(
        f"{name}, line {lines[row]}: {column!r} goes from {step[row - 1]:.0f} to {step[row]:.0f}, "
        f"as one run's count of env steps would not. If it is each episode's length, give "
        f"--lengths {column!r}. If the file holds several runs or attempts, keep one, or add a "
        "column named seed. If it is one run's steps, sort by it and name it with --x."
    )
