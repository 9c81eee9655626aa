"""Noticing an answer that calls the course's own version of its exercise."""

import contextlib
import inspect
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from rlcourse.course.syllabus import MATERIAL, PACKAGE

# Files and folders of the package that no answer may call. A `Check` can forbid more.
# tests/grading/test_own_answers.py fails if one is gone, or if an answer has moved out of them.
ANSWERS = (
    "algos",
    "core/normalizer.py",
    "core/q_networks.py",
    "core/replay.py",
    "core/returns.py",
    "core/rollouts.py",
    "core/soft.py",
    "core/targets.py",
    "parallel",
    "teams/agents.py",
)


def guarded(forbidden: tuple[str, ...]) -> tuple[str, ...]:
    """How the path of a guarded file begins."""
    return (*(str(PACKAGE / path) for path in ANSWERS + forbidden), str(MATERIAL / "solutions"))


@contextlib.contextmanager
def watched(filename: str, forbidden: tuple[str, ...], reply: dict[str, Any]) -> Iterator[None]:
    """Note any call of a function that already holds the answer, however it was reached."""
    places = guarded(forbidden)

    def on_call(frame: FrameType, event: str, arg: Any) -> None:
        code = frame.f_code
        if code.co_filename.startswith(places) and code.co_filename != filename:
            is_function = code.co_flags & inspect.CO_OPTIMIZED and code.co_name.isidentifier()
            if is_function and code.co_name != "same_shape":
                reply.setdefault("borrowed", code.co_qualname)

    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(None)
