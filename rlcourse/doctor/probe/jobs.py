"""A child's two jobs: the watched run, which decides when to stop, and a twin."""

import threading
import time
from collections.abc import Callable
from typing import Any, NoReturn

from rlcourse.doctor.probe.experiments.perturbations import Poisons
from rlcourse.doctor.probe.experiments.plans import Outcome, Watched
from rlcourse.doctor.probe.experiments.twin import Twin
from rlcourse.doctor.probe.experiments.watched_run import Reference
from rlcourse.doctor.probe.hooks import Hooks
from rlcourse.doctor.probe.torch_internals import off_tape

Answer = Callable[[Callable[[], Any]], NoReturn]
# Shares of the time that is left once torch is imported. The rest is for twins.
USUALLY, FOR_A_TARGET, UNTIL_LEARNING = 0.35, 0.6, 0.9
PATIENCE = 8  # seconds in which a short script may end by itself, and show a late crash


def begin(job: dict[str, Any], answer: Answer) -> Callable[[str | None], NoReturn]:
    """Attach the hooks. Returns what to call, with its traceback if any, should the script end."""
    if "change" not in job:
        return _Watch(job["deadline"], answer).ended
    twin = Twin(job["change"], job["record"], lambda outcome: answer(lambda: outcome))
    Poisons(twin).install()
    # If it ends before the watched run did, the change has had an effect. A crash proves nothing.
    return lambda crash: answer(
        lambda: Outcome(None if crash or twin.change.reads_targets else True)
    )


class _Watch:
    def __init__(self, deadline: float, answer: Answer) -> None:
        self._answer, self._start = answer, time.time()
        self._span = max(deadline - self._start, 0.01)
        self._next_look = min(PATIENCE / self._span, 0.15)
        self._watcher = Reference(self._tick)
        Hooks(self._watcher).install()
        # For a script that hangs, or never comes to an env or an optimizer.
        self._timer = threading.Timer(self._span, self._stop, ["time"])
        self._timer.daemon = True
        self._timer.start()

    def ended(self, crash: str | None) -> NoReturn:
        self._stop("crashed" if crash else "finished", crash)

    def _tick(self) -> None:
        used = (time.time() - self._start) / self._span
        if used < self._next_look:
            return
        self._next_look, watcher = used + 0.2 / self._span, self._watcher
        if watcher.ledger.rounds < 3 or not (watcher.backwards or watcher.weights.updates):
            if used > UNTIL_LEARNING or (used > FOR_A_TARGET and watcher.weights.updates):
                self._stop("time")
        elif watcher.awaits_target():
            if used > FOR_A_TARGET:
                self._stop("time")
        elif watcher.has_seen_enough():
            self._stop("enough")
        elif used > USUALLY:
            self._stop("time")

    def _stop(self, why: str, crash: str | None = None) -> NoReturn:
        def watched() -> Watched:
            with off_tape():
                verdicts = self._watcher.conclude(finished=why == "finished")
                return Watched(verdicts, self._watcher.record(), why, crash)

        self._answer(watched)
