"""A second process that tries an answer's trials from the last one backwards.

It only saves time. A trial that it has not passed is run as if there were no scout, so a failure
is always found and worded in the usual order, and a scout that hangs or dies does no harm.
"""

import contextlib
import math
import mmap
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator

import psutil

from rlcourse.core.processes import descendants, kill

PATIENCE = 1.0  # seconds to wait for a trial that the scout has begun
_UNKNOWN, _BEGUN, _PASSED = range(3)


@contextlib.contextmanager
def scouting(
    count: int, passes: Callable[[int], bool], seconds: float
) -> Iterator[Callable[[int], bool]]:
    """Yields a function that says whether the trial with this number is known to pass by now.

    The scout gets `seconds` of CPU time, and leaves trial 0 alone. It is a fork, so only Linux
    has one.
    """
    if sys.platform != "linux" or not seconds:
        yield lambda number: False
        return
    import resource

    def has_passed(number: int) -> bool:
        deadline = time.monotonic() + PATIENCE
        while states[number] == _BEGUN and time.monotonic() < deadline:
            time.sleep(0.005)
        return states[number] == _PASSED

    with mmap.mmap(-1, count) as states, contextlib.ExitStack() as stack:
        scout = None
        with contextlib.suppress(OSError):  # there is no room for another process
            scout = os.fork()
        if scout == 0:
            try:
                resource.setrlimit(resource.RLIMIT_CPU, (math.ceil(seconds),) * 2)
                os.chdir(tempfile.mkdtemp())  # an answer may write files
                for number in reversed(range(1, count)):
                    states[number], outcome = _BEGUN, _UNKNOWN
                    try:
                        outcome = _PASSED if passes(number) else _UNKNOWN
                    finally:
                        states[number] = outcome
            finally:
                os._exit(0)
        if scout:
            stack.callback(_end, scout)
        yield has_passed


def _end(scout: int) -> None:
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(scout)
        kill([*descendants(process), process])
        process.wait()
