"""Keeping a debugger in the learner's code, while a case runs in their own process."""

import bdb
import contextlib
import pdb
import sys
from collections.abc import Iterator
from types import FrameType

from rlcourse.grading.frames import is_learners


@contextlib.contextmanager
def in_own_code_only(debugger: object) -> Iterator[None]:
    """If this is a debugger, it steps over the grader and the libraries meanwhile."""
    if not isinstance(debugger, bdb.Bdb) or "stop_here" in vars(debugger):
        yield
        return
    would_stop = debugger.stop_here

    def stop_here(frame: FrameType) -> bool:
        return is_learners(frame.f_code.co_filename) and would_stop(frame)

    vars(debugger)["stop_here"] = stop_here
    try:
        yield
    finally:
        del vars(debugger)["stop_here"]


@contextlib.contextmanager
def in_no_debugger() -> Iterator[None]:
    tracing = sys.gettrace()
    sys.settrace(None)
    try:
        yield
    finally:
        sys.settrace(tracing)


@contextlib.contextmanager
def with_breakpoints() -> Iterator[None]:
    """A kernel hands `breakpoint()` to debugpy, which ignores it unless its window is open."""
    with contextlib.ExitStack() as cleanup:

        def stop() -> None:
            debugger = pdb.Pdb()
            cleanup.enter_context(in_own_code_only(debugger))
            cleanup.callback(debugger.set_continue)
            debugger.set_trace(sys._getframe(1))

        debugpy = sys.modules.get("debugpy")
        if debugpy and not debugpy.is_client_connected():
            cleanup.callback(setattr, sys, "breakpointhook", sys.breakpointhook)
            sys.breakpointhook = stop
        yield
