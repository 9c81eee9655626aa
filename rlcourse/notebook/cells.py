"""The `%%exercise` magic: save the cell's answer, grade it, and then run the cell."""

import ast
import functools
import importlib
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rlcourse._system.errors import UsageError, first_line, unknown
from rlcourse.course import renaming
from rlcourse.course.answers import is_attempted
from rlcourse.course.merging import lines_of
from rlcourse.course.notebooks import MAGIC, cell_source, exercise_name
from rlcourse.course.saving import Answer, Outcome
from rlcourse.course.source import (
    Place,
    Source,
    bound_names,
    describe_syntax_error,
    global_names,
    shipped,
)
from rlcourse.course.syllabus import Exercise, Lesson
from rlcourse.course.workspace import Workspace
from rlcourse.grading.result import Result
from rlcourse.grading.stepping import with_breakpoints
from rlcourse.notebook.display import Both, Grades
from rlcourse.notebook.references import labels_of

Grader = Callable[[list[Exercise]], list[Result]]
_CHOICES = {"": "", "--keep cell": "cell", "--keep file": "file"}


class Cells:
    """The exercise cells that one IPython shell has run. In a script, the shell is None."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._saved: dict[str, Source] = {}  # by exercise
        self._saved_from: dict[str, str] = {}  # the session that saved each
        self.lesson: Lesson | None = None
        if shell:
            shell.events.register("post_run_cell", self._after_any_cell)
            # IPython looks for this when `%%exercise` is not a cell's first line.
            shell.register_magic_function(_not_first, "line", "%exercise")

    def read(self, path: Path) -> Source:
        """An exercise file. The statements that stand in a cell too are placed there."""
        file = Source.read(path)
        for name, cell in self._saved.items():
            in_cell = {cell.code(s): s for s in cell.needed(name)}
            for statement in file.needed(name):
                if twin := in_cell.get(file.as_written(file.code(statement))):
                    place = Place(
                        f"The cell of {name}", cell.filename, twin.lineno - statement.lineno
                    )
                    file.places.setdefault(statement, place)
        return file

    def source(self, lesson: Lesson) -> Source:
        """The lesson's answers, to run here. The learner's own modules will be imported afresh."""
        if (path := answer_file(lesson)) is None:
            return shipped(lesson.starter)
        folder = path.parent.resolve()
        if str(folder) not in sys.path:
            sys.path.append(str(folder))
        for key, module in list(sys.modules.items()):
            file = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(file, str) and file.startswith(f"{folder}{os.sep}") and module.__spec__:
                del sys.modules[key]
        importlib.invalidate_caches()
        try:
            return self.read(path)
        except SyntaxError as error:
            raise UsageError(describe_syntax_error(error, f"exercises/{path.name}")) from None

    def define(self, exercise: Exercise, cell: Source | None = None) -> bool:
        """Give the notebook the answer that is graded, and the helpers that its cell shows.

        The answer keeps its own variables, as in the grader, so no other cell can change it.
        Returns whether it could be loaded.
        """
        if not self._shell:
            return False
        name, namespace = exercise.name, self._shell.user_ns
        # The cell's other lines may use what the file imports, such as `Tensor`.
        used = {n for s in _rest(cell, name) for n in global_names(s)} if cell else set()
        own = bound_names(*cell.needed(name)) if cell else set()
        try:
            file = self.source(exercise.lesson)
            in_file = bound_names(file.tree)
            names = {n: n for n in {name, *own, *used - namespace.keys()}}
            names |= {n: new for n in own if (new := renaming.name_in_file(n, name)) in in_file}
            variables = file.run(*in_file.intersection(names.values()))
        except Exception:  # the grade shows the same error, with its line
            namespace.pop(name, None)
            return False
        namespace |= {n: variables[there] for n, there in names.items() if there in variables}
        return True

    def run(self, exercise: Exercise, options: str, body: str, check: Grader) -> Any:
        """Returns the value of the cell's last expression."""
        from IPython.display import display

        name, text = exercise.name, f"{MAGIC}{exercise.name}\n{body}"
        try:
            if (keep := _CHOICES.get(" ".join(options.replace("=", " ").split()))) is None:
                raise unknown("option", options, filter(None, _CHOICES))
            if keep == "file":
                return self._take_the_files(exercise, text)
            cell = self._parse(text)
            if not cell.definition(name):
                raise UsageError(f"This cell must define {name}.")
            outcome = self._save(exercise, cell, keep) if is_attempted(cell, exercise) else None
        except SyntaxError as error:
            print(describe_syntax_error(error, "This cell"), "Nothing was saved.", sep="\n")
            return None
        except UsageError as error:
            print(error, "Nothing was saved.")
            return None
        if keep:
            self._shell.set_next_input(text.rstrip(), replace=True)  # the choice holds once

        shown = f"exercises/{exercise.lesson.file}"
        if outcome and outcome.agreed:
            print(_saved_words(outcome, shown))
        elif outcome:
            display(Both(exercise, outcome))
        result, *borrowers = check([exercise, *(outcome.borrowers if outcome else ())])
        if not outcome and (result.status != "not_started" or result.message):
            print(f"This cell is untouched, so the answer in {shown} is graded.")
        display(Grades([result]))
        if borrowers:
            print("These answers use a helper of this cell, so they have changed too:")
            display(Grades(borrowers))
        if result.status == "passed" and labels_of(self._shell).stands_in(name):
            print("The cells below still use the reference. Run them again to use yours.")
        # After a time-out, the cell's own calls would hang the kernel.
        is_running = self.define(exercise, cell) and result.status != "timeout"
        with with_breakpoints():
            return self._execute(cell, _rest(cell, name)) if is_running else None

    def _parse(self, text: str) -> Source:
        cell = cell_source(text, lambda line: self._shell.transform_cell(line).strip())
        number = self._shell.displayhook.prompt_count
        return Source(_without_stars(cell), self._shell.compile.cache(cell.text, number))

    def _save(self, exercise: Exercise, cell: Source, keep: str) -> Outcome:
        session = session_of(self._shell)
        name, answer = exercise.name, Answer(Workspace.default(), exercise)
        before = self._saved[name].text if self._saved_from.get(name) == session else None
        outcome = answer.save(cell.text, before, force=keep == "cell")
        if outcome.agreed:
            self._saved[name], self._saved_from[name] = cell, session
        return outcome

    def _after_any_cell(self, result: Any) -> None:
        """An answer in an ordinary cell would look as if it counted."""
        text = result.info.raw_cell if result and result.success else ""
        for exercise in self.lesson.exercises if self.lesson and not exercise_name(text) else ():
            if re.search(rf"(?m)^(def|class) {exercise.name}\b", text):
                print(
                    f"This {exercise.name} is not saved or graded. For that, the cell's first "
                    f"line must be: {MAGIC}{exercise.name}"
                )

    def _take_the_files(self, exercise: Exercise, text: str) -> None:
        answer = Answer(Workspace.default(), exercise)
        if not (held := answer.in_file()):
            raise UsageError(f"exercises/{exercise.lesson.file} has no answer to {exercise.name}.")
        name, cell, old = exercise.name, cell_source(text), ""
        if is_attempted(cell, exercise):
            old = f" What it held is version {answer.compare(cell.text).cell.number}."
        answer.agree_on(held.text)
        # Test calls and notes stay.
        answers = {n for s in cell.needed(name) for n in lines_of(cell, s)}
        kept = [line for n, line in enumerate(text.split("\n")) if n and n not in answers]
        calls = "\n".join(kept).strip("\n")
        self._shell.set_next_input(f"{MAGIC}{name}\n{held.text}\n\n\n{calls}".strip(), replace=True)
        print(f"This cell now holds the file's answer, version {held.number}.{old} Run it again.")

    def _execute(self, cell: Source, rest: list[ast.stmt]) -> Any:
        """Run the cell's own test calls as any cell is run, with the notebook's variables."""
        namespace, last = self._shell.user_ns, cell.tree.body[-1]
        shows = isinstance(last, ast.Expr) and last in rest
        try:
            code = ast.Module(rest[:-1] if shows else rest, type_ignores=[])
            exec(compile(code, cell.filename, "exec"), namespace)
            if shows and isinstance(last, ast.Expr):
                return eval(compile(ast.Expression(last.value), cell.filename, "eval"), namespace)
        except Exception as error:
            frames = error.__traceback__ and error.__traceback__.tb_next  # from the cell's own on
            self._shell.showtraceback((type(error), error, frames), tb_offset=0)
        return None


def session_of(shell: Any) -> str:
    """New each time a notebook is opened. Its kernel may outlive one that is closed unsaved."""
    return getattr(shell, "parent_header", {}).get("header", {}).get("session", "")


def answer_file(lesson: Lesson) -> Path | None:
    workspace = Workspace.find()
    path = workspace.exercise_file(lesson) if workspace else None
    return path if path and path.exists() else None


@functools.cache
def cells_of(shell: Any) -> Cells:
    """One for a shell, however often the lesson's first cell is run."""
    return Cells(shell)


def _not_first(line: str) -> None:
    from IPython.core.error import UsageError as BriefError

    raise BriefError(
        f"{MAGIC}{line} must be the cell's first line. Move what is above it below it."
    )


def _saved_words(outcome: Outcome, file: str) -> str:
    new, old = outcome.cell, outcome.file
    if outcome.relation == "mends" and old:
        return (
            f"{file} had gone back to version {old.number}, as a save from an old editor tab does. "
            f"It holds this cell again: version {new.number}."
        )
    if outcome.relation == "same":
        return f"{file} holds this answer, as version {new.number}."
    return f"Saved to {file}, as version {new.number}."


def _rest(cell: Source, name: str) -> list[ast.stmt]:
    """The statements that are no part of the answer."""
    needed = cell.needed(name)
    return [statement for statement in cell.tree.body if statement not in needed]


def _without_stars(cell: Source) -> str:
    """`from x import *` would reach every answer in the file, so it names what the cell uses."""
    used, lines = {n for s in cell.tree.body for n in global_names(s)}, cell.text.split("\n")
    for statement in cell.tree.body:
        if isinstance(statement, ast.ImportFrom) and statement.names[0].name == "*":
            variables: dict[str, Any] = {}
            try:
                exec(ast.unparse(statement), variables)
            except Exception as error:
                raise UsageError(f"Line {statement.lineno}: {first_line(error)}.") from None
            names = ", ".join(sorted(used & variables.keys()))
            lines[statement.lineno - 1] = names and f"from {statement.module} import {names}"
    return "\n".join(lines)
