"""Grading exercise files. Torch is imported only when there is an answer to run."""

import contextlib
import dataclasses
import linecache
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rlcourse._system.errors import UsageError, unknown
from rlcourse.course.answers import is_untouched
from rlcourse.course.history import History
from rlcourse.course.merging import extract
from rlcourse.course.source import Source, describe_syntax_error
from rlcourse.course.syllabus import Exercise, lessons
from rlcourse.course.workspace import Workspace, find_file
from rlcourse.grading.doubts import about_syntax
from rlcourse.grading.fingerprint import fingerprint
from rlcourse.grading.result import STATUSES, Result
from rlcourse.grading.runner import Job, run_jobs

Task = tuple[Path, Exercise]


class _Unread(NamedTuple):
    why: str
    doubt: str


def tasks_in(path: Path) -> list[Task]:
    """The exercises of a file, of a folder of files, or of a workspace."""
    if not path.exists():
        raise UsageError(f"{path} does not exist. Give an exercise file, or a folder of them.")
    if path.is_dir():
        for folder in (path, path / "exercises"):
            files = {x: file for x in lessons() if (file := find_file(folder, x.file)).is_file()}
            if files:
                return [(file, e) for lesson, file in files.items() for e in lesson.exercises]
        raise UsageError(f"{path} holds no exercise file, such as {lessons()[0].file}.")
    by_file = {lesson.file: lesson for lesson in lessons()}
    if path.name.lower() not in by_file:
        raise unknown("exercise file", path.name, by_file)
    return [(path, exercise) for exercise in by_file[path.name.lower()].exercises]


def grade(
    tasks: Sequence[Task],
    workspace: Workspace | None = None,
    *,
    reuse: bool = False,
    read: Callable[[Path], Source] = Source.read,
) -> list[Result]:
    """A result for each task.

    A workspace remembers the grades of its own files, and each version that was graded. With
    `reuse`, an answer that cannot have changed keeps its grade, and the result has no message.
    """
    known = workspace.recall("results") if workspace and reuse else {}
    sources = {path: _read(path, read) for path in dict(tasks)}
    outcomes: list[Result | Job] = []
    for path, exercise in tasks:
        outcome = _without_running(sources[path], path, exercise)
        if isinstance(outcome, Job):
            match known.get(exercise.name):
                case [str(code), status, mistake] if status in STATUSES:
                    if code == fingerprint(outcome.source, exercise):
                        outcome = Result(exercise, status, mistake=mistake)
        outcomes.append(outcome)

    jobs = [outcome for outcome in outcomes if isinstance(outcome, Job)]
    graded = dict(zip(jobs, grade_jobs(jobs), strict=True))
    if workspace:
        with contextlib.suppress(UsageError):  # a read-only workspace can still be graded
            graded |= _recorded(graded, workspace)
    return [graded[x] if isinstance(x, Job) else x for x in outcomes]


def _recorded(graded: dict[Job, Result], workspace: Workspace) -> dict[Job, Result]:
    """The results for the workspace's own files. One that used to pass says so."""
    own, grades = {}, {}
    for job, result in graded.items():
        exercise = job.exercise
        if Path(job.source.filename) != workspace.exercise_file(exercise.lesson).resolve():
            continue
        code = None if result.doubt else fingerprint(job.source, exercise)  # None is never reused
        grades[exercise.name] = [code, result.status, result.mistake]
        history = History(workspace, exercise)
        history.keep(extract(job.source, exercise), "file", "" if result.doubt else result.summary)
        passed = [v.number for v in history.versions() if v.grade == "passed"]
        if passed and result.status != "passed":
            name, number = exercise.name, passed[-1]
            note = f'Your version {number} passed. To go back to it: `lesson.restore("{name}", '
            note += f"{number})`, or `rlcourse restore {name} {number}`."
            result = dataclasses.replace(result, message=f"{result.message}\n{note}")
        own[job] = result
    if grades:
        workspace.remember("results", grades)
    return own


def grade_workspace(workspace: Workspace) -> list[Result]:
    """Every exercise of the course. Only answers that changed since their last grade are run."""
    tasks = [(workspace.exercise_file(x), e) for x in lessons() for e in x.exercises]
    return grade(tasks, workspace, reuse=True)


def grade_jobs(jobs: list[Job]) -> list[Result]:
    """A result for each job. Threads that call this at once must be `taking_turns`."""
    replies = list(run_jobs(jobs))  # first, so the answers' child has ended
    return list(map(_judge, jobs, replies))


def _judge(job: Job, reply: dict[str, Any]) -> Result:
    """The verdict. The reply comes from the answer's own process, so it may hold anything."""
    from rlcourse.grading.verdict import verdict

    try:
        return verdict(job, reply)
    except Exception:
        return verdict(job, {"seen": []})  # if this raises too, the fault is the check's


def prepare(path: Path, exercises: Sequence[Exercise]) -> list[Result | Job]:
    """For each exercise of this file, its result if that is plain without running it, or a job."""
    source = _read(path)
    return [_without_running(source, path, exercise) for exercise in exercises]


def _read(path: Path, read: Callable[[Path], Source] = Source.read) -> Source | _Unread | None:
    """The file, or why it cannot be read, or None if it is not there."""
    try:
        return read(path)
    except FileNotFoundError:
        return None
    except OSError as error:
        why = f"{path.name} cannot be read: {error.strerror}."
        return _Unread(why, why)
    except SyntaxError as error:
        why = describe_syntax_error(error, path.name)
        linecache.checkcache(str(path))
        text = "".join(linecache.getlines(str(path))) if error.lineno else ""
        return _Unread(why, about_syntax(error, text) if text else why)


def _without_running(
    source: Source | _Unread | None, path: Path, exercise: Exercise
) -> Result | Job:
    if source is None:
        return Result(exercise, "not_started", f"{path.name} is missing: rlcourse start adds it.")
    if isinstance(source, _Unread):
        return Result(exercise, "error", source.why, doubt=source.doubt)
    if not (source.definition(exercise.name) or source.definition("*")):
        return Result(exercise, "not_started", f"{path.name} does not define {exercise.name}.")
    if is_untouched(source, exercise):
        return Result(exercise, "not_started")
    return Job(source, exercise)
