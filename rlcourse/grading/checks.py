"""One file a lesson, each with `CHECKS`: a `Check` for every exercise."""

import importlib

from rlcourse.course.syllabus import Exercise
from rlcourse.grading.cases import Check


def check_of(exercise: Exercise) -> Check:
    return importlib.import_module(f"{__name__}.{exercise.lesson_name}").CHECKS[exercise.name]
