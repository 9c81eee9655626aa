"""Reading a twin's targets and advantages, after one step was given a huge reward."""

import numpy as np

from rlcourse.doctor.probe.experiments.plans import HUGE, Constants


def rows_reached(poisoned: Constants, clean: Constants) -> int:
    """How many other rows the reward reached.

    The first step of an episode has no earlier step, so only its own row may change. A reward that
    flows back leaves a series of discounted copies, which standardising does not hide.
    """
    shared = poisoned.keys() & clean.keys()
    return max(
        (
            _rows_reached(sign * np.array(poisoned[site]), sign * np.array(clean[site]))
            for site in shared
            for sign in (1, -1)
        ),
        default=0,
    )


def unbootstrapped(targets: list[float]) -> bool:
    """Whether, with all values sunk, some targets sank and one kept its huge reward."""
    return min(targets, default=0) < -HUGE and max(targets) > HUGE / 200  # rewards may be scaled


def _rows_reached(poisoned: np.ndarray, clean: np.ndarray) -> int:
    if len(poisoned) != len(clean) or not np.isfinite(poisoned).all() or not np.ptp(poisoned):
        return 0
    levels = (poisoned - poisoned.min()) / np.ptp(poisoned)
    untouched = np.mean(levels < 1e-3)
    usually = np.mean(clean - clean.min() <= 1e-3 * np.ptp(clean))
    took_effect = np.ptp(poisoned) > 100 * np.ptp(clean) > 0 or untouched > usually + 0.25
    between = (levels > 5e-3) & (levels < 1 - 1e-4)
    if not took_effect or untouched < 0.25 or between.sum() < 3:
        return 0
    # A running reward normaliser flattens the later rows, and leaves the earlier as they were.
    varied = np.ptp(clean[between]) and np.ptp(levels[between])
    if varied and np.corrcoef(levels[between], clean[between])[0, 1] > 0.9999:
        return 0
    return len(np.unique(levels[between].round(4)))
