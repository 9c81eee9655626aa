"""One of the grader's cases, for the learner to look at and to run in their own process."""

import bdb
import contextlib
import pdb
import sys
from collections.abc import Callable
from typing import Any

from rlcourse._system.errors import UsageError
from rlcourse.course.syllabus import Exercise
from rlcourse.grading.calls import Call, Inputs, calls_of, inputs_of
from rlcourse.grading.cases import Case, Trial, fixed_state, observe
from rlcourse.grading.checks import check_of
from rlcourse.grading.frames import learners_traceback
from rlcourse.grading.printing import Printed, Refused, captured
from rlcourse.grading.stepping import in_no_debugger, in_own_code_only, with_breakpoints
from rlcourse.grading.values import Plain, show
from rlcourse.grading.verdict import behaviour, first_difference, side_by_side


class GraderCase:
    """Case `number`, from 1, of an exercise. `load` gives the learner's code as it is by then."""

    def __init__(self, exercise: Exercise, number: int, load: Callable[[], Any]) -> None:
        self.exercise, self.number = exercise, number
        self._check, self._load = check_of(exercise), load
        self._count = len(self._check.listed())
        if not hasattr(number, "__index__") or not 1 <= number <= self._count:
            raise UsageError(f"{exercise.name} has cases 1 to {self._count}, and no {number!r}.")

    @property
    def inputs(self) -> Inputs:
        """The first call's arguments by parameter name, made afresh each time.

        For a class, they are the constructor's.
        """
        __debuggerskip__ = True  # so that `%debug f(**case.inputs)` steps straight into f
        return inputs_of(self.exercise, self.number - 1)

    @property
    def calls(self) -> list[Call]:
        """Every call that the case makes, of methods too. Each has its `name` and `inputs`."""
        return calls_of(self.exercise, self.number - 1)

    def run(self) -> None:
        """Run the case on your code, here and with no limits, and print how it went.

        An error is raised with your frames alone, so `%debug` then opens where it came from.
        """
        # Under `%debug case.run()`, IPython steps over all that runs while this is true.
        __debuggerskip__ = True
        try:
            with in_own_code_only(getattr(sys.gettrace(), "__self__", None)), with_breakpoints():
                __debuggerskip__ = False
                self._run()
                __debuggerskip__ = True
        except BaseException as error:
            error.__traceback__ = learners_traceback(error.__traceback__)
            raise

    def debug(self) -> None:
        """As `run`, in a debugger that stops where your code begins, and in no other code."""
        print("n runs a line, s steps into a call, p NAME shows a value, c goes on, and q quits.")
        debugger = pdb.Pdb()
        try:
            with in_own_code_only(debugger):
                debugger.runcall(self.run)
        except BaseException as error:
            error.__traceback__ = learners_traceback(error.__traceback__)
            raise

    def __repr__(self) -> str:
        case = self._check.listed()[self.number - 1]
        lines = [f"Case {self.number} of {self._count} for {self.exercise.name}. {case.shown}"]
        if isinstance(case, Trial):
            lines.append("Expected: the grader finds nothing wrong in what your code does.")
        else:
            lines += [
                "Expected:",
                *(f"  {x}: {show(y)[:600]}" for x, y in self._expected().items()),
            ]
        return "\n".join([*lines, "It has .inputs, .calls, .run() and .debug()."])

    def _expected(self) -> dict[str, Plain]:
        return behaviour(self.exercise, 0)[0][self.number - 1]

    def _run(self) -> None:
        *earlier, case = self._check.listed()[: self.number]
        title, caught = f"Case {self.number} of {self.exercise.name}", list[BaseException]()
        self._expected()  # now, so that the learner's module is the last to be loaded
        answer = self._answer()
        faults = self._faults(case, answer if isinstance(case, Trial) else _noting(answer, caught))
        if caught and isinstance(caught[-1], bdb.BdbQuit):
            raise caught[-1]
        if faults:
            print(f"{title} fails.", *faults, sep="\n")
            if caught:
                print("On the way, your code raised this error, which the case caught:")
                raise caught[-1]
            return
        # The grader loads an answer once for all its cases, unless they stand apart.
        if earlier and not self._check.apart and (faults := self._faults_after(earlier, case)):
            words = "passes alone, and fails after the cases before it. Your code keeps something "
            words += "from one use to the next, as a default argument or a global can."
            print(f"{title} {words}", *faults, sep="\n")
        else:
            print(f"{title} passes.")

    def _answer(self) -> Any:
        with fixed_state(), in_no_debugger():
            return self._load()

    def _faults(self, case: Case | Trial, answer: Any) -> list[str]:
        """What is wrong, in the words of the grader's message."""
        ours, theirs = self._expected(), observe(case, answer)
        if not (difference := first_difference([ours], [theirs], self._check.tolerance)):
            return []
        _, label = difference
        return (
            [theirs[label]["text"]]
            if isinstance(case, Trial)
            else side_by_side(label, ours, theirs)
        )

    def _faults_after(self, earlier: list[Case | Trial], case: Case | Trial) -> list[str]:
        with contextlib.suppress(Refused), captured(Printed()), in_no_debugger():
            answer = self._answer()
            try:
                for other in earlier:
                    observe(other, answer)
            except Exception:
                return []  # that is another case's failure, and the grader never gets this far
            try:
                return self._faults(case, answer)
            except Exception as error:
                error.add_note("The case passes alone. This comes after the cases before it.")
                raise
        return []


def _noting(answer: Any, caught: list[BaseException]) -> Any:
    """The answer, noting its errors. Some cases catch them, and report only that there was one."""

    def noting(*args: Any, **kwargs: Any) -> Any:
        try:
            return answer(*args, **kwargs)
        except Exception as error:
            caught.append(error)
            raise

    return noting
