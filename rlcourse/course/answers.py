"""What a learner asks of an exercise: a hint, the solution, a fresh start."""

import ast
from pathlib import Path

from rlcourse._system.errors import UsageError
from rlcourse.course.source import Source, bound_names, meaning, shipped
from rlcourse.course.syllabus import Exercise, Lesson
from rlcourse.course.workspace import Workspace


def is_untouched(source: Source, exercise: Exercise) -> bool:
    """Whether it is the starter, of this release or of one whose signature differed."""
    match theirs := source.definition(exercise.name):
        case ast.FunctionDef(body=[ast.Expr(ast.Constant()), ast.Raise(ast.Name(error))]):
            return error == "NotImplementedError"
    return meaning(theirs) == meaning(shipped(exercise.lesson.starter).definition(exercise.name))


def is_attempted(source: Source, exercise: Exercise) -> bool:
    return source.definition(exercise.name) is not None and not is_untouched(source, exercise)


def hints(exercise: Exercise, workspace: Workspace | None, count: int | None = None) -> str:
    """The first `count` hints. By default, one more than the workspace has been shown."""
    total = len(exercise.hints)
    if count is None:
        shown = workspace.recall("hints").get(exercise.name) if workspace else 0
        count = min(shown + 1, total) if isinstance(shown, int) and shown > 0 else 1
        if workspace:
            workspace.remember("hints", {exercise.name: count})
    elif not 1 <= count <= total:
        raise UsageError(f"There are hints 1 to {total}, and no hint {count}.")
    numbered = enumerate(exercise.hints[:count], start=1)
    return "\n\n".join(f"Hint {n} of {total}: {hint.strip()}" for n, hint in numbered)


def solution(exercise: Exercise) -> str:
    """The worked answer, after any helpers that the starter file lacks."""
    source, starter = shipped(exercise.lesson.solution), shipped(exercise.lesson.starter)
    names = [name for s in source.needed(exercise.name) for name in bound_names(s)]
    helpers = [name for name in names if not starter.definition(name)]
    return "\n\n\n".join(source.text_of(name) for name in [*helpers, exercise.name])


def reset(lesson: Lesson, workspace: Workspace) -> Path | None:
    """Put the starter file back. Returns where the old file went, if it held any work."""
    path, fresh = workspace.exercise_file(lesson), lesson.starter.read_bytes()
    edited = path.exists() and path.read_bytes() != fresh
    backup = workspace.write(path, fresh, keep=edited)
    workspace.remember("hints", {exercise.name: 0 for exercise in lesson.exercises})
    workspace.remember("cells", {exercise.name: None for exercise in lesson.exercises})
    return backup
