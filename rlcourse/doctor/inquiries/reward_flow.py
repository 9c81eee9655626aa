"""Reading where one huge reward went, from the slopes of a twin's losses and of its control's.

If some rows of a batch are bit-identical, those that differ are the ones that it reached. But
standardising moves every row. Then the reward must dwarf all else, and the rows that it did not
reach lie level.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from rlcourse.doctor.inquiries.pool import NOT_REPEATABLE, Undecided, cut_short
from rlcourse.doctor.probe.experiments.credit import Pulls

DWARFS = 100  # times the largest slope of the control


class Flow(NamedTuple):
    """What one operation after one last layer shows. Moments are held by their numbers.

    Attributes:
        changed, unchanged: The moments whose slopes differ, and those whose slopes are the same.
        witnesses: Those of `unchanged` that were in one update with a changed one.
        levels, usual: The slopes in the twin and in the control. If the reward is huge and there
            are witnesses, the first are the differences.
        huge: Whether the reward dwarfs the control's slopes.
        scalar: Whether levels can be compared between rows.
    """

    changed: set[int]
    unchanged: set[int]
    witnesses: set[int]
    levels: dict[int, float]
    usual: dict[int, float]
    huge: bool
    scalar: bool

    def dwarfs_all(self, moments: Iterable[int]) -> bool:
        """Whether the levels of these moments show the one reward, and hardly anything else."""
        known = [moment for moment in moments if moment in self.levels]
        if not self.scalar or len(known) < 3:
            return False
        if self.huge:
            return True
        # Some rows lie level that did not before.
        levels, usual = (np.array([side[m] for m in known]) for side in (self.levels, self.usual))
        ranked, band = np.sort(levels), 0.06 * np.ptp(levels)
        counts = np.searchsorted(ranked, ranked + band, "right") - np.arange(len(ranked))
        lowest = ranked[counts.argmax()]
        flat = (levels >= lowest) & (levels <= lowest + band)
        wide = flat.sum() >= max(4, 0.3 * len(known))
        return bool(wide and np.ptp(usual[flat]) > 0.2 * np.ptp(usual) and np.ptp(levels))


def flows(control: Pulls, twin: Pulls) -> dict[str, list[Flow]]:
    """By last layer, for those that the reward reached at all."""
    updates: dict[tuple[str, str], dict[tuple[int, int], list[dict[int, float]]]] = {}
    pairs = zip(control.batches, twin.batches, strict=False)
    for number, (before, after) in enumerate(pairs):
        # Batches that are drawn by priority part ways once the reward has been in one.
        if before._replace(slopes={}) != after._replace(slopes={}):
            if not number:
                raise Undecided(NOT_REPEATABLE)
            break
        for name in before.slopes.keys() & after.slopes.keys():
            site = updates.setdefault((before.layer, name), {})
            sides = site.setdefault((before.round, before.update), [{}, {}])
            for side, batch in zip(sides, (before, after), strict=True):
                side.update(batch.slopes[name])
    found: dict[str, list[Flow]] = {}
    for (layer, name), site in updates.items():
        for flow in _flow(site, name != "wide", control.replay):
            found.setdefault(layer, []).append(flow)
    if not found and (why := cut_short(twin.why)):
        raise Undecided(why)
    return {layer: _whole(operations) for layer, operations in found.items()}


def _whole(operations: list[Flow]) -> list[Flow]:
    """One layer may give both a policy and a value. The part that missed rows speaks for none."""
    reached = {moment for flow in operations if not flow.scalar for moment in flow.changed}
    return [flow for flow in operations if not reached & flow.unchanged]


def _flow(
    updates: dict[tuple[int, int], list[dict[int, float]]], scalar: bool, replay: bool
) -> Iterator[Flow]:
    changed, unchanged, witnesses = set[int](), set[int](), set[int]()
    levels: dict[int, float] = {}
    usual: dict[int, float] = {}
    first = None
    for (round, _), (before, after) in updates.items():
        if first is not None and round > first and not replay:
            break  # a running normaliser or baseline remembers the reward
        same = {moment for moment, slope in before.items() if after.get(moment) == slope}
        different = (before.keys() | after.keys()) - same
        unchanged |= same
        if different:
            first = round
            changed, witnesses = changed | different, witnesses | same
            levels |= {moment: after.get(moment, 0.0) for moment in different}
            usual |= {moment: before.get(moment, 0.0) for moment in different} | before
    if not changed or not np.isfinite(list(levels.values())).all():
        return
    largest = max(map(abs, usual.values()))
    witnesses -= changed
    huge = max(abs(levels[moment] - usual[moment]) for moment in changed) > DWARFS * largest
    if witnesses and huge:
        levels = dict.fromkeys(unchanged, 0.0) | {m: levels[m] - usual[m] for m in changed}
    yield Flow(changed, unchanged - changed, witnesses, levels, usual, huge, scalar)
