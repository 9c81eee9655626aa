"""Workers that answer requests. An algorithm written against `Workers` runs on any backend.

A worker is a generator function. What it does before its first `yield` is its set-up, and its
`finally` runs when it is closed:

    def adder(number, offset):
        request = yield
        while True:
            request = yield request + offset

    with start_workers("local", 2, partial(adder, offset=10)) as workers:
        workers.ask(1, 5)
        workers.answer()  # (1, 15)
"""

import contextlib
import traceback
from collections.abc import Callable, Generator, Iterator
from typing import Any, NamedTuple, Protocol

from rlcourse._system.errors import WorkerError, first_line, unknown

BACKENDS = ("local", "threads", "ray")
MAX_WORKERS = 64
Work = Callable[..., Generator[Any, Any, None]]


class Workers(Protocol):
    """Numbered from 0. Each has at most one request at a time."""

    def ask(self, number: int, request: Any) -> None:
        """Hand a worker a request, and return without its answer. Send arrays, not tensors."""

    def answer(self, timeout: float | None = None) -> tuple[int, Any]:
        """The next answer and its worker's number. Of those that are ready, none is starved.

        Raises WorkerError if a worker raised or died, and TimeoutError after `timeout` seconds.
        """

    def close(self) -> None:
        """End every worker, busy or not."""


@contextlib.contextmanager
def start_workers(
    backend: str, count: int, work: Work, *shared: Any, address: str = ""
) -> Iterator[Workers]:
    """Run `work(number, *shared)` in each of `count` workers, and wait until all are set up.

    `work` may be a lambda, or come from a notebook's cell. A process gets its own copy of all
    that `work` holds, but the very memory of the tensors in `shared`.
    """
    workers: Workers
    if backend == "local":
        from rlcourse.parallel.process_workers import Processes

        workers = Processes(count, work, shared)
    elif backend == "threads":
        from rlcourse.parallel.thread_workers import Threads

        workers = Threads(count, work, shared)
    elif backend == "ray":
        from rlcourse.parallel.ray_workers import RayWorkers

        workers = RayWorkers(count, work, shared, address)
    else:
        raise unknown("backend", backend, BACKENDS)
    with contextlib.closing(workers):
        for _ in range(count):  # each backend reports the end of a set-up as a first answer
            workers.answer()
        yield workers


class Failure(NamedTuple):
    """A worker's exception as text, since not every exception survives pickling."""

    summary: str
    traceback: str

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        name, line = type(error).__name__, first_line(error)
        summary = name if line == name else f"{name}: {line}"
        return cls(summary, "".join(traceback.format_exception(error)))


def delivered(number: int, answer: Any) -> tuple[int, Any]:
    """What `Workers.answer` makes of a worker's message."""
    if isinstance(answer, Failure):
        error = WorkerError(f"Worker {number} raised {answer.summary}.", number)
        error.add_note(f"In the worker:\n{answer.traceback}")
        raise error
    return number, answer
