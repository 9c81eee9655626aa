"""The target audit: whether a target network follows its online network, how fast and how often."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from torch.optim.optimizer import register_optimizer_step_post_hook

from rlcourse.core.errors import UsageError
from rlcourse.core.events import AfterTargets, BeforeTargets
from rlcourse.debug.report import Report
from rlcourse.debug.targets.evidence import Watch
from rlcourse.debug.targets.networks import Pair, Snapshot, Source
from rlcourse.debug.targets.parts import LagLog, parts_table
from rlcourse.debug.targets.verdict import judge
from rlcourse.runs.tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

POOLED_STEPS = 50


class _Look(NamedTuple):
    closing: bool = False  # as for `Watch.look`
    alone: bool = False
    last: bool = False  # it ends a gradient step


class TargetAudit:
    """Give it to an algorithm as `observe=TargetAudit()`, or use it in a loop of your own:

        audit = TargetAudit(online=q, target=q_target)
        with audit.step():          # once for each gradient step
            if step % 100 == 0:
                q_target.load_state_dict(q.state_dict())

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
        self._watch = None if online is None or target is None else Watch(Pair(online, target))
        self._lags = LagLog()
        self._event: BeforeTargets | None = None
        self._steps = 0
        self._backlog: list[tuple[Snapshot, _Look]] = []

    @contextlib.contextmanager
    def step(self) -> Iterator[None]:
        """Put it around the place where the targets may be updated, once for each gradient step.

        The optimizer's step may lie inside too, as in somebody's `agent.learn()`.
        """
        if self._started().dozing and not self._pooling():
            yield
        else:
            self._look(_Look())
            # A look after each optimizer step sets its work apart from the target update's.
            with register_optimizer_step_post_hook(lambda *_: self._look(_Look())):
                yield
        self._look(_Look(closing=True, last=True))

    def record(self) -> None:
        """Call it once for each gradient step, where there is no place for `step`'s block."""
        self._look(_Look(last=True))

    def __call__(self, event: object) -> None:
        """Take an event from one of the course's algorithms."""
        if isinstance(event, BeforeTargets):
            # Keeping it keeps alive a wrapper that was made for this step alone.
            last, self._event = self._event, event
            self._watch = self._watch or Watch(Pair(event.online, event.target))
            if not (last and last.online is event.online and last.target is event.target):
                self._watch.pair.online.point_at(event.online)
                self._watch.pair.target.point_at(event.target)
            self._tau, self._period = self._tau or event.tau, self._period or event.every
            self._look(_Look())
        elif isinstance(event, AfterTargets):
            self._look(_Look(closing=True, alone=True, last=True))

    def table(self) -> Table:
        """Columns by name, with a row for each part and logged step. Empty before any step."""
        self._catch_up()
        if not (self._watch and self._watch.steps):
            return {}
        self._watch.settle()
        return parts_table(self._watch, self._lags, self._tau, self._period)

    def report(self) -> Report:
        """The verdict, under each part's tau, period, updates, latest lag and state."""
        return judge(self.table())

    def plot(self) -> "Figure":
        """How far each part of the target lags behind, by gradient step."""
        from rlcourse.debug.targets.figure import lag_figure

        return lag_figure(self.table())

    def _pooling(self) -> bool:
        """Whether to keep snapshots, and analyse many together, so as to wait for a GPU seldom."""
        return not self._started().pair.target.tensors[0].is_cpu

    def _look(self, look: _Look) -> None:
        watch = self._started()
        if self._pooling():
            snapshot = watch.pair.snapshot()
            if self._backlog and self._backlog[0][0].devices != snapshot.devices:
                self._catch_up()
            self._backlog.append((snapshot, look))
        elif look.last or not watch.dozing or self._backlog:
            self._catch_up()
            self._analyse(look)
        self._steps += look.last
        if look.last and self._steps % POOLED_STEPS == 0:
            self._catch_up()

    def _catch_up(self) -> None:
        if self._backlog:
            (snapshots, looks), self._backlog = zip(*self._backlog, strict=True), []
            for _, look in zip(self._started().pair.relive(snapshots), looks, strict=True):
                self._analyse(look)

    def _analyse(self, look: _Look) -> None:
        watch = self._started()
        with np.errstate(all="ignore"):  # weights that blow up are a finding, not a warning
            if not watch.dozing:
                watch.look(closing=look.closing, alone=look.alone)
                if look.last:
                    squares = watch.end_step(self._tau)
                    self._lags.add(watch.steps, squares)
            elif look.last:
                watch.glance()

    def _started(self) -> Watch:
        if self._watch is None:
            raise UsageError("In a loop of your own, use TargetAudit(online=..., target=...).")
        return self._watch
