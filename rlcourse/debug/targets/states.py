"""From the evidence about one tensor to its state: updated, stale, aliased and so on."""

import math
from typing import NamedTuple

import numpy as np

from rlcourse.debug.targets.evidence import Evidence

PATIENCE = 50  # steps that a part may stand still beside an updated one, if no period is given


class Behaviour(NamedTuple):
    state: str
    tau: float
    period: float

    def like(self, other: "Behaviour") -> bool:
        pairs = (self.tau, other.tau), (self.period, other.period)
        return self.state == other.state and not any(abs(a - b) > 0.1 * a for a, b in pairs)


def behaviour_of(evidence: Evidence, i: int, tau: float | None, period: int | None) -> Behaviour:
    found, every = _median(evidence.taus[:, i]), _median(evidence.intervals[:, i])
    state = (
        _proven(evidence, i) or _standing(evidence, i, period) or _moving(evidence, i, found, tau)
    )
    if state in ("aliased", "trained", "frozen", "irregular", "non-finite"):
        found = every = math.nan
    return Behaviour(state, found, every)


def _median(ring: np.ndarray) -> float:
    return math.nan if np.isnan(ring).all() else float(np.nanmedian(ring))


def _proven(evidence: Evidence, i: int) -> str:
    if evidence.aliased[i]:
        return "aliased"
    if evidence.stepped[i]:
        return "trained"
    if evidence.reversed[i]:
        return "reversed"
    if evidence.overwritten[i]:
        return "overwritten"
    if evidence.non_finite.any():
        return "non-finite"
    if not evidence.trained[i]:
        return "shared" if evidence.pair.shared[i] and evidence.pair.is_weight[i] else "frozen"
    return ""


def _standing(evidence: Evidence, i: int, period: int | None) -> str:
    """The state of a target that is not being updated; "" if it is."""
    pair, name, waited = evidence.pair, evidence.pair.names[i], evidence.waited[i]
    if evidence.updates[i] and waited <= 2 * max(period or PATIENCE, evidence.longest[i] + 1):
        return ""
    for root in evidence.dropped:
        # A wrapper made only for the audit is dropped too, but what it held goes on moving.
        inside = [not root or other.startswith(f"{root}.") for other in pair.names]
        if inside[i] and not evidence.missed[i] * evidence.updates[inside].any():
            return "replaced"
    if period:
        overdue = waited > 2 * period
    else:
        overdue = not evidence.updates[i] and evidence.missed[i] >= 2 and waited >= PATIENCE
    # Other buffers may not matter to the target: a noisy layer's noise, say.
    matters = pair.is_weight[i] or name.endswith(("running_mean", "running_var"))
    if overdue and matters:
        return "left out" if evidence.missed[i] else "stale"
    return "passed over" if evidence.missed[i] >= 2 else "waiting"


def _moving(evidence: Evidence, i: int, found: float, tau: float | None) -> str:
    if evidence.inexact[i] > evidence.exact[i]:
        return "irregular"
    if math.isnan(found):
        return "too small"
    if evidence.touched[i] and evidence.learns[i]:
        return "touched"
    rest = 1 - found
    if tau is not None:
        swapped = abs(rest - tau) < 0.05 * min(tau, 1 - tau) and abs(found - tau) > 0.05
        return "tau swapped" if swapped else "updated"
    if 1e-5 < rest < 0.101:
        # Many small updates between two looks add up to a large tau too.
        return "tau swapped" if evidence.isolated[i] and rest < 0.051 else "tau near 1"
    return "updated"
