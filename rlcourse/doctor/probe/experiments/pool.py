"""Running twins side by side, each once."""

import time

import psutil

from rlcourse.doctor.probe.experiments.plans import Change, Outcome, Record
from rlcourse.doctor.script_runs import Run, Runs
from rlcourse.parallel.cores import usable_cores


class Undecided(Exception):
    """The message says why a check could not be made."""


class Twins:
    def __init__(self, runs: Runs, record: Record, deadline: float) -> None:
        self._runs, self._record, self._deadline = runs, record, deadline
        # Twins that crowd one another all end late, and the one that is awaited with them.
        self._cores = max(2, min(4, psutil.cpu_count(logical=False) or 2, usable_cores()))
        self._waiting: list[Change] = []
        self._running: dict[Change, Run] = {}
        self.outcomes: dict[Change, Outcome | None] = {}

    def start(self, *changes: Change) -> None:
        """Begin these as cores come free, since they will be asked for."""
        known = [*self._waiting, *self._running, *self.outcomes]
        self._waiting += [change for change in map(_usual, changes) if change not in known]

    def outcome(self, change: Change) -> Outcome:
        change = _usual(change)
        if change not in self._running and change not in self.outcomes:
            self._waiting = [change, *(other for other in self._waiting if other != change)]
        while change not in self.outcomes:
            if time.time() > self._deadline:
                raise Undecided("time ran out before its twin runs ended. Raise --seconds")
            self._tend()
            time.sleep(0.02)
        outcome = self.outcomes[change]
        if outcome is None or (outcome.changed is None and not change.reads_targets):
            raise Undecided("a twin run crashed")
        return outcome

    def _tend(self) -> None:
        for change, run in list(self._running.items()):
            if run.done:
                self.outcomes[change] = self._running.pop(change).answer()
                self._runs.end(run)  # or the copies would pile up
        while self._waiting and len(self._running) < self._cores:
            change = self._waiting.pop(0)
            self._running[change] = self._runs.start(change=change, record=self._record)


def _usual(change: Change) -> Change:
    """One spelling for changes that do the same."""
    return change._replace(in_networks=change.in_networks and bool(change.final))
