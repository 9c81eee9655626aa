"""From the evidence about single tensors to a table of parts: submodules that behave alike."""

import math
from collections.abc import Iterator

import numpy as np

from rlcourse.debug.targets.evidence import FEW, Evidence
from rlcourse.debug.targets.states import Behaviour, behaviour_of
from rlcourse.runs.tables import Table, to_table

BUCKETS = 400


class LagLog:
    """The lowest and the highest lag in each stretch of steps, which keeps a sawtooth's edges."""

    def __init__(self) -> None:
        self._width = 1
        # By stretch: the steps and the values of (-lowest, highest), each [2, N].
        self._buckets: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def add(self, step: int, squares: np.ndarray) -> None:
        if (step - 1) // self._width >= BUCKETS:
            old, self._buckets, self._width = self._buckets, {}, 2 * self._width
            for index, bucket in old.items():
                self._merge(index // 2, *bucket)
        steps = np.full((2, len(squares)), step)
        self._merge((step - 1) // self._width, steps, np.array([-squares, squares]))

    def of(self, members: list[int], sizes: np.ndarray) -> dict[int, float]:
        """The root-mean-square gap of these tensors, by step."""
        columns = zip(*self._buckets.values(), strict=True)
        steps, values = (np.concatenate(column)[:, members] for column in columns)
        lags = np.sqrt(np.average(np.abs(values), axis=1, weights=sizes[members]))
        when = steps[:, sizes[members].argmax()]
        return dict(sorted(zip(when.tolist(), lags.tolist(), strict=True)))

    def _merge(self, index: int, steps: np.ndarray, values: np.ndarray) -> None:
        old_steps, old = self._buckets.get(index, (steps, values))
        beyond = values > old
        self._buckets[index] = np.where(beyond, steps, old_steps), np.where(beyond, values, old)


def parts_table(evidence: Evidence, lags: LagLog, tau: float | None, period: int | None) -> Table:
    """A row for each part and logged step. `tau` and `period` are what the loop is meant to use."""
    pair = evidence.pair
    paths = [name.split(".") for name in pair.names]
    seen = [behaviour_of(evidence, i, tau, period) for i in range(len(paths))]
    for i in np.flatnonzero((pair.counts < FEW) & pair.is_weight & (evidence.updates > 0)):
        # Any move of a single number fits some tau, so such a bias goes with its layer.
        layer = [j for j, path in enumerate(paths) if path[:-1] == paths[i][:-1]]
        largest = max(layer, key=lambda j: pair.sizes[j] * pair.is_weight[j])
        if evidence.updates[largest] and seen[i].state not in ("aliased", "reversed", "non-finite"):
            seen[i] = seen[largest]

    rows = []
    for weights in (True, False):
        among = [i for i in range(len(paths)) if pair.is_weight[i] == weights]
        among = [i for i in among if weights or seen[i].state != "frozen"]
        for name, members in _parts(among, paths, seen, pair.target.named):
            largest = max(members, key=lambda i: pair.sizes[i])
            unlike = np.average(evidence.unlike[members], weights=pair.sizes[members]) > 0.5
            figures = seen[largest]._asdict() | {
                "updates": int(evidence.updates[largest]),
                "waited": int(evidence.waited[members].max()),
                "holds": "weights" if weights else "buffers",
                "start": "apart" if unlike and weights else "close",
                "gradient": "collected" if evidence.collected[members].any() else "none",
                "steps": evidence.steps,
                "expected_tau": float(tau or math.nan),
                "expected_period": float(period or math.nan),
            }
            part = (name or "network") + ("" if weights else " (buffers)")
            for step, lag in lags.of(members, pair.sizes).items():
                rows.append({"part": part, "step": step, "lag": lag} | figures)
    return to_table(rows)


def _parts(
    members: list[int], paths: list[list[str]], seen: list[Behaviour], named: bool, depth: int = 0
) -> Iterator[tuple[str, list[int]]]:
    """The largest submodules that behave alike. A holder of whole networks is always opened."""
    holder = depth == 0 and (named or all(len(paths[i]) > 2 for i in members))
    if members and not holder and all(seen[members[0]].like(seen[i]) for i in members):
        yield ".".join(paths[members[0]][:depth]), members
        return
    for child in dict.fromkeys(paths[i][depth] for i in members):
        inside = [i for i in members if paths[i][depth] == child]
        yield from _parts(inside, paths, seen, named, depth + 1)
