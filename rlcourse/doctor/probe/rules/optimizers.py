"""optimizer-wrong-params: weights get gradients and never move."""

from __future__ import annotations

from typing import ClassVar

from rlcourse.doctor.probe.observers.weights import Weight, listed
from rlcourse.doctor.probe.rules.rule import Rule

KIND = "optimizer-wrong-params"


class Optimizers(Rule):
    KINDS: ClassVar = {KIND: "too few gradients were computed"}

    def conclude(self, finished: bool) -> None:
        everything, enough = self.weights.all, 3 if finished else 10
        moving = {
            weight.layer for weight in everything if weight.moved and weight.optimizer is None
        }
        waiting = [
            w
            for w in everything
            if w.received >= enough and not (w.moved or w.steps or w.handed_over)
            and w.layer not in moving and not self._is_target(w)
        ]  # fmt: skip
        idle = [w for w in everything if w.steps >= enough and not w.graded]
        if max((max(w.steps, w.received, w.moves) for w in everything), default=0) >= enough:
            self.say.fine(KIND)
        if left_out := [w for w in waiting if w.optimizer is None]:
            words = (
                f"{listed(left_out)} had a gradient after {left_out[0].received:,} backward passes "
                "and never moved: no optimizer holds them."
            )
            holder = next((w for w in idle or everything if w.optimizer), None)
            if holder in idle:
                words += " This optimizer holds other weights, which get no gradient."
            place = (holder and holder.optimizer) or left_out[0].used
            if all(w.loaded for w in left_out) and not idle:
                frozen = "They were loaded, so they may be frozen on purpose."
                self.say.note(KIND, place, f"{words} {frozen}")
            elif not (finished or holder or any(w.moved for w in everything)):
                self.say.note(KIND, place, f"{words} An update by hand may come later.")
            else:
                self.say.bug(KIND, place, words)
        elif waiting:
            place = waiting[0].optimizer or waiting[0].used
            words = f"{listed(waiting)} get gradients, but this optimizer never took a step"
            if finished:
                self.say.bug(KIND, place, f"{words}.")
            else:
                self.say.note(KIND, place, f"{words} in the watch. It may start later.")

    def _is_target(self, weight: Weight) -> bool:
        """A target or an old policy may collect gradients that nobody applies."""
        if weight.predicts:
            return False
        return weight.imitated or any(w.moved for w in self.weights.twins(weight))
