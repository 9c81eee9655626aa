"""Runs a learner's code, in the child. It reports what it saw, and is told no answers."""

import builtins
import contextlib
import dis
import functools
import inspect
import io
import random
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

import numpy as np

from rlcourse.course.source import Source
from rlcourse.course.syllabus import MATERIAL, PACKAGE, find_exercise
from rlcourse.grading.cases import Trial, observe
from rlcourse.grading.checks import check_of
from rlcourse.grading.compiler import put_off_compiler
from rlcourse.grading.scout import scouting

MAX_PRINTED = 1_000_000
SCOUT_SHARE = 0.1  # of an answer's CPU time; a scout may spend it on trials that are never reached
_CORE = "normalizer q_networks replay returns rollouts schedule soft targets teams"
ANSWERS = ("algos", "parallel", *(f"core/{name}.py" for name in _CORE.split()))
_parsed = functools.lru_cache(maxsize=1)(Source)  # a file's exercises come one after another


class Refused(BaseException):
    """Stops an answer for a reason of the grader's. `except Exception` does not catch it."""


class Printed(io.StringIO):
    def write(self, text: str) -> int:
        if self.tell() + len(text) > MAX_PRINTED:
            raise Refused(f"It printed over {MAX_PRINTED:,} characters. Is a print in a loop?")
        return super().write(text)


def run_job(text: str, filename: str, name: str, seed: int, scout: bool = False) -> dict[str, Any]:
    """The observations of each case, up to the first that raises or fails its trial.

    With `scout`, which is for trials that stand apart, a second core takes some of them.
    """
    put_off_compiler()
    check = check_of(find_exercise(name))
    cases = list(check.cases(np.random.default_rng(seed)))
    sys.path.append(str(Path(filename).parent))  # for the learner's other files
    reply: dict[str, Any] = {"seen": [], "printed": []}

    def load() -> Any:
        random.seed(seed)
        np.random.seed(seed)
        with _captured(Printed()):
            return source.load(name)

    def run(number: int) -> dict[str, Any]:
        case, printed = cases[number], Printed()
        fresh = load() if check.apart and number else answer
        watch = _watched(filename, check.forbidden, reply)
        if isinstance(case, Trial) and number:  # watching slows it, and one run tells
            watch = contextlib.nullcontext()  # type: ignore[assignment]
        try:
            with _captured(printed), watch:
                return observe(case, fresh)
        finally:
            reply["printed"].append(printed.getvalue()[:2000])

    try:
        source = _parsed(text, filename)
        answer = load()
        seconds = check.seconds * SCOUT_SHARE if scout else 0
        with scouting(len(cases), lambda number: not run(number), seconds) as has_passed:
            for number, case in enumerate(cases):
                if has_passed(number):
                    reply["seen"].append({})
                    reply["printed"].append("")
                    continue
                reply["seen"].append(run(number))
                if isinstance(case, Trial) and reply["seen"][-1]:
                    break
    except BaseException as error:
        reply["error"] = _describe(error, filename)
    return reply


def _describe(error: BaseException, filename: str) -> dict[str, Any]:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == filename]
    if isinstance(error, SystemExit):
        error = Refused("It ends the program, with sys.exit or exit. Return the result instead.")
    # torch raises NotImplementedError too, for an operation that a type does not have.
    by_the_answer = frames[-1].filename == filename and _is_raise(error)
    return {
        "type": type(error).__name__,
        "unwritten": isinstance(error, NotImplementedError) and by_the_answer,
        "text": str(error)[:600],
        "line": lines[-1] if lines else None,
    }


def _is_raise(error: BaseException) -> bool:
    """Whether a `raise` statement threw it, and not compiled code, which leaves no frame."""
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    return bool(
        trace and dis.opname[trace.tb_frame.f_code.co_code[trace.tb_lasti]].startswith("RAISE")
    )


@contextlib.contextmanager
def _captured(printed: Printed) -> Iterator[None]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise Refused("It waits for the keyboard. Take out the input() or breakpoint().")

    builtins.input = sys.breakpointhook = refuse
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        yield


@contextlib.contextmanager
def _watched(filename: str, forbidden: tuple[str, ...], reply: dict[str, Any]) -> Iterator[None]:
    """Note any call of a function that already holds the answer, however it was reached."""
    places = (*(str(PACKAGE / p) for p in ANSWERS + forbidden), str(MATERIAL / "solutions"))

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
