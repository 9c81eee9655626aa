"""Runs a learner's code, in the child. It reports what it saw, and is told no answers."""

import contextlib
import dis
import functools
import sys
import tempfile
from pathlib import Path
from types import TracebackType
from typing import Any

from rlcourse.course.source import Source
from rlcourse.course.syllabus import find_exercise
from rlcourse.grading.cases import Trial, fixed_state, observe
from rlcourse.grading.checks import check_of
from rlcourse.grading.doubts import about_error
from rlcourse.grading.frames import entries, frame_at, learners_frames
from rlcourse.grading.own_answers import watched
from rlcourse.grading.printing import Printed, Refused, captured, excerpt
from rlcourse.grading.trail import Trail, leaving_trail

_parsed = functools.lru_cache(maxsize=1)(Source)  # a file's exercises come one after another


def run_job(text: str, filename: str, name: str, seed: int) -> dict[str, Any]:
    """The observations of each case, up to the first that raises or fails its trial."""
    sys.path.append(str(Path(filename).parent))  # for the learner's other files
    with leaving_trail(Path(tempfile.gettempdir())) as trail:  # that is the child's scratch folder
        return _run(text, filename, name, seed, trail)


def _run(text: str, filename: str, name: str, seed: int, trail: Trail) -> dict[str, Any]:
    check = check_of(find_exercise(name))
    cases = check.listed(seed)
    reply: dict[str, Any] = {"seen": [], "printed": []}

    def load() -> Any:
        with captured(Printed(trail.echo)), fixed_state():
            return source.load(name)

    def run(number: int) -> dict[str, Any]:
        trail.begin(number)
        case, printed = cases[number], Printed(trail.echo)
        fresh = load() if check.apart and number else answer
        watch = watched(filename, check.forbidden, reply)
        if isinstance(case, Trial) and number:  # watching slows it, and one run tells
            watch = contextlib.nullcontext()  # type: ignore[assignment]
        try:
            with captured(printed), watch:
                return observe(case, fresh)
        finally:
            reply["printed"].append(excerpt(printed.getvalue()))

    try:
        source = _parsed(text, filename)
        answer = load()
        for number, case in enumerate(cases):
            reply["seen"].append(run(number))
            if isinstance(case, Trial) and reply["seen"][-1]:
                break
    except BaseException as error:
        reply |= {"error": _describe(error, filename), "doubt": about_error(error, text)}
    return reply


def _describe(error: BaseException, filename: str) -> dict[str, Any]:
    trace = [*entries(error.__traceback__)]
    # A call for which a recursion left no room is in the traceback, though it never began.
    begun = [x for x in trace if _instruction(x) != "RESUME"]
    stack = [frame_at(x.tb_frame.f_code, x.tb_lasti, x.tb_lineno) for x in begun]
    if isinstance(error, SystemExit):
        error = Refused("It ends the program, with sys.exit or exit. Return the result instead.")
    # torch raises NotImplementedError too, for an operation that a type does not have.
    # That comes from compiled code, which leaves no frame, and not from a `raise` statement.
    by_the_answer = stack[-1].file == filename and _instruction(trace[-1]).startswith("RAISE")
    return {
        "type": type(error).__name__,
        "unwritten": isinstance(error, NotImplementedError) and by_the_answer,
        "text": str(error)[:600],
        "frames": learners_frames(stack, filename),
    }


def _instruction(entry: TracebackType) -> str:
    return dis.opname[entry.tb_frame.f_code.co_code[entry.tb_lasti]]
