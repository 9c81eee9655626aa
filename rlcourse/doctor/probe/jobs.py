"""A child's two jobs: the watched run, which decides when to stop, and a twin."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import Any, NoReturn

from rlcourse.doctor.probe.experiments.twin import Twin
from rlcourse.doctor.probe.hooks import Hooks
from rlcourse.doctor.probe.observers.ledger import Env
from rlcourse.doctor.probe.observers.weights import Weight
from rlcourse.doctor.probe.rules.targets import Targets
from rlcourse.doctor.probe.torch_internals import off_tape
from rlcourse.doctor.probe.watched import Record, Watched
from rlcourse.doctor.probe.watcher import Watcher

Answer = Callable[[Callable[[], Any]], NoReturn]
# Shares of the time that is left once torch is imported. Twins run beside it, and after it.
USUALLY, FOR_A_TARGET, UNTIL_LEARNING = 0.25, 0.6, 0.9
PATIENCE = 8  # seconds in which a short script may end by itself, and show a late crash
UPDATES, ROUNDS, EPISODES = 200, 6, 8  # that are enough


def begin(job: dict[str, Any], answer: Answer) -> Any:
    """Attach the hooks. Should the script end, call `ended` of the result with its traceback."""
    if "change" in job:
        return Twin(job["change"], job["until"], answer)
    return WatchedRun(job["deadline"], answer)


class WatchedRun(Watcher):
    def __init__(self, deadline: float, answer: Answer) -> None:
        super().__init__()
        self._answer, self._start = answer, time.time()
        self._span = max(deadline - self._start, 0.01)
        self._next_look = min(PATIENCE / self._span, 0.15)
        Hooks(self).install()
        # For a script that hangs, or never comes to an env or an optimizer.
        self._timer = threading.Timer(self._span, self.stop, ["time"])
        self._timer.daemon = True
        self._timer.start()

    @property
    def trains(self) -> bool:
        return bool(self.backwards or self.weights.updates)

    def acting(self, env: Any, action: Any) -> tuple[Env, list[Any]]:
        self._look()
        return super().acting(env, action)

    def step_done(self, weights: list[Weight]) -> None:
        super().step_done(weights)
        self._look()

    def ended(self, crash: str | None) -> NoReturn:
        self.stop("crashed" if crash else "finished", crash)

    def stop(self, why: str, crash: str | None = None) -> NoReturn:
        def watched() -> Watched:
            with off_tape():
                verdicts = self.conclude(finished=why == "finished")
                record = Record(self.ledger.steps, self.weights.updates)
                return Watched(verdicts, record, why, crash)

        self._answer(watched)

    def _look(self) -> None:
        used = (time.time() - self._start) / self._span
        if used < self._next_look:
            return
        self._next_look, ledger, updates = (
            used + 0.2 / self._span,
            self.ledger,
            self.weights.updates,
        )
        episodes = ledger.events["terminated"] + ledger.events["truncated"]
        if ledger.rounds < 3 or not self.trains:
            if used > UNTIL_LEARNING or (used > FOR_A_TARGET and updates):
                self.stop("time")
        elif any(isinstance(rule, Targets) and rule.waiting() for rule in self.rules):
            if used > FOR_A_TARGET:
                self.stop("time")
        elif updates >= UPDATES and ledger.rounds >= ROUNDS and episodes >= EPISODES:
            self.stop("enough")
        elif used > USUALLY:
            self.stop("time")
