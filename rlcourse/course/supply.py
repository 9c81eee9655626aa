"""Putting the lessons in a workspace, and renewing them without losing the learner's work."""

import contextlib
from dataclasses import dataclass, field
from pathlib import Path

from rlcourse._system.errors import UsageError
from rlcourse._system.files import writing_to
from rlcourse.course import notebooks
from rlcourse.course.answers import is_attempted
from rlcourse.course.saving import Answer
from rlcourse.course.syllabus import MATERIAL, Exercise, Lesson, lessons
from rlcourse.course.workspace import Workspace, digest, find_file


@dataclass
class Supplied:
    """What happened to the workspace's files, each named as from its root."""

    added: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)  # exercise files: edited, though outdated
    backups: dict[str, Path] = field(default_factory=dict)  # notebooks: edited or run, and renewed
    notes: list[str] = field(default_factory=list)


def material(lesson: Lesson) -> dict[str, bytes]:
    """The files that a learner gets."""
    return {
        f"exercises/{lesson.file}": lesson.starter.read_bytes(),
        f"notebooks/{lesson.notebook}": notebooks.as_bytes(notebooks.learners_copy(lesson)),
    }


def fill(workspace: Workspace) -> Supplied:
    """Add what is missing, and renew what has changed in the course since it was last supplied."""
    if workspace.root.resolve() == MATERIAL:
        raise UsageError(f"{workspace.root} holds the course's originals. Choose another folder.")
    done, copied = Supplied(), workspace.recall("copied")
    with writing_to(workspace.root):
        for lesson in lessons():
            for name, content in material(lesson).items():
                path = find_file((workspace.root / name).parent, Path(name).name)
                theirs = path.read_bytes() if path.exists() else None
                before, copied[name] = copied.get(name), digest(content)
                if theirs is not None and copied[name] in (before, digest(theirs)):
                    continue
                edited = theirs is not None and digest(theirs) != before
                if name.startswith("notebooks/"):
                    content = _with_answers(workspace, lesson, theirs, done.notes)
                elif edited:
                    done.kept.append(name)
                    continue
                if backup := workspace.write(path, content, keep=edited):
                    done.backups[name] = backup
                else:
                    (done.added if theirs is None else done.updated).append(name)
    workspace.remember("copied", copied)
    return done


def _with_answers(
    workspace: Workspace, lesson: Lesson, old: bytes | None, notes: list[str]
) -> bytes:
    """Today's notebook, with the answers from the exercise file and the `old` notebook."""
    written: dict[str | None, list[str]] = {}
    with contextlib.suppress(ValueError):  # it is damaged, and the backup keeps what there is
        for text in notebooks.code_cells(old or b""):
            written.setdefault(notebooks.exercise_name(text), []).append(text)
    notebook, by_name = notebooks.learners_copy(lesson), {e.name: e for e in lesson.exercises}
    for cell in notebook["cells"]:
        exercise = by_name.get(notebooks.exercise_name("".join(cell["source"])) or "")
        if exercise and (text := _cell(workspace, exercise, written.get(exercise.name, []), notes)):
            cell["source"] = text.splitlines(keepends=True)
    return notebooks.as_bytes(notebook)


def _cell(workspace: Workspace, exercise: Exercise, old: list[str], notes: list[str]) -> str:
    """The learner's own cell, unless the file has moved on from it. Empty if there is no answer."""
    own = next((text for text in reversed(old) if _has_work(text, exercise)), "")
    try:
        answer = Answer(workspace, exercise)
        if own:
            code = notebooks.cell_source(own).text
            outcome = answer.compare(code)
            if outcome.relation == "same":
                answer.agree_on(code)
            if outcome.agreed:
                return own
            notes.append(
                f"{exercise.name}: your cell and your file differed. The new cell has the file's. "
                f"For the old cell's: rlcourse restore {exercise.name} {outcome.cell.number}"
            )
    except (SyntaxError, UsageError):
        return own  # half written: running it says what to mend
    if not (held := answer.in_file()):
        return ""
    answer.agree_on(held.text)
    return f"{notebooks.MAGIC}{exercise.name}\n{held.text}"


def _has_work(text: str, exercise: Exercise) -> bool:
    try:
        cell = notebooks.cell_source(text)
    except SyntaxError:
        return True
    return is_attempted(cell, exercise)
