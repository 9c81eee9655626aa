"""ratio-not-one and ratio-frozen: the ratio is 1 until the policy moves, and no longer."""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from rlcourse.bugs.thresholds import RATIO_MOVED, RATIO_ROUNDING
from rlcourse.doctor.probe.observers import graph
from rlcourse.doctor.probe.observers.graph import RESHAPES
from rlcourse.doctor.probe.observers.loss import Loss
from rlcourse.doctor.probe.observers.tape import Node
from rlcourse.doctor.probe.rules.rule import Rule

FAR = 0.05  # a smaller log-ratio may come from a running normaliser, and is only a note
_OF_PROBABILITY = {"softmax", "log_softmax", "logsumexp", "log", "sigmoid", "cross_entropy"}


class Ratios(Rule):
    KINDS: ClassVar = {
        "ratio-not-one": "no probability ratio was seen in a loss, just after a collection",
        "ratio-frozen": "no probability ratio was seen in a loss, after a step on the same data",
    }

    def start(self) -> None:
        self._frozen, self._off = set[int](), set[int]()

    def loss(self, loss: Loss) -> None:
        for ratio, new in _ratios(loss):
            with np.errstate(all="ignore"):
                gap = np.abs(np.log(graph.values(ratio).ravel()))
            steps = [weight.stepped for weight in new.live if weight.stepped[0] == loss.clock]
            if not steps:
                self._before_any_step(loss, ratio, new, gap)
            elif all(order < new.order for _, order in steps):
                self._after_a_step(loss, ratio, gap)

    def _before_any_step(self, loss: Loss, ratio: Node, new: Node, gap: np.ndarray) -> None:
        rounding = RATIO_ROUNDING * max(1, np.abs(graph.values(new)).mean())
        kind, off = "ratio-not-one", float((gap > rounding).mean())
        # Later batches may hold older data on purpose, but then the fresh rows are still at 1.
        untouched = not any(weight.moved for weight in new.live)
        if off < (0.02 if untouched else 0.9):
            self.say.fine(kind)
            return
        if not untouched and len(ratio.value) > self.ledger.round_steps:
            return
        numbers = graph.values(ratio)
        words = (
            f"The policy has not moved since the last env step, yet {off:.0%} of the ratios are "
            f"not 1: they run from {numbers.min():.3g} to {numbers.max():.3g}."
        )
        if (gap > FAR).mean() > 0.02:
            self._off.add(loss.clock)
        if self._off and (untouched or len(self._off) > 1):
            self.say.bug(kind, ratio.place, words)
        else:
            self.say.note(kind, ratio.place, f"{words} A running normaliser can cause that.")

    def _after_a_step(self, loss: Loss, ratio: Node, gap: np.ndarray) -> None:
        kind = "ratio-frozen"
        if gap.max() > RATIO_MOVED:
            self.say.fine(kind)
        if gap.max() > 0:  # a tiny step proves neither
            return
        self._frozen.add(ratio.order)
        if len(self._frozen) > 1:
            clipped = any(
                n.op == "clamp" for n in loss.downstream(ratio, lambda n: n.op in RESHAPES)
            )
            say = self.say.bug if clipped else self.say.note
            words = f"The policy has moved since the last env step, yet all {len(gap)} ratios"
            say(kind, ratio.place, f"{words} are exactly 1.")


def _ratios(loss: Loss) -> Iterator[tuple[Node, Node]]:
    """Each exp(new - old) or new / old that weighs an advantage, with its new probability."""
    for node in loss.live:
        if node.op not in ("exp", "div") or node.density or node.value.numel() < 4:
            continue
        pair = node
        if node.op == "exp":
            pair = node.parents[0]
            while pair.op in RESHAPES or pair.op in ("clamp", "sum"):
                pair = pair.parents[0]
        if pair.op != ("sub" if node.op == "exp" else "div") or len(pair.parents) != 2:
            continue
        new, old = pair.parents
        if not new.live or new.value.shape != old.value.shape or graph.values(node).min() < 0:
            continue
        near = graph.after_networks(new)
        if any(n.density or n.op in _OF_PROBABILITY or graph.is_square(n) for n in near):
            uses = loss.downstream(node, lambda n: n.op in RESHAPES or n.op in ("clamp", "neg"))
            factors = (p for use in uses if use.op == "mul" for p in use.parents)
            if any(not p.live >= new.live and p.value.numel() > 1 for p in factors):
                yield node, new
