"""What the moves of an online network and its target show, tensor by tensor.

A target update is `target += tau * (online - target)`. So the target's move is parallel to the gap
that it had to close, and the ratio of their lengths is tau. A reversed update leaves the same mark
on the online network.
"""

import gc
import math
from typing import NamedTuple

import numpy as np
from torch.optim import Optimizer

from rlcourse.debug.targets.networks import NetworkPair

FEW = 4  # fewer numbers than this can be parallel by chance
SMALLEST_TAU = 1e-4
RECENT = 15  # tau and the period are medians over this many updates


class Fit(NamedTuple):
    """A move, explained as a share of the way to a goal. Each array is [N]."""

    share: np.ndarray
    clear: np.ndarray  # the move stands out from rounding
    exact: np.ndarray  # it is clear, and only rounding is left unexplained


def _finite(values: np.ndarray) -> np.ndarray:
    # A buffer may hold infinities on purpose, as an attention mask does.
    return values if math.isfinite(values.sum()) else np.nan_to_num(values, posinf=0, neginf=0)


class Evidence:
    """The evidence about each of a pair's N tensors. Arrays are [N]."""

    def __init__(self, pair: NetworkPair) -> None:
        self.pair, self.steps = pair, 0
        n = len(pair.names)
        self.trained = np.zeros(n, bool)  # the online tensor has moved
        self.aliased = np.zeros(n, bool)  # it has moved while sharing the target's memory
        self.reversed = np.zeros(n, bool)
        self.overwritten = np.zeros(n, bool)  # an update is known to have changed the online tensor
        self.touched = np.zeros(n, bool)  # it moved along with the target, and by no optimizer
        self.learns = np.zeros(n, bool)  # it has moved where an optimizer may have been at work
        self.non_finite = np.zeros(n, bool)
        self.unlike = np.zeros(n, bool)  # the two were far apart at the first look
        self.collected = np.zeros(n, bool)  # the target has held a gradient
        self.stepped = np.zeros(n, bool)  # and an optimizer applies it
        self.isolated = np.zeros(n, bool)  # an update was seen in a block with nothing else in it
        self.behind = np.zeros(n, bool)  # an update would have to show, and none has come since
        self.waited = np.zeros(n, int)  # steps in which the online tensor moved, since then
        self.missed = np.zeros(n, int)  # updates of other weights, since then
        self.updates, self.last_update, self.longest = np.zeros((3, n), int)
        self.exact, self.inexact = np.zeros((2, n), int)
        self.taus, self.intervals = np.full((2, RECENT, n), np.nan)  # rings, each [RECENT, N]
        self.dropped: list[str] = []
        self._last: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None
        self._online_moved, self._target_moved = np.zeros((2, n), bool)
        self._pulls = np.zeros(n)  # the share by which the online tensor last moved in a block
        self._pushed = np.zeros(n, bool)  # it has moved there in some other way too
        self._doubts = 0  # steps in which an optimizer may have moved the target

    def look(self, *, closing: bool = False, alone: bool = False) -> None:
        """Compare with the last look.

        Args:
            closing: A block ends here, and no torch optimizer has stepped since the last look.
            alone: Nothing but a target update can have happened since the last look.
        """
        pair = self.pair
        online, target = pair.read()
        if not np.isfinite(online.sum() + target.sum()):
            self.non_finite |= pair.any(~np.isfinite(online + target)) & pair.is_weight
            online, target = _finite(online), _finite(target)
        last, self._last = self._last, (online, target, pair.shared)
        if last is None:
            smaller = np.minimum(pair.sum(online**2), pair.sum(target**2))
            self.unlike = (pair.sum((online - target) ** 2) > smaller / 2) & (smaller > 0)
        if last is None or self.non_finite.any():
            return
        old_online, old_target, was_shared = last
        moved, followed = pair.any(online != old_online), pair.any(target != old_target)
        if pair.shared.any():
            self.aliased |= moved & was_shared & pair.shared
            followed &= ~(was_shared & pair.shared)
        self._online_moved |= moved
        self._target_moved |= followed

        if followed.any():
            self._fit_update(old_target, target, online, old_online, followed)
            self.isolated |= followed & (closing and not moved.any())
        if not closing:
            self.learns |= moved
        elif (both := moved & followed & pair.is_weight).any():
            self.touched |= both
            # A gradient step written by hand may lie in the block, but would not just rescale.
            fit = self._fit(old_online, online, np.zeros_like(online))
            shrunk = both & fit.exact & (fit.share > 0.4) & (pair.counts >= FEW)
            if alone or shrunk.any():
                self.overwritten |= both
        if moved.any() and (suspect := moved & ~followed & pair.is_weight).any():
            landed = suspect & self.trained & ~pair.any(online != target)
            if landed.any() and pair.sum(online != old_online)[landed].sum() >= FEW:
                self.reversed |= landed
            elif alone or (closing and (suspect & ~self._pushed).any()):
                self._fit_reversal(old_online, online, target, suspect, alone)

    def end_step(self, tau: float | None) -> np.ndarray:
        """Count a gradient step, and give each tensor's mean squared gap."""
        assert self._last is not None
        pair, (online, target, _) = self.pair, self._last
        moved, followed = self._online_moved, self._target_moved
        self._online_moved, self._target_moved = np.zeros((2, len(moved)), bool)
        self.steps += 1
        self.trained |= moved
        gap = online - target
        if followed.any():
            self._count_update(followed)
        self.waited = (self.waited + moved) * self.behind
        if (moved & ~followed & ~self.behind).any():
            # A small share of a small gap is lost in rounding, and then standing still is right.
            least = np.abs(gap) * min(tau or SMALLEST_TAU, 0.01)
            self.behind |= pair.any(least > 4 * pair.spread(pair.eps) * np.abs(target)) & ~followed
        self.dropped = pair.target.dropped()
        self._check_gradients()
        squares: np.ndarray = pair.sum(gap * gap) / pair.counts
        return np.where(self.non_finite, np.nan, squares)

    def _count_update(self, followed: np.ndarray) -> None:
        (i,) = followed.nonzero()
        earlier, interval = self.updates[i], self.steps - self.last_update[i]
        self.intervals[earlier % RECENT, i] = np.where(earlier, interval, np.nan)
        self.longest[i] = np.maximum(self.longest[i], interval)
        self.updates[i], self.last_update[i] = earlier + 1, self.steps
        self.behind[i] = self.waited[i] = self.missed[i] = 0
        if self.pair.is_weight[i].any():
            self.missed += self.behind

    def _fit(self, old: np.ndarray, new: np.ndarray, goal: np.ndarray) -> Fit:
        pair, move, gap = self.pair, new - old, goal - old
        share = pair.sum(move * gap) / np.maximum(pair.sum(gap * gap), 1e-300)
        rounding = 4 * pair.eps**2 * pair.sum(old * old + new * new)
        clear = (pair.sum(move * move) > 9 * rounding) | (pair.any(move) & ~pair.any(new - goal))
        left = pair.sum((move - pair.spread(share) * gap) ** 2)
        return Fit(share, clear, clear & (left <= rounding) & (share > 0) & (share < 1.001))

    def _fit_update(
        self,
        old: np.ndarray,
        new: np.ndarray,
        goal: np.ndarray,
        old_goal: np.ndarray,
        moved: np.ndarray,
    ) -> None:
        fit = self._fit(old, new, goal)
        if (fit.clear & ~fit.exact).any():  # the update may have come before the optimizer's step
            fits = fit, self._fit(old, new, old_goal)
            fit = max(fits, key=lambda fit: self.pair.counts[fit.exact].sum())
        (i,) = (fit.exact & moved).nonzero()
        self.taus[self.exact[i] % RECENT, i] = fit.share[i]
        self.exact[i] += 1
        self.inexact += fit.clear & ~fit.exact & moved

    def _fit_reversal(
        self, old: np.ndarray, new: np.ndarray, goal: np.ndarray, moved: np.ndarray, alone: bool
    ) -> None:
        fit = self._fit(old, new, goal)
        pulled = fit.exact & moved
        # A gradient step written by hand can point at the target, but not always by one share.
        again = pulled & (np.abs(fit.share - self._pulls) < 0.05 * self._pulls)
        self._pushed |= moved & fit.clear & ~again & (~pulled | (self._pulls > 0))
        self._pulls = np.where(pulled, fit.share, self._pulls)
        again &= ~self._pushed
        if alone:
            self.reversed |= pulled
        elif self.pair.sum(new != old)[again].sum() >= FEW:
            self.reversed |= again

    def _check_gradients(self) -> None:
        tensors = self.pair.targets
        open_ = np.array([t.requires_grad and t.is_leaf for t in tensors]) & ~self.pair.shared
        if not open_.any():
            return
        for i in np.flatnonzero(open_ & ~self.collected):
            self.collected[i] = (grad := tensors[i].grad) is not None and bool(grad.any())
        strayed = (open_ & (self.inexact > 0)).any()
        self._doubts += bool(strayed or self.collected.any())
        if self._doubts in (1, 20) and not self.stepped.any():
            # Nothing leads from a weight to its optimizer, so ask the garbage collector.
            for optimizer in [x for x in gc.get_objects() if issubclass(type(x), Optimizer)]:
                groups = getattr(optimizer, "param_groups", [])
                held = {id(weight) for group in groups for weight in group["params"]}
                for i in np.flatnonzero(open_ & [id(t) in held for t in tensors]):
                    state = optimizer.state.get(tensors[i])
                    used = bool(state and state.get("step", 1))
                    self.stepped[i] |= used or (strayed and self.collected[i])
