"""Finding an exercise's `Check`, among the `CHECKS` of its lesson's `checks.py`."""

import importlib

from rlcourse.course.syllabus import Exercise
from rlcourse.grading.cases import Check


def check_of(exercise: Exercise) -> Check:
    checks = importlib.import_module(f"rlcourse.lessons.{exercise.lesson_name}.checks")
    return checks.CHECKS[exercise.name]
