"""From what an answer did to what the learner is told."""

import dataclasses
import functools
from typing import Any

import numpy as np

from rlcourse.course.source import bound_names, shipped
from rlcourse.course.syllabus import Exercise
from rlcourse.grading.advice import describe_difference, describe_error, describe_frames
from rlcourse.grading.cases import RESULT, Case, Mistake, Trial, observe
from rlcourse.grading.checks import check_of
from rlcourse.grading.doubts import about_reply
from rlcourse.grading.isolation import memory_limit
from rlcourse.grading.result import Result, Status
from rlcourse.grading.runner import Job
from rlcourse.grading.values import Plain, agree, show

Seen = list[dict[str, Plain]]  # one dict a case
_NOTHING: Plain = {"kind": "other", "text": "nothing"}
# What a message offers: its words, and the method of `replay.GraderCase` to call.
_RUN = "To run it yourself (`.inputs` gives its arguments, and `.debug()` steps through it):", "run"
_RUN_ENDLESS = "To run it yourself until you interrupt it (`.debug()` steps through it):", "run"
_STEP = "To step through it yourself, where the grader's limits do not hold:", "debug"


def verdict(job: Job, reply: dict[str, Any]) -> Result:
    result = _verdict(job, reply)
    is_cut_short = result.status in ("error", "timeout")  # a wrong value is wrong anywhere
    return dataclasses.replace(result, doubt=about_reply(reply)) if is_cut_short else result


def _verdict(job: Job, reply: dict[str, Any]) -> Result:
    exercise, check = job.exercise, check_of(job.exercise)
    if "stopped" in reply:
        return _stopped(job, reply)
    if "borrowed" in reply:
        words = f"It calls the course's own {reply['borrowed']}. Write that part yourself."
        return _result(job, "failed", [words], "calls-the-package")

    seen, error = reply["seen"], reply.get("error", {})
    if error.get("unwritten"):
        return _unfinished(job, error["frames"][-1][1], len(seen))
    cases, (expected, _) = _cases(exercise, job.seed), behaviour(exercise, job.seed)
    difference = first_difference(expected, seen, check.tolerance)
    if not (difference or error):
        if len(seen) != len(cases):
            return Result(exercise, "error", "It interfered with the grader's report on it.")
        return Result(exercise, "passed")

    number, label = difference or (len(seen), "")
    began = number < len(reply["printed"])  # if not, the error came while the code was loaded
    printed = _printed(job, reply["printed"][number]) if began else []

    if difference and isinstance(cases[number], Trial):
        advice = [m.message for m in check.mistakes if m.id == label][:1]
        lines = [seen[number][label]["text"], *advice, *_shown(job, number, "Found by"), *printed]
        return _result(job, "failed", lines, None if label == "not-checked" else label, number)

    mistake = _recognise(job, seen, error)
    lines = [mistake.message] if mistake else []
    if difference:
        ours, theirs = expected[number], seen[number]
        lines = lines or [describe_difference(label, ours[label], theirs.get(label, _NOTHING))]
        lines += _shown(job, number, "The smallest case that shows it is")
        lines += side_by_side(label, ours, theirs)
    else:
        lines += describe_error(job.source, error)
        lines += _shown(job, number, "That is in") if began else []
    status: Status = "failed" if difference or mistake else "error"
    # A flood, or an exit, would do to the learner's own process what the grader refused.
    offer = _STEP if not difference and error["type"] == "Refused" else _RUN
    return _result(job, status, lines + printed, mistake.id if mistake else None, number, offer)


def side_by_side(label: str, ours: dict[str, Plain], theirs: dict[str, Plain]) -> list[str]:
    expected, yours = (show(seen.get(label, _NOTHING))[:600] for seen in (ours, theirs))
    return [f"What differs: {label}", f"  expected: {expected}", f"  yours:    {yours}"]


def _stopped(job: Job, reply: dict[str, Any]) -> Result:
    stopped, number = reply["stopped"], reply.get("case")
    seconds = check_of(job.exercise).seconds
    why = {
        "time": f"It ran past {seconds:g} seconds. Look for a loop that never ends.",
        "clock": f"It stood still for {3 * seconds:g} seconds. Look for a sleep or a wait. If the "
        "computer had stalled, grade it again.",
        "memory": f"It took over {memory_limit()} of memory. Look for a list that never stops "
        "growing, or shapes that broadcast.",
        "crash": "It took Python down with it, as os._exit or a crash in a library does.",
    }
    lines = [why[stopped]]
    if frames := describe_frames(job.source, reply.get("frames", [])):
        lines += ["It was last seen here:", *frames]
    if number is not None:
        lines += _shown(job, number, "That is in")
    lines += _printed(job, reply.get("printed", []))
    if stopped in ("time", "clock"):
        return _result(job, "timeout", lines, None, number or 0, _RUN_ENDLESS)
    return _result(job, "error", lines, None, number or 0, _STEP)


def _result(
    job: Job,
    status: Status,
    lines: list[str],
    mistake: str | None = None,
    number: int | None = None,
    offer: tuple[str, str] = _RUN,
) -> Result:
    """`number` counts the cases from 0, and the learner counts them from 1."""
    exercise, case = job.exercise, None if number is None else number + 1
    if case and not job.seed:  # on a class's seed, that call would give other inputs
        words, method = offer
        lines = [*lines, words, f'  lesson.case("{exercise.name}", {case}).{method}()']
    see = f'See "{exercise.section}" in lesson {exercise.lesson.number}: {exercise.link}'
    return Result(exercise, status, "\n".join([*lines, see]), mistake, case)


def _shown(job: Job, number: int, opening: str) -> list[str]:
    return [f"{opening} case {number + 1}. {_cases(job.exercise, job.seed)[number].shown}"]


def _printed(job: Job, lines: list[str]) -> list[str]:
    return ["It printed:", *(f"  {job.source.as_written(x)}" for x in lines)] if lines else []


@functools.cache
def _cases(exercise: Exercise, seed: int) -> list[Case | Trial]:
    return check_of(exercise).listed(seed)


@functools.cache
def behaviour(exercise: Exercise, seed: int, mistake: Mistake | None = None) -> tuple[Seen, str]:
    """What the solution, or a wrong version, does on each case, and the error that ended it."""
    source = shipped(exercise.lesson.solution)
    answer = (mistake.applied_to(source, exercise.name) if mistake else source).load(exercise.name)
    seen: Seen = []
    for case in _cases(exercise, seed):
        try:
            with np.errstate(all="ignore"):
                seen.append(observe(case, answer) if isinstance(case, Case) else {})
        except Exception as error:
            if mistake is None:
                raise
            return seen, str(error)[:600]
    return seen, ""


def first_difference(expected: Seen, seen: Seen, tolerance: float) -> tuple[int, str] | None:
    """A case's number and a label. A wrong result comes before the wrong gradient it causes."""
    differences = [
        (number, label)
        for number, (ours, theirs) in enumerate(zip(expected, seen, strict=False))
        for label in ours | theirs
        if not agree(ours.get(label, _NOTHING), theirs.get(label, _NOTHING), tolerance)
    ]
    return min(differences, key=lambda found: found[1] != RESULT, default=None)


def _recognise(job: Job, seen: Seen, error: dict[str, Any]) -> Mistake | None:
    """The wrong version that behaves just like the answer, else one with the same wrong results.

    The second kind of match names one mistake in an answer that also has, say, a stray gradient.
    """
    check = check_of(job.exercise)

    def results(cases: Seen) -> Seen:
        return [{RESULT: case[RESULT]} if RESULT in case else {} for case in cases]

    def alike(a: Seen, b: Seen) -> bool:
        return not first_difference(a, b, check.tolerance)

    raised = error["text"] if error else ""
    behaviours = {m: behaviour(job.exercise, job.seed, m) for m in check.mistakes}
    wrong = {m: b for m, (b, text) in behaviours.items() if (len(b), text) == (len(seen), raised)}
    matches = [m for m, theirs in wrong.items() if alike(theirs, seen)]
    if not alike(results(behaviour(job.exercise, job.seed)[0]), results(seen)):
        matches += [m for m, theirs in wrong.items() if alike(results(theirs), results(seen))]
    return matches[0] if matches else None


def _unfinished(job: Job, line: int, number: int) -> Result:
    source, exercise = job.source, job.exercise
    holder = next((s for s in source.tree.body if s.lineno <= line <= (s.end_lineno or 0)), None)
    names = bound_names(holder) if holder else set()
    if not names or exercise.name in names:
        words = f"{source.where(line)} still raises NotImplementedError."
        return Result(exercise, "not_started", words, case=number + 1)
    words = f"It needs {source.as_written(min(names))}, which is not written yet."
    return Result(exercise, "error", words, case=number + 1)
