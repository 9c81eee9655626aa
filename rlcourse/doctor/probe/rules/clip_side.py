"""clip-wrong-side: PPO's loss is flat where a ratio has gained enough, and never where it has lost.

The loss is computed again with every ratio set to one value, so the way it is written is no matter.
"""

from __future__ import annotations

import math
from collections import Counter
from typing import ClassVar

import numpy as np
import torch

from rlcourse.doctor.probe.observers import graph
from rlcourse.doctor.probe.observers.loss import Loss
from rlcourse.doctor.probe.observers.ratios import LIMITS, Ratio, may_hold_ratio, ratios
from rlcourse.doctor.probe.observers.tape import Node
from rlcourse.doctor.probe.places import Place
from rlcourse.doctor.probe.rules.coverage import settle
from rlcourse.doctor.probe.rules.rule import Rule

KIND = "clip-wrong-side"
LOW, HIGH = 0.55, 1.49  # outside any usual clip range, and inside a dual clip's
MAX_LOOKS = 24


class ClipSide(Rule):
    KINDS: ClassVar = {KIND: "no clipped probability ratio was recognised in a loss"}

    def start(self) -> None:
        self._looks, self._signs = Counter[Place](), set[bool]()
        self._possible = self._unclipped = False

    def loss(self, loss: Loss) -> None:
        found = list(ratios(loss))[:4]
        self._possible = self._possible or (not found and may_hold_ratio(loss))
        for ratio in found:
            self._looks[ratio.node.place] += 1
            if self._looks[ratio.node.place] <= (2 if len(self._signs) == 2 else MAX_LOOKS):
                # A ratio may be made twice, once for each term.
                same = [
                    pair for other in found if other.new is ratio.new for pair in other.products
                ]
                self._judge(loss, ratio._replace(products=same))

    def conclude(self, finished: bool) -> None:
        if len(self._signs) == 1:
            self.say.incomplete(KIND, "the advantages that were seen all had one sign")
        elif self._signs or not self._possible:
            absent = "no gradient passes through a ratio"
            absent = "the ratio is not clipped" if self._unclipped else absent
            settle(self, KIND, bool(self._signs), absent)

    def _judge(self, loss: Loss, ratio: Ratio) -> None:
        low, one, high = (_slopes(loss, ratio, value) for value in (LOW, 1, HIGH))
        one_each = all(p.value.numel() == len(one) for p, _ in ratio.products)
        if not (one_each and np.isfinite([low, one, high]).all()):
            self._possible = True
            return
        rises, falls = one < 0, one > 0  # which way the loss moves each row's ratio
        wrong = (rises & (low == 0)) | (falls & (high == 0))
        right = (rises & (high == 0)) | (falls & (low == 0))
        place = _place(loss, ratio)
        if (one == 0).any() and (clamp := _clamp_beside_one(loss, ratio)):
            words = "This range leaves out 1, where every ratio starts. With every ratio at 1,"
            self.say.bug(KIND, clamp.place, f"{words} {(one == 0).sum()} rows get no gradient.")
        elif wrong.any() and not (rises & (_slopes(loss, ratio, 1.001) == 0)).any():
            words = (
                f"With every ratio set to {LOW}, or to {HIGH}, {wrong.sum()} of {len(one)} rows "
                "have moved the wrong way and get no gradient to bring them back. "
            )
            if right.any():
                self.say.bug(KIND, place, f"{words}That is a clip without its min.")
                return
            words += "Rows that have moved the right way are never held back."
            if _follows_advantage(ratio, one):
                self.say.bug(KIND, place, f"{words} That is a max where the min belongs.")
            else:
                what = "the loss is flat on the wrong side of the clip"
                self.say.symptom(KIND, place, what, words, ["objective-flipped"])
        elif right.any() and not wrong.any():
            self._signs |= set(rises[right].tolist())
        elif one.any() and not wrong.any():
            limited = any(n.op in LIMITS for n in loss.downstream(ratio.pair))
            self._possible, self._unclipped = self._possible or limited, True
        else:  # no advantage yet, or an importance weight that is cut off at 1
            self._possible = True


def _slopes(loss: Loss, ratio: Ratio, value: float) -> np.ndarray:
    """The slope in each row's log-ratio [B], with all ratios at `value`."""
    old, count = ratio.old.value.detach(), ratio.node.value.numel()
    if ratio.pair.op == "div":
        sign, new = 1, old * value
    else:
        sign = 1 if ratio.new is ratio.pair.parents[0] else -1
        new = old + sign * math.log(value) * count / old.numel()
    # Other terms, such as a KL penalty, have slopes of their own.
    products = [product for product, _ in ratio.products]
    surrogate = {node for product in products for node in [product, *loss.downstream(product)]}
    sums = (node for node in surrogate if node.op in ("add", "sub"))
    given = {p: p.value.detach() for node in sums for p in node.parents if p not in surrogate}
    with torch.enable_grad():
        given |= {ratio.old: old, ratio.new: new.requires_grad_()}
        total = graph.replay(loss.nodes, given)[loss.root].sum()
        slope = (
            torch.autograd.grad(total, new, allow_unused=True)[0] if total.requires_grad else None
        )
    if slope is None:
        return np.zeros(count)
    return sign * slope.cpu().double().numpy().reshape(count, -1).sum(axis=1)


def _follows_advantage(ratio: Ratio, slopes: np.ndarray) -> bool:
    """Whether the loss raises the ratios of positive advantages. If not, its sign may be wrong."""
    product, advantage = ratio.products[0]
    numbers = np.broadcast_to(graph.values(advantage), graph.shape(product)).ravel()
    while (source := graph.plain(advantage)).op == "neg":
        numbers, advantage = -numbers, source.parents[0]
    return bool((numbers * slopes <= 0).all())


def _clamp_beside_one(loss: Loss, ratio: Ratio) -> Node | None:
    """A clamp of the ratio that changes a 1, as with bounds that are swapped or lie around 0."""
    ones = {ratio.node: torch.ones_like(ratio.node.value)}
    clamps = (node for node in loss.children[ratio.node] if node.op == "clamp" and node.grad)
    return next((node for node in clamps if (graph.replay([node], ones)[node] != 1).all()), None)


def _place(loss: Loss, ratio: Ratio) -> Place:
    """Where the two terms meet, or else the last of them."""
    product = ratio.products[-1][0]
    after = loss.downstream(product, lambda n: n.op not in LIMITS)
    choices = [node for node in after if node.op in LIMITS]
    return min(choices, key=lambda node: node.order, default=product).place
