"""A lesson's exercises, from its notebook. The exercise file is the one home of an answer."""

import ast
import linecache
import sys
from typing import Any

import torch

from rlcourse.core.errors import UsageError, unknown
from rlcourse.course import answers, predictions
from rlcourse.course.source import Source, describe_syntax_error, shipped
from rlcourse.course.syllabus import Exercise, find_lesson
from rlcourse.course.workspace import Workspace
from rlcourse.grading.grade import grade
from rlcourse.grading.result import Result
from rlcourse.notebook.display import Grades, Markdown


class Lesson:
    """Opens a lesson by name or number, and gives the notebook the `%%exercise` magic.

    It also puts torch on one thread. Tensors this small gain nothing from more, and where
    another program holds a core, threads that wait for each other make a lesson far slower.
    """

    def __init__(self, name: str) -> None:
        torch.set_num_threads(1)
        self._lesson = find_lesson(str(name))
        self._shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        if self._shell:
            self._shell.register_magic_function(self._run_cell, "cell", "exercise")

    def check(self, *names: str) -> Grades:
        """Grade these exercises, or all of the lesson's, as the file holds them now."""
        return Grades(self._grade([*map(self._exercise, names)] or [*self._lesson.exercises]))

    def use(self, name: str) -> Any:
        """Your function or class if it passes, else the reference. It says which."""
        exercise = self._exercise(name)
        (result,) = self._grade([exercise], reuse=True)
        if result.status == "passed":
            print(f"Using your {name}.")
            path = Workspace.require().exercise_file(self._lesson)
            # As in the grader, an answer may import the learner's other files.
            if str(path.parent) not in sys.path:
                sys.path.append(str(path.parent))
            return Source.read(path).load(name)
        state = "is not written yet" if result.status == "not_started" else "does not pass yet"
        print(f"{name} {state}, so the reference stands in.")
        return shipped(self._lesson.solution).load(name)

    def hint(self, name: str, count: int | None = None) -> Markdown:
        """One more hint than last time, or the first `count`."""
        workspace = Workspace.default()
        return Markdown(answers.hints(self._exercise(name), workspace, count))

    def solution(self, name: str) -> Markdown:
        """The worked answer. Your own file stays as it is."""
        return Markdown(f"```python\n{answers.solution(self._exercise(name))}\n```")

    def predict(self, name: str, letter: str = "") -> Markdown:
        """Commit to a prediction, and be told why it is right or wrong. The first one stands."""
        return Markdown(predictions.commit(self._lesson, name, letter, Workspace.default()))

    def _run_cell(self, line: str, text: str) -> Grades | None:
        """%%exercise NAME: save the cell's answer to the exercise file, and grade the file's."""
        try:
            exercise = self._exercise(line.strip())
            filename = f"<exercise {exercise.name}>"
            cell = Source("\n" + text, filename)  # so that line numbers count the magic's line
            if not cell.definition(exercise.name):
                raise UsageError(f"This cell must define {exercise.name}. Nothing was saved.")
            if not answers.is_untouched(cell, exercise):
                print(answers.save_cell(cell, exercise, Workspace.default()))
        except SyntaxError as error:
            print(describe_syntax_error(error, "This cell"), "Nothing was saved.", sep="\n")
            return None
        except UsageError as error:
            print(error)
            return None
        grades = self.check(exercise.name)
        if grades.results[0].status not in ("not_started", "timeout"):
            self._define(exercise, cell)
        return grades

    def _define(self, exercise: Exercise, cell: Source) -> None:
        """Let the learner try the saved answer by name, and run the cell's own test calls."""
        assert self._shell is not None
        namespace, needed = self._shell.user_ns, cell.needed(exercise.name)
        rest = ast.Module([s for s in cell.tree.body if s not in needed], type_ignores=[])
        linecache.cache[cell.filename] = (0, None, cell.text.splitlines(True), cell.filename)
        try:
            path = Workspace.require().exercise_file(self._lesson)
            namespace[exercise.name] = Source.read(path).load(exercise.name)
        except Exception:
            return  # the grade shows the same error, with its line
        try:
            exec(compile(rest, cell.filename, "exec"), namespace)
        except Exception:
            self._shell.showtraceback()

    def _grade(self, exercises: list[Exercise], *, reuse: bool = False) -> list[Result]:
        workspace = Workspace.find()
        path = workspace.exercise_file(self._lesson) if workspace else None
        if path is None or not path.exists():
            return [Result(exercise, "not_started") for exercise in exercises]
        return grade([(path, exercise) for exercise in exercises], workspace, reuse=reuse)

    def _exercise(self, name: str) -> Exercise:
        by_name = {exercise.name: exercise for exercise in self._lesson.exercises}
        if name not in by_name:
            raise unknown("exercise", name, by_name)
        return by_name[name]
