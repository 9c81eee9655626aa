"""Running answers in a child process, within the limits of `isolation.py`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rlcourse.course.source import Source
from rlcourse.course.syllabus import Exercise
from rlcourse.grading.isolation import Child

_MODULE = "rlcourse.grading.child"
_TARGET = f"{_MODULE}:run_job"


@dataclass(frozen=True)
class Job:
    source: Source
    exercise: Exercise
    seed: int = 0


def run_jobs(jobs: list[Job], spare_core: bool = False) -> Iterator[dict[str, Any]]:
    """A reply for each job: the child's, or {"stopped": "time" | "memory" | "crash"}.

    The jobs share one child, so give each learner a call of their own. A job that is stopped takes
    the child with it, and the remaining jobs get a new one. With `spare_core`, a job with long
    trials may use two cores.
    """
    if not jobs:
        return
    checks = sorted({f"rlcourse.grading.checks.{job.exercise.lesson_name}" for job in jobs})
    with Child([_MODULE, *checks]) as child:
        from rlcourse.grading.checks import check_of

        for job in jobs:
            check = check_of(job.exercise)  # imports torch, while the child does the same
            source = {"text": job.source.text, "filename": job.source.filename}
            arguments = source | {"name": job.exercise.name, "seed": job.seed}
            scout = spare_core and check.apart
            reply = child.call(_TARGET, arguments | {"scout": scout}, check.seconds)
            if scout and reply.get("stopped") == "memory":  # one trial at a time may fit
                reply = child.call(_TARGET, arguments, check.seconds)
            yield reply
