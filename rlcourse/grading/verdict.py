"""From what an answer did to what the learner is told."""

import functools
from typing import Any

import numpy as np

from rlcourse.course.source import bound_names, shipped
from rlcourse.course.syllabus import Exercise
from rlcourse.grading.advice import describe_difference, describe_error
from rlcourse.grading.cases import RESULT, Case, Mistake, Trial, observe
from rlcourse.grading.checks import check_of
from rlcourse.grading.isolation import memory_limit
from rlcourse.grading.result import Result, Status
from rlcourse.grading.runner import Job
from rlcourse.grading.values import Plain, agree, show

Seen = list[dict[str, Plain]]  # one dict a case
_NOTHING: Plain = {"kind": "other", "text": "nothing"}


def verdict(job: Job, reply: dict[str, Any]) -> Result:
    exercise, check = job.exercise, check_of(job.exercise)
    cases = _cases(exercise, job.seed)
    number, case = 0, None

    def result(status: Status, lines: list[str], mistake: str | None = None) -> Result:
        see = f'See "{exercise.section}" in lesson {exercise.lesson.number}: {exercise.link}'
        return Result(
            exercise, status, "\n".join([*lines, see]), mistake, number + 1 if case else None
        )

    if stopped := reply.get("stopped"):
        why = {
            "time": f"It ran past {check.seconds:g} seconds. Look for a loop that never ends.",
            "memory": f"It took over {memory_limit()} of memory. Look for a list that "
            "never stops growing, or shapes that broadcast.",
            "crash": "It took Python down with it, as os._exit or a crash in a library does.",
        }
        return result("timeout" if stopped == "time" else "error", [why[stopped]])
    if "borrowed" in reply:
        words = f"It calls the course's own {reply['borrowed']}. Write that part yourself."
        return result("failed", [words], "calls-the-package")

    seen, error = reply["seen"], reply.get("error", {})
    if error.get("unwritten"):
        return _unfinished(job, error["line"])
    expected, _ = _behaviour(exercise, job.seed)
    difference = _first_difference(expected, seen, check.tolerance)
    if not (difference or error):
        if len(seen) != len(cases):
            return Result(exercise, "error", "It interfered with the grader's report on it.")
        return Result(exercise, "passed")

    number, label = difference or (len(seen), "")
    case = cases[number] if number < len(reply["printed"]) else None
    shown = [f"  {case.shown.replace('{name}', exercise.name)}"] if case else []
    if case and (printed := reply["printed"][number].splitlines()[:10]):
        printed = ["It printed:", *(f"  {line[:200]}" for line in printed)]
    else:
        printed = []

    if difference and isinstance(case, Trial):
        advice = [m.message for m in check.mistakes if m.id == label][:1]
        evidence = seen[number][label]["text"]
        kind = None if label == "not-checked" else label
        return result("failed", [evidence, *advice, "Found by:", *shown, *printed], kind)

    mistake = _recognise(job, seen, error)
    named = [mistake.message] if mistake else []
    if difference:
        ours, theirs = expected[number][label], seen[number].get(label, _NOTHING)
        lines = named or [describe_difference(label, ours, theirs)]
        lines += ["The smallest case that shows it:", *shown, f"  {label}"]
        lines += [f"    expected: {show(ours)[:600]}", f"    yours:    {show(theirs)[:600]}"]
    else:
        lines = [
            *named,
            *describe_error(job.source, error),
            *(shown and ["In this case:", *shown]),
        ]
    status: Status = "failed" if difference or mistake else "error"
    return result(status, lines + printed, mistake.id if mistake else None)


@functools.cache
def _cases(exercise: Exercise, seed: int) -> list[Case | Trial]:
    return list(check_of(exercise).cases(np.random.default_rng(seed)))


@functools.cache
def _behaviour(exercise: Exercise, seed: int, mistake: Mistake | None = None) -> tuple[Seen, str]:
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


def _first_difference(expected: Seen, seen: Seen, tolerance: float) -> tuple[int, str] | None:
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
        return not _first_difference(a, b, check.tolerance)

    raised = error["text"] if error else ""
    behaviours = {m: _behaviour(job.exercise, job.seed, m) for m in check.mistakes}
    wrong = {m: b for m, (b, text) in behaviours.items() if (len(b), text) == (len(seen), raised)}
    matches = [m for m, behaviour in wrong.items() if alike(behaviour, seen)]
    if not alike(results(_behaviour(job.exercise, job.seed)[0]), results(seen)):
        matches += [m for m, behaviour in wrong.items() if alike(results(behaviour), results(seen))]
    return matches[0] if matches else None


def _unfinished(job: Job, line: int | None) -> Result:
    body = job.source.tree.body
    holder = next((s for s in body if line and s.lineno <= line <= (s.end_lineno or 0)), None)
    names = bound_names(holder) if holder else set()
    if not names or job.exercise.name in names:
        where = f"Line {line}" if line else "It"
        return Result(job.exercise, "not_started", f"{where} still raises NotImplementedError.")
    return Result(job.exercise, "error", f"It needs {min(names)}, which is not written yet.")
