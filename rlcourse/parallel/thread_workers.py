"""Workers as threads. They start at once and share all memory, but take turns to run Python."""

import contextlib
import queue
import threading
import time
from typing import Any

from rlcourse.parallel.workers import Failure, Work, delivered

GRACE_SECONDS = 3.0  # a thread cannot be killed, so one that is stuck in an env is left behind
_STOP = object()


class Threads:
    """`Workers` with a queue to each, and one back."""

    def __init__(self, count: int, work: Work, shared: tuple[Any, ...] = ()) -> None:
        self._requests = [queue.SimpleQueue[Any]() for _ in range(count)]
        self._answers = queue.SimpleQueue[tuple[int, Any]]()
        self._threads = [
            threading.Thread(target=self._serve, args=(number, work, shared), daemon=True)
            for number in range(count)
        ]
        for thread in self._threads:
            thread.start()

    def ask(self, number: int, request: Any) -> None:
        self._requests[number].put(request)

    def answer(self, timeout: float | None = None) -> tuple[int, Any]:
        while True:
            try:  # in short waits, because Windows would not deliver Ctrl-C in a long one
                message = self._answers.get(timeout=0.2 if timeout is None else timeout)
            except queue.Empty:
                if timeout is not None:
                    raise TimeoutError from None
            else:
                return delivered(*message)

    def close(self) -> None:
        for requests in self._requests:
            requests.put(_STOP)
        deadline = time.monotonic() + GRACE_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _serve(self, number: int, work: Work, shared: tuple[Any, ...]) -> None:
        try:
            with contextlib.closing(work(number, *shared)) as worker:
                request = None
                while request is not _STOP:
                    self._answers.put((number, worker.send(request)))
                    request = self._requests[number].get()
        except BaseException as error:
            self._answers.put((number, Failure.of(error)))
