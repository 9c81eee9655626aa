"""A twin's watcher: it compares the weights with the watched run's, or reads its targets."""

from collections.abc import Callable
from typing import NoReturn

import numpy as np
from torch import Tensor

from rlcourse.doctor.probe.experiments.plans import Change, Outcome, Record
from rlcourse.doctor.probe.experiments.reward_flow import unbootstrapped
from rlcourse.doctor.probe.observers.loss import Loss
from rlcourse.doctor.probe.observers.weights import Weight, fingerprint
from rlcourse.doctor.probe.watcher import Watcher

MAX_SUNK_LOSSES = 200
ROUNDING, GRACE = 3e-7, 24  # weights that stay this close for so many steps count as the same


class Twin(Watcher):
    """It ends, through `finish`, as soon as its question is answered."""

    def __init__(self, change: Change, record: Record, finish: Callable[[Outcome], NoReturn]):
        self.change, self.record, self.finish = change, record, finish
        self.probe = record.first_fit if change.shift else record.probes.get(change.leak)
        self.poisoned, self.met_in_batches = change.shift, False
        events = [event for event in (change.swap, change.final, change.reward) if event]
        horizons = [record.horizons.get(event, 0) for event in events or record.horizons]
        self._horizon = max(horizons, default=1)
        self._sunk: list[float] = []  # the least and the greatest target of each loss
        self._loud = change.in_networks and bool(record.heads)  # too large to pass for rounding
        self._parted: int | None = None  # the step at which the weights first differed
        super().__init__(rules=())

    def open_window(self, steps: int = 1) -> None:
        """The tape runs only for the losses whose targets are read."""
        due = self.losses + 1 == self.probe.loss if self.probe else self.poisoned
        if due:
            super().open_window(MAX_SUNK_LOSSES)

    def differentiating(self, root: Tensor, backward: bool) -> Loss | None:
        loss = super().differentiating(root, backward)
        if self.probe and self.losses == self.probe.loss:
            self.finish(Outcome(constants=loss.constants() if loss and self.poisoned else None))
        if self.change.sink and loss and (targets := loss.constants().get("targets")):
            self._sunk += [min(targets), max(targets)]
            if len(self._sunk) >= 2 * MAX_SUNK_LOSSES or unbootstrapped(self._sunk):
                self.finish(Outcome(constants={"targets": self._sunk}))
        self.open_window()
        return loss

    def step_done(self, weights: list[Weight]) -> None:
        super().step_done(weights)
        if self.change.reads_targets:
            return
        step, theirs = self.weights.updates, self.record.fingerprints
        own = fingerprint(weights)
        if self._parted is None and own != theirs[step - 1]:
            self._parted = step
        if self._parted is None:
            if step >= self._horizon:
                self.finish(Outcome(False, met_in_batches=self.met_in_batches))
        elif not (self._loud and _only_rounding(own, theirs[step - 1])):
            self.finish(Outcome(True, met_in_batches=self.met_in_batches))
        elif step >= min(self._parted + GRACE, len(theirs)):
            # A masked row can still round differently, as C51's probabilities do in their sum.
            real = step < self._parted + GRACE // 4 or not self._travelled(weights)
            self.finish(Outcome(real, None, not real, self.met_in_batches))

    def _travelled(self, weights: list[Weight]) -> bool:
        """Whether steps are so much larger than rounding that a real change would have shown."""
        travel = max(float(np.abs(weight.now - weight.first).max()) for weight in weights)
        return travel > 1000 * ROUNDING


def _only_rounding(own: bytes, theirs: bytes) -> bool:
    a, b = (np.frombuffer(fingerprint, np.float32, offset=4) for fingerprint in (own, theirs))
    return a.shape == b.shape and bool(np.abs(a - b).max(initial=0) <= ROUNDING)
