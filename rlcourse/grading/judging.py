"""Where the verdicts are reached: in this process, or in a child that has run no answer."""

import contextlib
import functools
from typing import Any

from rlcourse.course.source import Source
from rlcourse.course.syllabus import find_exercise
from rlcourse.grading.compiler import put_off_compiler
from rlcourse.grading.isolation import Child
from rlcourse.grading.result import Result
from rlcourse.grading.runner import Job

SECONDS = 120  # for a child's verdicts on the whole course; past that, this process takes over


def judge(job: Job, reply: dict[str, Any]) -> Result:
    """The verdict. The reply comes from the answer's own process, so it may hold anything."""
    from rlcourse.grading.verdict import verdict

    try:
        return verdict(job, reply)
    except Exception:
        return verdict(job, {"seen": []})  # if this raises too, the fault is the check's


def judge_in_child(jobs: list[Job], replies: list[dict[str, Any]]) -> list[Result]:
    """As `judge` for each job. A fork server has torch already, so the caller need not load it."""
    cases = [
        [job.source.text, job.source.filename, job.exercise.name, job.seed, reply]
        for job, reply in zip(jobs, replies, strict=True)
    ]
    said: dict[str, Any] = {}
    with Child() as child, contextlib.suppress(RecursionError):  # a reply too deep to pass on
        said = child.call(f"{__name__}:verdicts", {"cases": cases}, SECONDS)
    if "verdicts" not in said:
        return list(map(judge, jobs, replies))  # here, a fault shows its traceback
    return [Result(job.exercise, *rest) for job, rest in zip(jobs, said["verdicts"], strict=True)]


def verdicts(cases: list[list[Any]]) -> dict[str, Any]:
    """The far side of `judge_in_child`."""
    put_off_compiler()
    parsed = functools.cache(Source)
    results = [
        judge(Job(parsed(text, filename), find_exercise(name), seed), reply)
        for text, filename, name, seed, reply in cases
    ]
    return {"verdicts": [[r.status, r.message, r.mistake, r.case, r.doubt] for r in results]}
