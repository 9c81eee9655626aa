"""One of the grader's cases, for the learner to look at and to run in their own process."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rlcourse.core.errors import UsageError
from rlcourse.course.syllabus import Exercise
from rlcourse.grading.cases import observe
from rlcourse.grading.checks import check_of


class GraderCase:
    """Case `number`, from 1, of an exercise. `load` gives the learner's code as it is now."""

    def __init__(self, exercise: Exercise, number: int, load: Callable[[], Any]) -> None:
        cases = list(check_of(exercise).cases(np.random.default_rng(0)))
        if number not in range(1, len(cases) + 1):
            raise UsageError(f"{exercise.name} has cases 1 to {len(cases)}, and no {number!r}.")
        self.exercise, self.number = exercise, number
        self._case, self._load = cases[number - 1], load

    def run(self) -> Any:
        return observe(self._case, self._load())
