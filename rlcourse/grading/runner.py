"""Running answers in a child process, within the limits of `isolation.py`."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rlcourse.course.source import Source
from rlcourse.course.syllabus import Exercise
from rlcourse.grading.isolation import Worker
from rlcourse.grading.trail import read_trail

_MODULE = "rlcourse.grading.child"
_TARGET = f"{_MODULE}:run_job"


@dataclass(frozen=True)
class Job:
    source: Source
    exercise: Exercise
    seed: int = 0


def run_jobs(jobs: list[Job]) -> Iterator[dict[str, Any]]:
    """A reply for each job: the child's, or {"stopped": why}, as in `call_isolated`, and its trail.

    The jobs share one child, so give each learner a call of their own. A job that is stopped takes
    the child with it, and the remaining jobs get a new one.
    """
    if not jobs:
        return
    checks = sorted({f"rlcourse.lessons.{job.exercise.lesson_name}.checks" for job in jobs})
    with Worker([_MODULE, *checks]) as worker:
        from rlcourse.grading.checks import check_of  # torch loads while the child loads it too

        for job in jobs:
            source = {"text": job.source.text, "filename": job.source.filename}
            arguments = source | {"name": job.exercise.name, "seed": job.seed}
            salvage = functools.partial(read_trail, filename=job.source.filename)
            yield worker.call(_TARGET, arguments, check_of(job.exercise).seconds, salvage)
