"""ratio-not-one and ratio-frozen: the ratio is 1 until the policy moves, and no longer."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from rlcourse.bugs.thresholds import RATIO_MOVED, RATIO_ROUNDING
from rlcourse.doctor.probe.observers import graph
from rlcourse.doctor.probe.observers.loss import Loss
from rlcourse.doctor.probe.observers.ratios import LIMITS, Ratio, may_hold_ratio, ratios
from rlcourse.doctor.probe.observers.tape import DRAWS
from rlcourse.doctor.probe.places import Place
from rlcourse.doctor.probe.rules.coverage import settle
from rlcourse.doctor.probe.rules.rule import Rule

NOT_ONE, FROZEN = "ratio-not-one", "ratio-frozen"
FAR = 0.05  # a smaller log-ratio may come from a running normaliser, and is only a note
FEW, ENOUGH = 4, 32  # rows: for a bug in one loss, and for "fine" in all
MAX_RATIOS = 32  # a loop over single steps makes one for each


class Ratios(Rule):
    KINDS: ClassVar = {
        NOT_ONE: "too few probability ratios were seen just after a second or later collection",
        FROZEN: "no probability ratio was seen in a loss, after a step on the same data",
    }

    def start(self) -> None:
        self._frozen, self._off = set[int](), set[int]()
        self._moving: set[Place] = set()
        self._rows_at_one, self._possible = 0, False

    def loss(self, loss: Loss) -> None:
        self._possible = self._possible or may_hold_ratio(loss)
        for _, ratio in zip(range(MAX_RATIOS), ratios(loss)):
            self._possible = True
            with np.errstate(all="ignore"):
                gap = np.abs(np.log(graph.values(ratio.node).ravel()))
            steps = [w.stepped for w in ratio.new.live if w.stepped[0] == loss.clock]
            if not steps:
                self._before_any_step(loss, ratio, gap)
            elif all(order < ratio.new.order for _, order in steps):
                self._after_a_step(loss, ratio, gap)

    def conclude(self, finished: bool) -> None:
        absent = "" if self._possible else "no gradient passes through a ratio"
        settle(self, NOT_ONE, self._rows_at_one >= ENOUGH, absent)
        settle(self, FROZEN, bool(self._moving), absent)

    def _before_any_step(self, loss: Loss, ratio: Ratio, gap: np.ndarray) -> None:
        rounding = RATIO_ROUNDING * max(1, np.abs(graph.values(ratio.new)).mean())
        off = float((~(gap <= rounding)).mean())
        untouched = not any(weight.moved for weight in ratio.new.live)
        if off < 0.02:
            # An old policy that is never synced shows only once the new one has moved.
            self._rows_at_one += 0 if untouched else len(gap)
            return
        if not untouched and (off < 0.9 or len(ratio.node.value) > self.ledger.round_steps):
            self.say.unseen(NOT_ONE, "its batches seem to hold older data, whose ratios are not 1")
            return
        if len(gap) < FEW:
            return
        numbers, place = graph.values(ratio.node), ratio.node.place
        words = (
            f"The policy has not moved since the last env step, yet {off:.0%} of the ratios are "
            f"not 1: they run from {numbers.min():.3g} to {numbers.max():.3g}."
        )
        if (gap > FAR).mean() > 0.02:
            self._off.add(loss.clock)
        others = _innocent_causes(loss, ratio)
        if not (self._off and (untouched or len(self._off) > 1)):
            others.append("a running normaliser of the observations")
        if others:
            self.say.symptom(NOT_ONE, place, "the ratios are not 1 before any step", words, others)
        else:
            self.say.bug(NOT_ONE, place, words)

    def _after_a_step(self, loss: Loss, ratio: Ratio, gap: np.ndarray) -> None:
        if gap.max() > RATIO_MOVED:
            self._moving.add(ratio.node.place)
        # A tiny step proves neither. Nor does a policy that has become sure of every action.
        if gap.max() != 0 or len(gap) < FEW or ratio.node.place in self._moving:
            return
        self._frozen.add(ratio.node.order)
        if len(self._frozen) > 1:
            say = self.say.bug if _is_clipped(loss, ratio) else self.say.note
            words = f"The policy has moved since the last env step, yet all {len(gap)} ratios"
            place = ratio.old.place if ratio.old.data else ratio.node.place
            say(FROZEN, place, f"{words} are exactly 1.")


def _is_clipped(loss: Loss, ratio: Ratio) -> bool:
    return any(node.op in LIMITS for node in loss.downstream(ratio.pair))


def _innocent_causes(loss: Loss, ratio: Ratio) -> list[str]:
    """Methods in which the ratio is not meant to start at 1, as far as this loss could be one."""
    causes = []
    near = graph.walk([ratio.new], lambda node: node.grad and not graph.is_layer(node))
    noise = graph.walk(
        [n for n in near if not n.grad], lambda n: n.op in ("add", "sub", "mul", "to")
    )
    if any(n.op in DRAWS and not n.data and n.clock == loss.clock for n in noise):
        causes.append("noise that is added to the policy on purpose, as in RPO")
    # Importance weights have a mean of 1, so many of them do not all lie on one side of it.
    numbers = graph.values(ratio.node)
    one_sided = numbers.size >= ENOUGH and not numbers.min() <= 1 <= numbers.max()
    if not (one_sided or _is_clipped(loss, ratio)):
        causes.append("data from another policy, which this ratio corrects for")
    return causes
