"""grad-not-cleared and grad-aliased: a step applies each new gradient once, and no old one."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from rlcourse.doctor.probe.observers.gradients import Pass, Samples, Trail, Update, gap
from rlcourse.doctor.probe.observers.weights import Weight, listed
from rlcourse.doctor.probe.places import here
from rlcourse.doctor.probe.rules.rule import Rule

STALE, ALIASED = "grad-not-cleared", "grad-aliased"


class GradientSums(Rule):
    KINDS: ClassVar = {
        STALE: "no optimizer was seen to apply the gradients of backward passes twice in a row",
        ALIASED: "no step was seen whose gradient is a plain sum of backward passes",
    }
    NEEDS = ("weights", "gradients")

    def start(self) -> None:
        self._stepped: set[Weight] = set()
        self._cleared: set[Weight] = set()

    def applying(self, update: Update) -> None:
        for weight, trail in update.trails.items():
            self._stepped.add(weight)
            if trail.passes and weight in update.last and update.last[weight].any():
                self._follow(weight, trail, update.last[weight])
        if update.sources:
            self._add_up(update)

    def conclude(self, finished: bool) -> None:
        checked = {weight.optimizer for weight in self._cleared}
        if missed := [w for w in self._stepped if w.optimizer not in checked and w.steps > 1]:
            if checked:
                why = f"two steps in a row were seen of one optimizer, but not for {listed(missed)}"
                self.say.unseen(STALE, why)
        elif checked:
            self.say.fine(STALE)

    def _follow(self, weight: Weight, trail: Trail, left: np.ndarray) -> None:
        newest, oldest = trail.passes[0], trail.passes[-1]
        if trail.start is not None and np.array_equal(trail.start, left):
            self.say.bug(
                STALE,
                newest.place,
                f"The gradient of {weight.label} from its last step was still in .grad when "
                "this backward pass added to it, and the next step applied both.",
            )
        elif (
            weight.is_head
            and oldest.step < newest.step
            and newest.fitted
            and oldest.fitted is not None
            and weight in newest.fitted - oldest.fitted
        ):
            self.say.bug(
                STALE,
                newest.place,
                f"The backward pass at line {oldest.place[1]} was for another optimizer, but it "
                f"left a gradient in {weight.label}. That is applied together with this one.",
            )
        else:
            self._cleared.add(weight)

    def _add_up(self, update: Update) -> None:
        """Explain what is applied as a mix of the passes since the last step, and of old ones."""
        given, used, handed = update.given, update.sources, update.handed
        matrices = [w for w in used[0][1] if any(source[w] for _, source in used)]

        def joined(found: Samples, source: dict[Weight, Weight | None] | None = None) -> np.ndarray:
            keys = ((w, source[w] if source else w) for w in matrices)
            return np.concatenate([found[k] if k in found else 0 * given[w] for w, k in keys])

        applied = joined(given)
        parts = np.array([joined(done.added, source) for done, source in used])
        if not applied.any():
            if handed or len(used) > 1:
                words = f"{len(used)} backward passes computed a gradient, and this step applied"
                self.say.bug(ALIASED, here(), f"{words} only zeros to {listed(matrices)}.")
            return
        olds = [joined(update.last), joined(used[0][0].before, used[0][1])][: 1 + handed]
        shares = _shares(applied, parts, np.array(olds))
        if shares is not None:
            known = [w for w in matrices if w in update.last]
            self._judge([done for done, _ in used], *shares, handed, known)

    def _judge(
        self, passes: list[Pass], shares: np.ndarray, old: bool, handed: bool, known: list[Weight]
    ) -> None:
        """`known` are the weights whose step before this one was seen."""
        # A pass from another line may be a measurement, or belong to another optimizer.
        place = passes[int(np.abs(shares).argmax())].place
        alike = np.array([done.place == place for done in passes])
        told = ", ".join(f"{share:.2g}" for share in np.round(shares[alike][:8], 3) + 0)
        mix = f"the gradients from line {place[1]} with the weights {told}"
        unequal = np.ptp(shares[alike]) > 0.05 * shares[alike].max()
        piled = any(
            np.allclose(b.before[w], a.before.get(w, 0) + a.added[w]) and b.before[w].any()
            for a, b in zip(passes, passes[1:])
            for w in list(a.added.keys() & b.before.keys() & b.added.keys())[:1]
        )
        if old and not shares.any():
            words = (
                "This step applies the same gradient as the last one. The new ones never arrive."
            )
            self.say.bug(ALIASED, here(), words)
        elif old and known:
            words = "What this step applies still holds the gradient of the step before."
            self.say.bug(STALE, passes[-1].place, words)
        elif not shares[alike].all() and alike.sum() > 1:
            self.say.bug(ALIASED, here(), f"This step applies {mix}, so some are lost.")
        elif handed and unequal and piled:
            words = f"The local gradient is not cleared between passes, so the step applies {mix}."
            self.say.bug(STALE, passes[-1].place, words)
        elif not old:
            self.say.fine(ALIASED)
            self._cleared.update(known)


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
        if gap(shares @ columns, applied) < 1e-4:
            new = shares[: len(parts)]
            absent = np.abs(new) * sizes[:, 0] < 1e-5 * np.linalg.norm(applied)
            absent |= np.abs(new) < 1e-3 * np.abs(new).max()
            return np.where(absent, 0, new), len(columns) > len(parts)
    return None
