"""Telling, without running an answer, that its last grade still holds."""

import ast
import functools
import sys
from pathlib import Path

from rlcourse.course.source import Source, global_names, meaning
from rlcourse.course.syllabus import PACKAGE, Exercise, Lesson
from rlcourse.course.workspace import digest

_COURSE = {"gymnasium", "numpy", "rlcourse", "torch"}
_STEADY = _COURSE | sys.stdlib_module_names - {"importlib", "os", "pathlib", "runpy", "sys"}
_READERS = {"__file__", "__import__", "eval", "exec", "open"}


def fingerprint(source: Source, exercise: Exercise) -> str | None:
    """A hash of the answer and of its checks.

    None if it may depend on other files, such as the learner's own modules: it is graded each time.
    """
    needed, folder = source.needed(exercise.name), Path(source.filename).parent
    imported = set()
    for node in ast.walk(ast.Module(needed, type_ignores=[])):
        if isinstance(node, ast.Import):
            imported |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            imported.add((node.module or "").partition(".")[0])
    steady = _STEADY - {path.stem for path in folder.iterdir()}
    if imported - steady or any(global_names(statement) & _READERS for statement in needed):
        return None
    return digest(_checks(exercise.lesson) + meaning(*needed))


@functools.cache
def _checks(lesson: Lesson) -> str:
    """A pull can change these without changing the package's version."""
    grader = [*Path(__file__).parent.glob("*.py"), *(PACKAGE / "doctor" / "probe").rglob("*.py")]
    files = sorted([lesson.solution, *lesson.folder.glob("*.py"), *grader])
    return digest(b"".join(path.read_bytes() for path in files))
