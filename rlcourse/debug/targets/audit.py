"""The target audit: whether a target network follows its online network, how fast and how often."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Self

import numpy as np
from torch.optim.optimizer import (
    Optimizer,
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from rlcourse._system.errors import UsageError
from rlcourse.core.events import AfterTargets, BeforeTargets
from rlcourse.debug.report import Report
from rlcourse.debug.targets.evidence import Evidence
from rlcourse.debug.targets.networks import NetworkPair, Source
from rlcourse.debug.targets.parts import LagLog, parts_table
from rlcourse.debug.targets.verdict import judge
from rlcourse.runs.tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class TargetAudit:
    """Give it to an algorithm as `observe=TargetAudit()`, or use it in a loop of your own:

        audit = TargetAudit(online=q, target=q_target)
        with audit.step():          # once for each gradient step
            if step % 100 == 0:
                q_target.load_state_dict(q.state_dict())

    Around a loop that you cannot edit, use `with audit.watch():`.

    Args:
        online: A module, or a dict of modules by name. If the loop replaces the objects
            themselves, a function that returns the current ones.
        target: Likewise, with the same names.
        tau: The share of the way that an update is meant to move the target; 1 for a copy.
        period: The gradient steps meant to lie between updates. Without it, a target that never
            moves may only have a long period, and is "not checked".
    """

    def __init__(
        self,
        *,
        online: Source | None = None,
        target: Source | None = None,
        tau: float | None = None,
        period: int | None = None,
    ) -> None:
        if (online is None) != (target is None):
            raise UsageError("Give both online and target, or neither for observe=TargetAudit().")
        if tau is not None and not 0 < tau <= 1:
            raise UsageError(f"tau must be above 0 and at most 1, not {tau}.")
        if period is not None and not period >= 1:
            raise UsageError(f"period counts gradient steps, and must be at least 1, not {period}.")
        self._tau, self._period = tau, period
        self._evidence = (
            None if online is None or target is None else Evidence(NetworkPair(online, target))
        )
        self._lags = LagLog()
        self._event: BeforeTargets | None = None

    @contextlib.contextmanager
    def step(self) -> Iterator[None]:
        """Put it around the place where the targets may be updated, once for each gradient step.

        The optimizer's step may lie inside too, as in somebody's `agent.learn()`.
        """
        self._look()
        # A look after each optimizer step sets its work apart from the target update's.
        with register_optimizer_step_post_hook(lambda *_: self._look()):
            yield
        self._look(closing=True)
        self._end_step()

    @contextlib.contextmanager
    def watch(self) -> Iterator[Self]:
        """Put it around a whole training loop, such as Stable-Baselines3's `model.learn`.

        It looks before and after each step of a torch optimizer that holds one of the weights.
        A gradient step ends when one of those optimizers is about to step a second time.
        """
        pair = self._started().pair
        stepped: set[Optimizer] = set()

        def before(optimizer: Optimizer, *_: object) -> None:
            if pair.held_by(optimizer):
                self._look(closing=True)
                if optimizer in stepped:
                    self._end_step()
                    stepped.clear()

        def after(optimizer: Optimizer, *_: object) -> None:
            if pair.held_by(optimizer):
                stepped.add(optimizer)
                self._look(refresh=False)

        self._look()
        with register_optimizer_step_pre_hook(before), register_optimizer_step_post_hook(after):
            yield self
        if stepped:
            self._look(closing=True)
            self._end_step()

    def record(self) -> None:
        """Call it once for each gradient step, where there is no place for `step`'s block."""
        self._look()
        self._end_step()

    def __call__(self, event: object) -> None:
        """Take an event from one of the course's algorithms."""
        if isinstance(event, BeforeTargets):
            # Keeping it keeps alive a wrapper that was made for this step alone.
            last, self._event = self._event, event
            self._evidence = self._evidence or Evidence(NetworkPair(event.online, event.target))
            renewed = not (last and last.online is event.online and last.target is event.target)
            if renewed:
                self._evidence.pair.online.point_at(event.online)
                self._evidence.pair.target.point_at(event.target)
            self._tau, self._period = self._tau or event.tau, self._period or event.every
            self._look(refresh=renewed)  # the algorithms' gradient steps replace no tensor
        elif isinstance(event, AfterTargets):
            self._look(closing=True, alone=True)
            self._end_step()

    def table(self) -> Table:
        """Columns by name, with a row for each part and logged step. Empty before any step."""
        if not (self._evidence and self._evidence.steps):
            return {}
        return parts_table(self._evidence, self._lags, self._tau, self._period)

    def report(self) -> Report:
        """The verdict, under each part's tau, period, updates, latest lag and state."""
        return judge(self.table())

    def plot(self) -> "Figure":
        """How far each part of the target lags behind, by gradient step."""
        from rlcourse.debug.targets.figure import lag_figure

        return lag_figure(self.table())

    @np.errstate(all="ignore")  # weights that blow up are a finding, not a warning
    def _look(self, *, closing: bool = False, alone: bool = False, refresh: bool = True) -> None:
        evidence = self._started()
        if refresh:
            evidence.pair.refresh()
        evidence.look(closing=closing, alone=alone)

    @np.errstate(all="ignore")
    def _end_step(self) -> None:
        evidence = self._started()
        squares = evidence.end_step(self._tau)
        self._lags.add(evidence.steps, squares)

    def _started(self) -> Evidence:
        if self._evidence is None:
            raise UsageError("In a loop of your own, use TargetAudit(online=..., target=...).")
        return self._evidence
