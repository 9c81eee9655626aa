"""From the evidence about one tensor to its state: updated, stale, aliased and so on."""

import math
from typing import NamedTuple

import numpy as np

from rlcourse.debug.targets.evidence import Watch

PATIENCE = 50  # steps that a part may stand still beside an updated one, if no period is given


class Behaviour(NamedTuple):
    state: str
    tau: float
    period: float

    def like(self, other: "Behaviour") -> bool:
        pairs = (self.tau, other.tau), (self.period, other.period)
        return self.state == other.state and not any(abs(a - b) > 0.1 * a for a, b in pairs)


def behaviour_of(watch: Watch, i: int, tau: float | None, period: int | None) -> Behaviour:
    found, every = _median(watch.taus[:, i]), _median(watch.intervals[:, i])
    state = _proven(watch, i) or _standing(watch, i, period) or _moving(watch, i, found, tau)
    if state in ("aliased", "trained", "frozen", "irregular", "non-finite"):
        found = every = math.nan
    return Behaviour(state, found, every)


def _median(ring: np.ndarray) -> float:
    return math.nan if np.isnan(ring).all() else float(np.nanmedian(ring))


def _proven(watch: Watch, i: int) -> str:
    if watch.aliased[i]:
        return "aliased"
    if watch.stepped[i]:
        return "trained"
    if watch.reversed[i]:
        return "reversed"
    if watch.overwritten[i]:
        return "overwritten"
    if watch.non_finite.any():
        return "non-finite"
    if not watch.trained[i]:
        return "shared" if watch.pair.shared[i] and watch.pair.is_weight[i] else "frozen"
    return ""


def _standing(watch: Watch, i: int, period: int | None) -> str:
    """The state of a target that is not being updated; "" if it is."""
    pair, name, waited = watch.pair, watch.pair.names[i], watch.waited[i]
    if watch.updates[i] and waited <= 2 * max(period or PATIENCE, watch.longest[i] + 1):
        return ""
    for root in watch.dropped:
        # A wrapper made only for the audit is dropped too, but what it held goes on moving.
        inside = [not root or other.startswith(f"{root}.") for other in pair.names]
        if inside[i] and not watch.missed[i] * watch.updates[inside].any():
            return "replaced"
    if period:
        overdue = waited > 2 * period
    else:
        overdue = not watch.updates[i] and watch.missed[i] >= 2 and waited >= PATIENCE
    # Other buffers may not matter to the target: a noisy layer's noise, say.
    matters = pair.is_weight[i] or name.endswith(("running_mean", "running_var"))
    if overdue and matters:
        return "left out" if watch.missed[i] else "stale"
    return "passed over" if watch.missed[i] >= 2 else "waiting"


def _moving(watch: Watch, i: int, found: float, tau: float | None) -> str:
    if watch.inexact[i] > watch.exact[i]:
        return "irregular"
    if math.isnan(found):
        return "too small"
    if watch.touched[i] and watch.learns[i]:
        return "touched"
    rest = 1 - found
    if tau is not None:
        swapped = abs(rest - tau) < 0.05 * min(tau, 1 - tau) and abs(found - tau) > 0.05
        return "tau swapped" if swapped else "updated"
    if 1e-5 < rest < 0.101:
        # Many small updates between two looks add up to a large tau too.
        return "tau swapped" if watch.isolated[i] and rest < 0.051 else "tau near 1"
    return "updated"
