"""The calls that a case makes, found by handing it something that takes notes.

No code of the learner's runs, so an answer that raises or never returns has its calls too. Where a
case goes on after a call, the solution answers that call, and nothing that it returns is kept.
"""

import contextlib
import functools
import inspect
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rlcourse.course.source import shipped
from rlcourse.course.syllabus import Exercise
from rlcourse.grading.cases import listing, observe
from rlcourse.grading.checks import check_of

Inputs = dict[str, Any]
Note = Callable[[str, Inputs], None]


class _Reached(BaseException):
    """Ends a case at the call that is wanted. A case's `except Exception` does not catch it."""


@dataclass(frozen=True, repr=False)
class Call:
    """One call of the function, of the class, or of a method. `name` says which."""

    name: str
    _shown: str
    _make: Callable[[], Inputs]

    @property
    def inputs(self) -> Inputs:
        """Its arguments by parameter name, made afresh each time."""
        return self._make()

    def __repr__(self) -> str:
        return self._shown


def calls_of(exercise: Exercise, index: int) -> list[Call]:
    """All that the case at this index makes of a right answer, in order."""
    calls: list[Call] = []

    def note(name: str, inputs: Inputs) -> None:
        make = functools.partial(inputs_of, exercise, index, len(calls))
        calls.append(Call(name, listing(name, **inputs), make))

    _follow(exercise, index, note)
    return calls


def inputs_of(exercise: Exercise, index: int, call: int = 0) -> Inputs:
    """A call's arguments. Not all can be copied, so the case starts anew and stops at that call."""
    found: Inputs = {}
    count = itertools.count()

    def note(name: str, inputs: Inputs) -> None:
        if next(count) == call:
            found.update(inputs)
            raise _Reached

    with contextlib.suppress(_Reached):
        _follow(exercise, index, note)
    return found


def _follow(exercise: Exercise, index: int, note: Note) -> None:
    depth = 0

    def noted(name: str, function: Callable[..., Any], skip: int) -> Callable[..., Any]:
        parameters = list(inspect.signature(function).parameters)

        def stand_in(*args: Any, **kwargs: Any) -> Any:
            nonlocal depth
            if not depth:  # a method's calls of other methods are not the case's
                note(name, dict(zip(parameters[skip:], args[skip:], strict=False)) | kwargs)
            depth += 1
            try:
                return function(*args, **kwargs)
            finally:
                depth -= 1

        return stand_in

    solution = shipped(exercise.lesson.solution).load(exercise.name)
    if inspect.isclass(solution):
        methods = {
            name: noted(exercise.name if name == "__init__" else name, method, skip=1)
            for name, method in inspect.getmembers(solution, inspect.isfunction)
            if name in ("__init__", "__len__") or not name.startswith("_")
        }
        answer: Any = type(exercise.name, (solution,), methods)
    else:
        answer = noted(exercise.name, solution, skip=0)
    observe(check_of(exercise).listed()[index], answer)
