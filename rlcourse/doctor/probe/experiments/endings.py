"""Experiments on the ends of episodes. Most ask only whether the weights then differ."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rlcourse.doctor.probe.experiments.baseline import Course
from rlcourse.doctor.probe.experiments.experiment import HUGE, Experiment

if TYPE_CHECKING:
    from rlcourse.doctor.probe.adapters.steps import Step
    from rlcourse.doctor.probe.observers.ledger import Env, StepEvents
    from rlcourse.doctor.probe.observers.loss import Loss
    from rlcourse.doctor.probe.observers.weights import Weight

ROUNDING, GRACE = 3e-7, 24  # weights that stay this close for so many steps count as the same
MAX_SUNK_LOSSES = 200


class Difference(NamedTuple):
    """`changed`: the weights left those of the baseline."""

    changed: bool
    rounding: bool = False  # they did leave them, but only in the last bits
    met_in_batches: bool = False  # a network met a poisoned observation in a training batch

    @property
    def identical(self) -> bool:
        return not (self.changed or self.rounding)


@dataclass(unsafe_hash=True)
class Repeat(Experiment):
    """The control: it changes nothing, and ends where its weights leave the baseline's."""

    baseline: Course = field(compare=False, repr=False)

    def begin(self) -> None:
        self._parted = 0  # the update at which the weights first differed
        self._changed = True  # if the script ends before the baseline did

    def updated(self, weights: list[Weight]) -> None:
        twin, step, theirs = self.twin, self.twin.weights.updates, self.baseline.fingerprints
        own = twin.fingerprint(weights)
        if not self._parted and own != theirs[step - 1]:
            self._parted = step
        if not self._parted:
            if step == len(theirs):
                self._changed = False
                twin.finish()
        elif not (twin.poison.heads and _only_rounding(own, theirs[step - 1])):
            twin.finish()
        elif step >= min(self._parted + GRACE, len(theirs)):
            # A masked row can still round differently, as C51's probabilities do in their sum.
            # A poisoned value is too large to pass for that, if steps are far above rounding.
            travel = max(float(np.abs(weight.now - weight.first).max()) for weight in weights)
            self._changed = step < self._parted + GRACE // 4 or travel <= 1000 * ROUNDING
            twin.finish()

    def answer(self, why: str) -> Difference | str:
        if why in ("crashed", "time"):
            return why
        rounding = bool(self._parted) and not self._changed
        return Difference(self._changed, rounding, self.twin.poison.met_in_batches)


@dataclass(unsafe_hash=True)
class Poison(Repeat):
    """The last observation of one kind of ending is spoilt, or one kind of step's reward, or both.

    Attributes:
        where: The observation is spoilt as the "env" returns it, or in all "networks" that meet
            it, or only in the "critics" among them.
    """

    final: str = ""
    where: str = "env"
    reward: str = ""

    def begin(self) -> None:
        super().begin()
        self._acted_on: set[bytes] = set()
        if self.final and self.where != "env":
            poison = self.twin.poison
            poison.everywhere = self.where == "networks"
            poison.heads = self.baseline.heads if poison.everywhere else self.baseline.critics

    def step(self, env: Env, step: Step, events: StepEvents) -> Step:
        if self.reward and (lanes := getattr(events, self.reward)):
            # Past zero, so that clipping the reward or taking its sign does not undo it.
            paid = [37.0 - 113.0 * (r > 0) if i in lanes else r for i, r in enumerate(step.reward)]
            step = step._replace(reward=paid)
        if self.final and self.where != "env":
            self._spare_ordinary_states(env, events)
        for lane in getattr(events, self.final) if self.final else ():
            if (obs := env.adapter.last_obs(step, lane)) is None:
                continue
            if self.where != "env" and env.key(obs) not in self._acted_on:
                self.twin.poison.marked.add(env.key(obs))
            elif self.where != "critics":
                step = env.adapter.with_last_obs(step, lane, self.twin.other_obs(env, obs))
        return step

    def _spare_ordinary_states(self, env: Env, events: StepEvents) -> None:
        """Networks know a row by its value, and a last screen may also be one in mid-episode."""
        keys = {lane.obs for lane in env.lanes if not lane.waiting}
        keys |= {lane.previous for i, lane in enumerate(env.lanes) if i not in events.only_reset}
        self._acted_on |= keys
        self.twin.poison.marked -= keys


@dataclass(unsafe_hash=True)
class SwapEnding(Poison):
    """One kind of `ending` is reported as the other, with or without a poison."""

    ending: str = "truncated"

    def step(self, env: Env, step: Step, events: StepEvents) -> Step:
        step = super().step(env, step, events)
        if not (lanes := getattr(events, self.ending)):
            return step
        terminated, truncated = list(step.terminated), list(step.truncated)
        for lane in lanes:
            terminated[lane] = self.ending == "truncated"
            truncated[lane] = not terminated[lane]
        return step._replace(terminated=terminated, truncated=truncated)


@dataclass(unsafe_hash=True)
class RaiseValues(Experiment):
    """All values are raised. It answers whether the first targets follow them."""

    baseline: Course = field(compare=False, repr=False)

    def begin(self) -> None:
        self._targets: list[float] = []
        self.twin.poison.heads, self.twin.poison.shift = self.baseline.heads, 100.0
        self.twin.tape_losses(True)

    def loss(self, loss: Loss | None) -> None:
        if self.twin.losses == self.baseline.first_fit:
            self._targets = self.twin.targets(loss) if loss else []
            self.twin.finish()

    def answer(self, why: str) -> bool | str:
        if why in ("crashed", "time"):
            return why
        before, after = self.baseline.targets, self._targets
        return len(before) == len(after) and not np.allclose(before, after, rtol=1e-3, atol=1e-2)


@dataclass(unsafe_hash=True)
class SinkValues(Experiment):
    """From the first truncation on, each pays a huge reward, and all values sink far below that.

    It answers whether a target stays huge, as only that of a step with no bootstrap does.
    """

    baseline: Course = field(compare=False, repr=False)

    def begin(self) -> None:
        self._least = self._most = 0.0
        self._read = 0
        self.twin.poison.heads = self.baseline.heads

    def step(self, env: Env, step: Step, events: StepEvents) -> Step:
        if not events.truncated:
            return step
        self.twin.poison.shift = -100 * HUGE
        self.twin.tape_losses(True)
        paid = [HUGE if lane in events.truncated else r for lane, r in enumerate(step.reward)]
        return step._replace(reward=paid)

    def loss(self, loss: Loss | None) -> None:
        if loss and (targets := self.twin.targets(loss)):
            self._least, self._most = min(self._least, *targets), max(self._most, *targets)
            self._read += 1
            if self._read >= MAX_SUNK_LOSSES or self.answer("answered"):
                self.twin.finish()

    def answer(self, why: str) -> bool:
        return self._least < -HUGE and self._most > HUGE / 200  # rewards may be scaled


def _only_rounding(own: bytes, theirs: bytes) -> bool:
    a, b = (np.frombuffer(fingerprint, np.float32, offset=4) for fingerprint in (own, theirs))
    return a.shape == b.shape and bool(np.abs(a - b).max(initial=0) <= ROUNDING)
