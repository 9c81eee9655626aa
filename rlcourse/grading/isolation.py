"""Calling a function in a child process, within limits. This guards against accidents, not attacks.

What the child prints is dropped, so a function that cares captures it and returns it.
"""

import atexit
import contextlib
import json
import os
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import psutil

from rlcourse._system.errors import UsageError
from rlcourse._system.launcher import Child, Launcher
from rlcourse.grading import guard

MAX_EXTRA_MEMORY = USUAL_EXTRA_MEMORY = 1 << 30  # beyond what the child holds as a call starts
MAX_REPLY = 32 << 20  # bytes of JSON
START_SECONDS = 300  # the first import of torch can be slow, under a virus scanner
_LOOK, _LONGEST_LOOK = 0.05, 0.25  # seconds; after a longer one, this process was itself suspended
_WORKER = "rlcourse.grading.worker"

_cancelled = threading.Event()
_turn, _thread = threading.Lock(), threading.local()


def import_path() -> list[str]:
    return [str(Path(entry).resolve()) for entry in sys.path if entry]


def _launcher(variables: Callable[[], dict[str, str]]) -> Launcher:
    def environment() -> dict[str, str]:
        path = {"PYTHONPATH": os.pathsep.join(import_path()), "PYTHONSAFEPATH": "1"}
        return variables() | path | {"MPLBACKEND": "agg", "OMP_NUM_THREADS": "1"}

    return Launcher(f"{_WORKER}:prepare", environment, cwd=Path(Path(sys.executable).anchor))


# A fork has its server's variables, so guarded children need a server of their own.
_free, _guarded = _launcher(os.environ.copy), _launcher(guard.allowed_variables)


@atexit.register
def stop_servers() -> None:
    """End the fork servers. A later call starts another."""
    _free.close()
    _guarded.close()


def call_isolated(target: str, arguments: dict[str, Any], seconds: float) -> dict[str, Any]:
    """What `target`, a "module:function", returns for these keyword arguments, through JSON.

    It runs in a fresh process and an empty folder, and neither outlasts the call. It gets `seconds`
    of CPU time, and three times that to stand still in. If it goes past a limit, raises, or returns
    no dict, the result is {"stopped": "time" | "clock" | "memory" | "crash"}. Threads may call this
    at once.
    """
    module = target.partition(":")[0]
    with Worker([module] if module.startswith("rlcourse.") else []) as child:
        return child.call(target, arguments, seconds)


def memory_limit() -> str:
    """MAX_EXTRA_MEMORY in words, as it is now: the Gradescope autograder lowers it."""
    megabytes = MAX_EXTRA_MEMORY >> 20
    return f"{megabytes} MB" if megabytes % 1024 else f"{megabytes // 1024} GB"


@contextlib.contextmanager
def cancelling() -> Iterator[None]:
    """Meanwhile, calls raise KeyboardInterrupt, which Ctrl-C itself raises in one thread only."""
    _cancelled.set()
    try:
        yield
    finally:
        _cancelled.clear()


@contextlib.contextmanager
def taking_turns() -> Iterator[None]:
    """Of the threads in such a block, one runs, and the others wait for it or for their child.

    Judging a reply uses torch's one random state, which threads cannot share.
    """
    with _turn:
        _thread.has_turn = True
        try:
            yield
        finally:
            _thread.has_turn = False


@contextlib.contextmanager
def _giving_way() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if getattr(_thread, "has_turn", False):
            _turn.release()
            stack.callback(_turn.acquire)
        yield


class Worker:
    """A process for calls that may affect one another, such as the answers of one learner.

    Entering it does not wait, so the caller can import torch while the child does. After a call
    that was stopped, the next gets a new process.

    Args:
        preload: Trusted modules, to import off the clock. A fork server keeps them.
    """

    def __init__(self, preload: Sequence[str] = ()) -> None:
        self._preload = list(preload)
        self._child: Child | None = None
        self._is_ready = False

    def __enter__(self) -> Self:
        self._launch()
        return self

    def __exit__(self, *_: object) -> None:
        if self._child:
            self._child.close()
        self._child, self._is_ready = None, False

    def call(
        self,
        target: str,
        arguments: dict[str, Any],
        seconds: float,
        salvage: Callable[[Path], dict[str, Any]] = lambda folder: {},
    ) -> dict[str, Any]:
        """As `call_isolated`. To a stop, `salvage` adds what the call left in its temp folder."""
        request = {"target": target, "arguments": arguments, "path": import_path()}
        line = json.dumps(request).encode() + b"\n"
        child = self._child or self._launch()
        with _giving_way():
            if not self._is_ready:
                _wait_for_start(child)
                self._is_ready = True
            reply = _exchange(child, line, seconds)
            if "stopped" in reply:
                reply |= salvage(child.folder)
                self.__exit__()
        return reply

    def _launch(self) -> Child:
        if rules := guard.current.get():
            self._child = _guarded.start(
                f"{_WORKER}:guarded", preload=self._preload, **rules._asdict()
            )
        else:
            self._child = _free.start(f"{_WORKER}:answer", preload=self._preload)
        return self._child


def _wait_for_start(child: Child) -> None:
    answer = _ask(child, b"")
    for _ in range(START_SECONDS):  # one long wait would run out during a Ctrl-Z
        with contextlib.suppress(queue.Empty):
            if answer.get(timeout=1):
                return
        if child.status is not None:
            break
    last_words = child.output().strip().rpartition("\n")[2]
    raise UsageError(f"The grader's process did not start: {last_words}. Reinstall rlcourse.")


def _exchange(child: Child, request: bytes, seconds: float) -> dict[str, Any]:
    first_cpu, first_memory = _usage(child.family())
    looked, last_cpu, still = time.monotonic(), first_cpu, 0.0
    answer, alive = _ask(child, request), True
    while True:
        if _cancelled.is_set():
            raise KeyboardInterrupt
        with contextlib.suppress(queue.Empty):
            return _parse(answer.get(timeout=_LOOK))
        if not alive:  # something that it started still holds the pipe
            return {"stopped": "crash"}
        alive = child.status is None
        cpu, memory = _usage(child.family())
        if memory - first_memory > MAX_EXTRA_MEMORY:
            return {"stopped": "memory"}
        # CPU time is fair on a busy machine; the clock catches code that only waits.
        if cpu - first_cpu > seconds:
            return {"stopped": "time"}
        if cpu == last_cpu:
            still += min(time.monotonic() - looked, _LONGEST_LOOK)
        looked, last_cpu = time.monotonic(), cpu
        if still > 3 * seconds:
            return {"stopped": "clock"}


def _ask(child: Child, request: bytes) -> queue.Queue[bytes]:
    """Where the next line will arrive. A thread does the talking, as either pipe may block."""
    answer: queue.Queue[bytes] = queue.Queue()

    def talk() -> None:
        try:
            child.requests.write(request)
            child.requests.flush()
            answer.put(child.replies.readline(MAX_REPLY))
        except (OSError, ValueError):
            answer.put(b"")

    threading.Thread(target=talk, daemon=True).start()
    return answer


def _parse(line: bytes) -> dict[str, Any]:
    with contextlib.suppress(ValueError, RecursionError):
        reply = json.loads(line)
        if isinstance(reply, dict) and reply.get("stopped", "time") in ("time", "memory"):
            return reply
    return {"stopped": "crash"}


def _usage(processes: list[psutil.Process]) -> tuple[float, int]:
    cpu, memory = 0.0, 0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            cpu += sum(process.cpu_times()[:4])  # with that of its finished children
            memory += process.memory_info().rss
    return cpu, memory
