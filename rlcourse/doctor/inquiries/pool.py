"""Running twins side by side, each once, and the most valuable first."""

import threading
import time
from collections.abc import Collection
from concurrent.futures import Future
from typing import Any, NamedTuple

import psutil

from rlcourse.doctor.probe.experiments.experiment import Experiment, Fault
from rlcourse.doctor.script_runs import Run, Runs
from rlcourse.parallel.cores import usable_cores

OUT_OF_TIME = "time ran out before its twin runs ended. Raise --seconds"
CRASHED = "a twin run crashed"
STALLED = "twins run one of its worker processes alone, and that stood still without the others"
NOT_REPEATABLE = (
    "the script is not repeatable: two runs with the same seeds differed. "
    "Look for a seed taken from the clock, for threads, or for unseeded envs in worker processes"
)
TO_ANSWER = 1.0  # seconds


class Undecided(Exception):
    """The message says why a check could not be made."""


class Pool:
    """Any thread may `ask`. One thread starts and ends the runs, by calling `tend` often."""

    def __init__(self, runs: Runs, deadline: float, lone_worker: int = 0) -> None:
        self._lone_worker = lone_worker
        self._runs, self._deadline, self._span = runs, deadline, deadline - time.time()
        # Twins that crowd one another all end late, and the one that is awaited with them.
        self.cores = max(2, min(4, psutil.cpu_count(logical=False) or 2, usable_cores()))
        self.answered = 0
        self._lock, self._closed = threading.Lock(), False
        self._answers: dict[Experiment, Future[Any]] = {}
        self._askers: dict[Experiment, set[int]] = {}
        self._running: dict[Experiment, tuple[Run, float]] = {}

    def ask(self, experiment: Experiment, rank: int) -> Future[Any]:
        """A lower `rank` is served sooner."""
        with self._lock:
            self._askers.setdefault(experiment, set()).add(rank)
            answer = self._answers.setdefault(experiment, Future())
            if self._closed and not answer.done():
                answer.set_result("time")
            return answer

    def tend(self, cores: int, ranks: Collection[int]) -> None:
        """Collect answers, and keep `cores` busy with what the askers of these `ranks` want."""
        with self._lock:
            wanted = {e: min(own) for e, all in self._askers.items() if (own := all & {*ranks})}
            answers = dict(self._answers)
        for experiment, (run, until) in list(self._running.items()):
            done, stuck = run.done, time.time() > until + 3 * TO_ANSWER
            if done or stuck or experiment not in wanted:
                answer = run.answer() if done else "time"
                answers[experiment].set_result("crashed" if answer is None else answer)
                self.answered += done
                del self._running[experiment]
                self._runs.end(run)  # or the copies would pile up
        waiting = [e for e in wanted if not (answers[e].done() or e in self._running)]
        for experiment in sorted(waiting, key=wanted.__getitem__):
            # One may jump the queue, as a less valuable twin can hold a core for long.
            lesser = any(wanted[other] > wanted[experiment] for other in self._running)
            if len(self._running) < cores + lesser:
                until = min(time.time() + experiment.SHARE * self._span, self._deadline - TO_ANSWER)
                job = {"change": experiment, "until": until, "lone_worker": self._lone_worker}
                self._running[experiment] = self._runs.start(**job), until

    def close(self) -> None:
        """All that is unanswered, or asked for from now on, is out of time."""
        with self._lock:
            self._closed = True
            for answer in self._answers.values():
                if not answer.done():
                    answer.set_result("time")


class Twins(NamedTuple):
    """The pool, as one inquiry uses it."""

    pool: Pool
    rank: int

    def start(self, *experiments: Experiment) -> None:
        """Begin these as cores come free, since they will be asked for."""
        for experiment in experiments:
            self.pool.ask(experiment, self.rank)

    def answer(self, experiment: Experiment) -> Any:
        answer = self.pool.ask(experiment, self.rank).result()
        if isinstance(answer, Fault):
            raise Undecided(f"the doctor could not follow this script ({answer.error})")
        if isinstance(answer, str):
            raise Undecided(cut_short(answer))
        return answer


def cut_short(why: str, otherwise: str = "") -> str:
    """The reason to give where a twin that ended for this cause did not see enough."""
    return {"time": OUT_OF_TIME, "crashed": CRASHED, "stalled": STALLED}.get(why, otherwise)
