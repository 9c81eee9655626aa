"""Workers as processes."""

import contextlib
import io
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from multiprocessing.connection import wait
from typing import Any

from rlcourse._system.errors import WorkerError
from rlcourse._system.own_process import importing
from rlcourse._system.processes import descendants, exit_with_descendants, kill
from rlcourse.parallel.pickling import dumps
from rlcourse.parallel.starting import start_process
from rlcourse.parallel.workers import Failure, Work, delivered

GRACE_SECONDS = 1.0  # for a worker to finish its request and close its envs


class Processes:
    """`Workers` with a pipe to each. A queue that they shared could not tell who had died."""

    def __init__(self, count: int, work: Work, shared: tuple[Any, ...] = ()) -> None:
        self._work, self._shared = dumps(work), shared
        self._processes: dict[int, Any] = {}
        self._pipes: dict[int, Any] = {}
        try:
            for number in range(count):
                self.start(number)
        except BaseException:
            self.close()
            raise

    def start(self, number: int) -> None:
        """Start a worker, or a new one in place of one that failed. Its first answer is None."""
        self._pipes[number], theirs = multiprocessing.Pipe()
        with theirs:
            self._processes[number] = start_process(f"worker {number}", _serve, number, theirs)
        with contextlib.suppress(OSError):
            self._pipes[number].send_bytes(self._work)
        self.ask(number, self._shared)  # torch teaches pipes to hand over shared memory

    def ask(self, number: int, request: Any) -> None:
        with contextlib.suppress(OSError):  # the worker is gone, and `answer` will say why
            self._pipes[number].send(request)

    def answer(self, timeout: float | None = None) -> tuple[int, Any]:
        deadline = None if timeout is None else time.monotonic() + timeout
        while True:
            # In short waits: Windows would not deliver Ctrl-C in a long one, and a dead worker's
            # pipe stays open if it has a child that inherited it.
            ready = wait(list(self._pipes.values()), 0.2 if timeout is None else min(timeout, 0.2))
            for number, pipe in self._pipes.items():
                if pipe in ready or not self._processes[number].is_alive():
                    return self._receive(number)
            if deadline is not None and time.monotonic() >= deadline:
                raise TimeoutError

    def _receive(self, number: int) -> tuple[int, Any]:
        pipe = self._pipes[number] = self._pipes.pop(number)  # to the back of the line
        try:
            if not pipe.poll():
                raise EOFError
            answer = pipe.recv()
        except (EOFError, OSError):
            code = self._end([number])[0]
            how = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
            cause = "Memory may have run out, or an env may have crashed."
            raise WorkerError(f"Worker {number} {how}. {cause}", number) from None
        if isinstance(answer, Failure):
            self._end([number])
        return delivered(number, answer)

    def close(self) -> None:
        self._end(list(self._processes))
        while self._pipes:  # Ctrl-C came during a start, and that worker may yet appear
            self._pipes.popitem()[1].close()

    def _end(self, numbers: list[int]) -> list[int]:
        """End these workers and all that they started. Returns their exit codes."""
        processes = [self._processes.pop(number) for number in numbers]
        family = [p for worker in processes if worker.is_alive() for p in descendants(worker.pid)]
        try:
            for number in numbers:
                self._pipes.pop(number).close()  # the signal to stop
            deadline = time.monotonic() + GRACE_SECONDS
            for process in processes:
                process.join(max(0, deadline - time.monotonic()))
        finally:  # also after a second Ctrl-C
            kill([*processes, *family])
            for process in processes:
                process.join()
        return [process.exitcode for process in processes]


def _serve(number: int, pipe: Any) -> None:
    """A worker's whole life."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches us too; the parent decides
    threading.Thread(target=_die_with_parent, daemon=True).start()
    _print_lines_to_stderr()
    os.environ["OMP_NUM_THREADS"] = "1"
    # Only an error of the pipe ends this block: the parent has closed its end.
    with contextlib.suppress(EOFError, OSError):
        sent = pipe.recv_bytes(), pipe.recv_bytes()  # first, so the parent need not wait for torch
        try:
            with importing():
                work, shared = map(pickle.loads, sent)
            with contextlib.closing(work(number, *shared)) as worker:
                request = None
                while True:
                    answer = worker.send(request)
                    try:
                        pipe.send(answer)
                        request = pipe.recv()
                    except (EOFError, OSError):
                        break
        except BaseException as error:
            pipe.send(Failure.of(error))
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    os._exit(0)  # a tidy exit takes most of a second once torch is loaded


def _print_lines_to_stderr() -> None:
    """An env may print, and the parent's output may have to be JSON."""
    os.dup2(2, 1)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # One write a line. With no buffer (`python -u`), two workers' lines would mix, and
            # with a full one, a crash would lose the lines that explain it.
            stream.reconfigure(line_buffering=True, write_through=False)


def _die_with_parent() -> None:
    """A parent that is killed outright closes nothing."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    exit_with_descendants(1)
