"""Gradients, from the backward pass that computes each to the optimizer's step that applies it.

It needs no tape, so a graph of any length will do.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from torch import Tensor

from rlcourse.doctor.probe.observers.loss import Loss
from rlcourse.doctor.probe.observers.weights import Weight, Weights
from rlcourse.doctor.probe.places import Place, here

Samples = dict[Weight, np.ndarray]  # of the gradients that are not None
SAMPLE, MAX_PASSES = 128, 64


class Pass(NamedTuple):
    """One backward pass: `.grad` before it, and what it added."""

    place: Place
    before: Samples
    added: Samples
    fitted: frozenset[Weight] | None  # weights whose output it regresses, if it was on the tape
    applied: set[Weight]
    step: int  # the optimizer steps before it


class Trail(NamedTuple):
    """The passes behind one `.grad`, the latest first, and what it held before them."""

    passes: list[Pass]
    start: np.ndarray | None


class Update(NamedTuple):
    """What an optimizer is about to apply.

    Attributes:
        last: What each weight's step before this one applied.
        sources: The passes since the last step. With each, for every matrix, the weight whose
            gradient is meant for it: itself, or a local copy.
        handed: Some come from such a copy.
    """

    given: Samples
    last: Samples
    trails: dict[Weight, Trail]
    sources: list[tuple[Pass, dict[Weight, Weight | None]]]
    handed: bool


class Gradients:
    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self.forget()

    def forget(self) -> None:
        """A pass or a step has gone by unseen."""
        self._before: Samples | None = None
        self._passes: list[Pass] = []
        self._last: dict[Weight, tuple[int, np.ndarray | None]] = {}  # its last step and gradient

    def before_backward(self) -> None:
        self._before = _samples(self._weights.all)

    def backward_done(self, loss: Loss | None) -> None:
        before, self._before = self._before, None
        if before is None:
            return
        added = {w: g - before.get(w, 0) for w, g in _samples(self._weights.all).items()}
        added = {w: g for w, g in added.items() if g.any()}
        fitted = frozenset(w for r in loss.regressions for w in r.prediction.live) if loss else None
        self._add(before, added, fitted, loss.applied if loss else set())

    def grad_done(self, gradients: dict[Weight, Tensor]) -> None:
        self._add({}, {w: _sample(grad) for w, grad in gradients.items()}, frozenset(), set())

    def stepping(self, weights: list[Weight]) -> Update:
        given = _samples(weights)
        last = {w: g for w in given if (g := self._last.get(w, (0, None))[1]) is not None}
        trails = {weight: self._trail(weight) for weight in given if given[weight].any()}
        matrices = [w for w in given if len(w.shape) > 1]
        passes = [done for done in self._passes if done.step == self._weights.updates]
        own = {w for done in passes for w in done.added}
        sources = [(done, {w: _source(w, done, w in own) for w in matrices}) for done in passes]
        sources = [
            (done, s) for done, s in sources if any(s.values()) and len(passes) <= MAX_PASSES
        ]
        handed = any(s[w] not in (w, None) for _, s in sources for w in matrices)
        for done, _ in sources if handed else []:
            for weight in done.added:
                weight.handed_over = weight.optimizer is None
                done.applied.add(weight)
        self._last |= {w: (self._weights.updates, given.get(w)) for w in weights}
        return Update(given, last, trails, sources, handed)

    def _add(
        self,
        before: Samples,
        added: Samples,
        fitted: frozenset[Weight] | None,
        applied: set[Weight],
    ) -> None:
        done = Pass(here(), before, added, fitted, applied, self._weights.updates)
        self._passes = [*self._passes[-MAX_PASSES:], done]

    def _trail(self, weight: Weight) -> Trail:
        """Go back through the passes that added to this `.grad`, to where it was last empty."""
        since, _ = self._last.get(weight, (-1, None))
        kept, start = list[Pass](), None
        for done in reversed(self._passes):
            if done.step > since and weight in done.added:
                done.applied.add(weight)
                kept.append(done)
                start = done.before.get(weight)
                if start is None or not start.any():
                    break
        return Trail(kept, start)


def _samples(weights: list[Weight]) -> Samples:
    found = ((weight, getattr(weight.tensor(), "grad", None)) for weight in weights)
    return {w: _sample(grad) for w, grad in found if grad is not None and not grad.is_sparse}


def _sample(gradient: Tensor) -> np.ndarray:
    sample = gradient.detach().reshape(-1)[:: (gradient.numel() // SAMPLE) | 1]
    return sample.cpu().double().clone().numpy()


def _source(weight: Weight, done: Pass, has_own: bool) -> Weight | None:
    """Whose gradient in this pass is meant for `weight`: its own, or that of a local copy."""
    if has_own:
        return weight if weight in done.added else None
    local = [w for w in done.added if w.shape == weight.shape and w.optimizer is None]
    gaps = {w: min(gap(w.now, weight.now), gap(w.first, weight.first)) for w in local}
    return min((w for w in gaps if gaps[w] < 0.3), key=gaps.__getitem__, default=None)


def gap(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.linalg.norm(a - b) / (np.linalg.norm(b) + 1e-12))
