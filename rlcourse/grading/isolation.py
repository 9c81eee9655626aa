"""Calling a function in a child process, within limits. This guards against accidents, not attacks.

What the child prints is dropped, so a function that cares captures it and returns it.
"""

import contextlib
import json
import queue
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import psutil

from rlcourse.core.errors import UsageError
from rlcourse.grading.launch import Launched, import_path, launch

MAX_EXTRA_MEMORY = USUAL_EXTRA_MEMORY = 1 << 30  # beyond what the child holds as a call starts
MAX_REPLY = 32 << 20  # bytes of JSON
START_SECONDS = 300  # the first import of torch can be slow, under a virus scanner
_LOOK, _LONGEST_LOOK = 0.05, 0.25  # seconds; after a longer one, this process was itself suspended

_cancelled = threading.Event()
_turn, _thread = threading.Lock(), threading.local()


def call_isolated(target: str, arguments: dict[str, Any], seconds: float) -> dict[str, Any]:
    """What `target`, a "module:function", returns for these keyword arguments, through JSON.

    It runs in a fresh process and an empty folder, and neither outlasts the call. It gets `seconds`
    of CPU time, and three times that to stand still in. If it goes past a limit, raises, or returns
    no dict, the result is {"stopped": "time" | "clock" | "memory" | "crash"}. Threads may call this
    at once.
    """
    module = target.partition(":")[0]
    with Child([module] if module.startswith("rlcourse.") else []) as child:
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


class Child:
    """A process for calls that may affect one another, such as the answers of one learner.

    Entering it does not wait, so the caller can import torch while the child does. After a call
    that was stopped, the next gets a new process.

    Args:
        preload: Trusted modules, to import off the clock. A fork server keeps them.
    """

    def __init__(self, preload: Sequence[str] = ()) -> None:
        self._preload = list(preload)
        self._cleanup = contextlib.ExitStack()
        self._launched: Launched | None = None
        self._process: psutil.Process | None = None

    def __enter__(self) -> Self:
        self._launch()
        return self

    def __exit__(self, *_: object) -> None:
        self._launched = self._process = None
        self._cleanup.close()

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
        launched = self._launched or self._launch()
        with _giving_way():
            self._process = self._process or _wait_for_start(launched)
            reply = _exchange(launched, self._process, line, seconds)
            if "stopped" in reply:
                reply |= salvage(self._scratch)
                self.__exit__()
        return reply

    def _launch(self) -> Launched:
        with contextlib.ExitStack() as stack:
            scratch = tempfile.TemporaryDirectory(prefix="rlcourse-", ignore_cleanup_errors=True)
            self._scratch = Path(stack.enter_context(scratch))
            folder = self._scratch / "work"  # so ".." is scratch too
            folder.mkdir()
            self._launched = stack.enter_context(launch(folder, self._preload))
            self._cleanup = stack.pop_all()
        return self._launched


def _wait_for_start(launched: Launched) -> psutil.Process:
    answer = _ask(launched, b"")
    with contextlib.suppress(ValueError, psutil.Error):
        for _ in range(START_SECONDS):  # one long wait would run out during a Ctrl-Z
            with contextlib.suppress(queue.Empty):
                return psutil.Process(int(answer.get(timeout=1)))
    raise UsageError(
        f"The grader's process did not start: {launched.last_words()}. Reinstall rlcourse."
    )


def _exchange(
    launched: Launched, process: psutil.Process, request: bytes, seconds: float
) -> dict[str, Any]:
    first_cpu, first_memory = _usage([process])
    looked, last_cpu, still = time.monotonic(), first_cpu, 0.0
    answer, alive = _ask(launched, request), True
    while True:
        if _cancelled.is_set():
            raise KeyboardInterrupt
        with contextlib.suppress(queue.Empty):
            return _parse(answer.get(timeout=_LOOK))
        if not alive:  # something that it started still holds the pipe
            return {"stopped": "crash"}
        family = launched.family()
        alive = process in family and not _has_ended(process)
        cpu, memory = _usage(family)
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


def _ask(launched: Launched, request: bytes) -> queue.Queue[bytes]:
    """Where the next line will arrive. A thread does the talking, as either pipe may block."""
    answer: queue.Queue[bytes] = queue.Queue()

    def talk() -> None:
        try:
            launched.requests.write(request)
            launched.requests.flush()
            answer.put(launched.replies.readline(MAX_REPLY))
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


def _has_ended(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def _usage(processes: list[psutil.Process]) -> tuple[float, int]:
    cpu, memory = 0.0, 0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            cpu += sum(process.cpu_times()[:4])  # with that of its finished children
            memory += process.memory_info().rss
    return cpu, memory
