"""A kind that lives in a loss is fine, or cannot apply, only once every loss has been seen."""

from __future__ import annotations

from rlcourse.doctor.probe.observers.weights import Weights, listed
from rlcourse.doctor.probe.rules.rule import Rule


def settle(rule: Rule, kind: str, checked: bool, absent: str = "") -> None:
    """`absent` says why the kind cannot apply, if the losses so far had no place for it."""
    if not (checked or absent):
        return
    if why := _unseen(rule.weights):
        rule.say.incomplete(kind, why)
    elif checked:
        rule.say.fine(kind)
    else:
        rule.say.cannot_apply(kind, absent)


def _unseen(weights: Weights) -> str:
    if not any(weight.in_loss for weight in weights.all):
        return "no loss could be followed back to a network"
    unstepped = (w for w in weights.all if w.optimizer and w.network and not w.steps)
    # A class that makes its own optimizer gives one to the target network too.
    if waiting := [w for w in unstepped if not (w.moves or w.bootstraps)]:
        return f"the optimizer of {listed(waiting)} had not taken a step"
    # A copy with no optimizer of its own, as in A3C, computes the gradient for another.
    copies = {w.shape for w in weights.all if w.in_loss and not w.optimizer}
    unseen = [w for w in weights.all if w.graded and not (w.in_loss or w.shape in copies)]
    return f"the loss that trains {listed(unseen)} was not seen" if unseen else ""
