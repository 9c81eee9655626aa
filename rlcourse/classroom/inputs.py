"""Marking on inputs from the secret, without letting an unlucky seed fail a whole class.

Some checks train, and a right answer can fail them by chance. So a failure stands only on a seed
that the course's own answer passes. One that may be this computer's fault gets a second try.
"""

import dataclasses
import functools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from rlcourse import clinic
from rlcourse.classroom.records import Mark
from rlcourse.classroom.secret import Key
from rlcourse.course.source import shipped
from rlcourse.course.syllabus import Exercise
from rlcourse.grading.grade import grade_jobs
from rlcourse.grading.result import Result
from rlcourse.grading.runner import Job

MAX_SEEDS = 8
T = TypeVar("T")

_repair_passes: dict[tuple[str, int], bool] = {}  # by script and seed


def grade_fairly(jobs: list[Job], key: Key) -> list[Result]:
    """The jobs' own seeds are not used."""

    def on(job: Job, seed: int) -> Job:
        return dataclasses.replace(job, seed=seed)

    def settled(job: Job, first: Result) -> Result:
        return _settled(
            first,
            [key.inputs(job.exercise.name, n) for n in range(MAX_SEEDS)],
            lambda seed: grade_jobs([on(job, seed)])[0],
            lambda result: result.doubt,
            lambda result, seed: result.status != "failed" or _solution_passes(job.exercise, seed),
        )

    return list(map(settled, jobs, grade_jobs([on(j, key.inputs(j.exercise.name)) for j in jobs])))


def mark_fairly(case: clinic.Case, folder: Path, key: Key) -> clinic.Marking:
    def stands(marking: clinic.Marking, seed: int) -> bool:
        if marking.repaired or marking.script_doubt:
            return True
        if (case.name, seed) not in _repair_passes:
            with tempfile.TemporaryDirectory(prefix="rlcourse-") as scratch:
                Path(scratch, "train.py").write_text(case.repaired, "utf-8")
                right = clinic.mark(case, Path(scratch), inputs=seed)
            _repair_passes[case.name, seed] = right.repaired
        return _repair_passes[case.name, seed]

    def mark(seed: int) -> clinic.Marking:
        return clinic.mark(case, folder, inputs=seed)

    seeds = [key.inputs("case", n) for n in range(MAX_SEEDS)]
    return _settled(mark(seeds[0]), seeds, mark, lambda marking: marking.script_doubt, stands)


def in_doubt(mark: Mark, doubt: str) -> Mark:
    """With a doubt, it keeps the share that is certain, and its message opens with the doubt."""
    if not doubt:
        return mark
    message = mark.message if mark.message == doubt else f"{doubt}\n{mark.message}"
    return dataclasses.replace(mark, status="unmarked", message=message, mistake=None)


def _settled(
    first: T,
    seeds: list[int],
    mark: Callable[[int], T],
    doubt: Callable[[T], str],
    stands: Callable[[T, int], bool],
) -> T:
    for number, seed in enumerate(seeds):
        if doubt(outcome := mark(seed) if number else first):
            outcome = mark(seed)
        if stands(outcome, seed):
            return outcome
    raise RuntimeError(f"the course's own answer failed on {len(seeds)} seeds")


@functools.cache
def _solution_passes(exercise: Exercise, seed: int) -> bool:
    (result,) = grade_jobs([Job(shipped(exercise.lesson.solution), exercise, seed)])
    return result.status == "passed"
