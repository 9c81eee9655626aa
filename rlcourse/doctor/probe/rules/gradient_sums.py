"""grad-not-cleared and grad-aliased: a step applies each new gradient once, and no old one."""

import itertools
from typing import ClassVar, NamedTuple

import numpy as np
from torch import Tensor

from rlcourse.doctor.probe.observers.loss import Loss
from rlcourse.doctor.probe.observers.weights import Weight, listed
from rlcourse.doctor.probe.places import Place, here
from rlcourse.doctor.probe.rules.rule import Rule

Gradients = dict[Weight, np.ndarray]  # samples of those that are not None
SAMPLE, MAX_PASSES = 128, 64
STALE, ALIASED = "grad-not-cleared", "grad-aliased"


class Pass(NamedTuple):
    """One backward pass: `.grad` before it, and what it added."""

    place: Place
    before: Gradients
    added: Gradients
    fitted: frozenset[Weight]  # weights whose output it regresses
    applied: set[Weight]
    step: int  # the optimizer steps before it


class GradientSums(Rule):
    KINDS: ClassVar = {
        STALE: "no two steps of one optimizer were seen, with a backward pass between them",
        ALIASED: "no step was seen whose gradient is a sum of backward passes",
    }

    def start(self) -> None:
        self._before: Gradients = {}
        self._passes: list[Pass] = []
        self._last: dict[Weight, tuple[int, np.ndarray | None]] = {}  # its last step and gradient

    def window_opened(self) -> None:
        self.start()

    def loss(self, loss: Loss) -> None:
        self._before = _gradients(self.weights.all)

    def backward_done(self, loss: Loss) -> None:
        after = _gradients(self.weights.all)
        added = {w: g - self._before.get(w, 0) for w, g in after.items()}
        added = {w: g for w, g in added.items() if g.any()}
        fitted = frozenset[Weight]().union(*(r.prediction.live for r in loss.regressions))
        done = Pass(loss.place, self._before, added, fitted, loss.applied, self.weights.updates)
        self._passes = [*self._passes[-MAX_PASSES:], done]

    def grad_done(self, gradients: dict[Weight, Tensor]) -> None:
        added = {w: _sample(gradient) for w, gradient in gradients.items()}
        done = Pass(here(), {}, added, frozenset(), set(), self.weights.updates)
        self._passes = [*self._passes[-MAX_PASSES:], done]

    def stepping(self, weights: list[Weight]) -> None:
        given = _gradients(weights)
        for weight, gradient in given.items():
            if gradient.any():
                self._follow(weight, gradient)
        self._add_up(given)
        self._last |= {w: (self.weights.updates, given.get(w)) for w in weights}

    def _follow(self, weight: Weight, gradient: np.ndarray) -> None:
        """Go back through the passes that added to this `.grad`, to where it was last empty."""
        since, left = self._last.get(weight, (-1, None))
        kept, start = list[Pass](), None
        for done in reversed(self._passes):
            if done.step > since and weight in done.added:
                done.applied.add(weight)
                kept.append(done)
                start = done.before.get(weight)
                if start is None or not start.any():
                    break
        if not kept or left is None or not left.any():
            return
        if start is not None and np.array_equal(start, left):
            self.say.bug(
                STALE,
                kept[0].place,
                f"The gradient of {weight.label} from its last step was still in .grad when "
                "this backward pass added to it, and the next step applied both.",
            )
        elif (
            weight.is_head
            and kept[-1].step < kept[0].step
            and weight in kept[0].fitted - kept[-1].fitted
        ):
            self.say.bug(
                STALE,
                kept[0].place,
                f"The backward pass at line {kept[-1].place[1]} was for another optimizer, but it "
                f"left a gradient in {weight.label}. That is applied together with this one.",
            )
        else:
            self.say.fine(STALE)

    def _add_up(self, given: Gradients) -> None:
        """Explain what is applied as a mix of the passes since the last step, and of old ones."""
        matrices = [w for w in given if len(w.shape) > 1]
        passes = [done for done in self._passes if done.step == self.weights.updates]
        own = {w for done in passes for w in done.added}
        sources = [{w: _source(w, done, w in own) for w in matrices} for done in passes]
        used = [(done, s) for done, s in zip(passes, sources, strict=True) if any(s.values())]
        if not used or len(passes) > MAX_PASSES:
            return
        matrices = [w for w in matrices if any(s[w] for _, s in used)]

        def joined(
            found: Gradients, source: dict[Weight, Weight | None] | None = None
        ) -> np.ndarray:
            keys = ((w, source[w] if source else w) for w in matrices)
            return np.concatenate([found[k] if k in found else 0 * given[w] for w, k in keys])

        applied = joined(given)
        parts = np.array([joined(done.added, source) for done, source in used])
        handed = any(s[w] not in (w, None) for _, s in used for w in matrices)
        for done, _ in used if handed else []:
            for weight in done.added:
                weight.handed_over = weight.optimizer is None
                done.applied.add(weight)
        if not applied.any():
            if handed or len(used) > 1:
                words = f"{len(used)} backward passes computed a gradient, and this step applied"
                self.say.bug(ALIASED, here(), f"{words} only zeros to {listed(matrices)}.")
            return
        last = {w: g for w in matrices if (g := self._last.get(w, (0, None))[1]) is not None}
        olds = [joined(last), joined(used[0][0].before, used[0][1])][: 1 + handed]
        shares = _shares(applied, parts, np.array(olds))
        if shares is not None:
            self._judge([done for done, _ in used], *shares, handed, bool(last))

    def _judge(
        self, passes: list[Pass], shares: np.ndarray, old: bool, handed: bool, knows_last: bool
    ) -> None:
        # A pass from another line may be a measurement, or belong to another optimizer.
        place = passes[int(np.abs(shares).argmax())].place
        alike = np.array([done.place == place for done in passes])
        told = ", ".join(f"{share:.2g}" for share in np.round(shares[alike][:8], 3) + 0)
        mix = f"the gradients from line {place[1]} with the weights {told}"
        unequal = np.ptp(shares[alike]) > 0.05 * shares[alike].max()
        piled = any(
            np.allclose(b.before[w], a.before.get(w, 0) + a.added[w]) and b.before[w].any()
            for a, b in itertools.pairwise(passes)
            for w in list(a.added.keys() & b.before.keys() & b.added.keys())[:1]
        )
        if old and not shares.any():
            words = (
                "This step applies the same gradient as the last one. The new ones never arrive."
            )
            self.say.bug(ALIASED, here(), words)
        elif old and knows_last:
            words = "What this step applies still holds the gradient of the step before."
            self.say.bug(STALE, passes[-1].place, words)
        elif not shares[alike].all() and alike.sum() > 1:
            self.say.bug(ALIASED, here(), f"This step applies {mix}, so some are lost.")
        elif handed and unequal and piled:
            words = f"The local gradient is not cleared between passes, so the step applies {mix}."
            self.say.bug(STALE, passes[-1].place, words)
        elif not old:
            self.say.fine(ALIASED)
            if knows_last:
                self.say.fine(STALE)


def _gradients(weights: list[Weight]) -> Gradients:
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
    gaps = {w: min(_gap(w.now, weight.now), _gap(w.first, weight.first)) for w in local}
    return min((w for w in gaps if gaps[w] < 0.3), key=gaps.__getitem__, default=None)


def _gap(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.linalg.norm(a - b) / (np.linalg.norm(b) + 1e-12))


def _shares(
    applied: np.ndarray, parts: np.ndarray, olds: np.ndarray
) -> tuple[np.ndarray, bool] | None:
    """The weights [K] of parts [K, S] in applied [S], and whether it takes old gradients too.

    None if no mix of them explains it, as after clipping each number, or if several would.
    """
    sizes = np.linalg.norm(parts, axis=1, keepdims=True)
    if not np.isfinite(applied.sum() + sizes.sum() + olds.sum()) or not sizes.all():
        return None
    largest = max(sizes.max(), np.linalg.norm(applied))
    if np.linalg.cond(parts / sizes) > 1e3 or sizes.min() < 1e-3 * largest:
        return None
    for columns in (parts, np.concatenate([parts, olds])):
        shares = np.linalg.lstsq(columns.T, applied, rcond=1e-7)[0]
        if _gap(shares @ columns, applied) < 1e-4:
            new = shares[: len(parts)]
            absent = np.abs(new) * sizes[:, 0] < 1e-5 * np.linalg.norm(applied)
            absent |= np.abs(new) < 1e-3 * np.abs(new).max()
            return np.where(absent, 0, new), len(columns) > len(parts)
    return None
