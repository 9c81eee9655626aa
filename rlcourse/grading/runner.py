"""Running answers in a child process, within the limits of `isolation.py`."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rlcourse.course.source import Source
from rlcourse.course.syllabus import Exercise, find_exercise
from rlcourse.grading.isolation import Child
from rlcourse.grading.trail import read_trail

_MODULE = "rlcourse.grading.child"
_TARGET = f"{_MODULE}:run_job"
_ASKING_SECONDS = 10


@dataclass(frozen=True)
class Job:
    source: Source
    exercise: Exercise
    seed: int = 0


def run_jobs(jobs: list[Job], spare_core: bool, lean: bool) -> Iterator[dict[str, Any]]:
    """A reply for each job: the child's, or {"stopped": why}, as in `call_isolated`, and its trail.

    The jobs share one child, so give each learner a call of their own. A job that is stopped takes
    the child with it, and the remaining jobs get a new one. With `spare_core`, a job with long
    trials may use two cores. With `lean`, this process does not import torch.
    """
    if not jobs:
        return
    checks = sorted({f"rlcourse.lessons.{job.exercise.lesson_name}.checks" for job in jobs})
    with Child([_MODULE, *checks]) as child:
        names = [job.exercise.name for job in jobs]
        # Asked before any answer has run. If done here, torch loads while the child loads it too.
        told = child.call(f"{__name__}:limits", {"names": names}, _ASKING_SECONDS) if lean else {}
        known = told.get("limits") or limits(names)["limits"]
        for job, (seconds, apart) in zip(jobs, known, strict=True):
            source = {"text": job.source.text, "filename": job.source.filename}
            arguments = source | {"name": job.exercise.name, "seed": job.seed}
            scout = spare_core and apart
            salvage = functools.partial(read_trail, filename=job.source.filename)
            reply = child.call(_TARGET, arguments | {"scout": scout}, seconds, salvage)
            if scout and reply.get("stopped") == "memory":  # one trial at a time may fit
                reply = child.call(_TARGET, arguments, seconds, salvage)
            yield reply


def limits(names: list[str]) -> dict[str, Any]:
    """For each exercise, its seconds and whether its trials stand apart. This imports torch."""
    from rlcourse.grading.checks import check_of

    checks = [check_of(find_exercise(name)) for name in names]
    return {"limits": [(check.seconds, check.apart) for check in checks]}
