"""`rlcourse grade`."""

import contextlib
import itertools
import json
import time
from pathlib import Path

from rlcourse._system.errors import UsageError
from rlcourse.cli.arguments import Parser, path
from rlcourse.course.saving import stale_save_warning
from rlcourse.course.syllabus import find_lesson, lessons
from rlcourse.course.workspace import Workspace
from rlcourse.grading.grade import Task, grade, tasks_in
from rlcourse.grading.result import Result


def main(argv: list[str]) -> int:
    parser = Parser("grade")
    parser.add_argument("path", nargs="?", type=path, help="file, folder or lesson; default: all")
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    parser.add_argument("--watch", action="store_true", help="grade a file again when it is saved")
    args = parser.read(argv)
    if args.json and args.watch:
        raise UsageError("--json prints one document and --watch never ends. Choose one.")

    workspace = Workspace.find()
    tasks = tasks_in(_target(args.path, workspace))
    if args.watch:
        with contextlib.suppress(KeyboardInterrupt):
            _watch(tasks, workspace)
        return 0
    results = grade(tasks, workspace)
    score = sum(result.status == "passed" for result in results)
    if args.json:
        exercises = [result.as_json() for result in results]
        print(json.dumps({"score": score, "max_score": len(results), "exercises": exercises}))
    else:
        _print(results, workspace)
    return int(score < len(results))


def _target(given: Path | None, workspace: Workspace | None) -> Path:
    if given is None:
        return Workspace.require().root / "exercises"
    if workspace and not given.exists() and len(given.parts) == 1:
        return workspace.exercise_file(find_lesson(given.name))
    return given


def _watch(tasks: list[Task], workspace: Workspace | None) -> None:
    graded: dict[Path, bytes] = {}
    files = set(dict(tasks))
    lesson_files = {lesson.file for lesson in lessons()}
    while True:
        now = dict(graded)
        modules = {p for file in files for p in file.parent.glob("*.py")} - files
        for file in files | {p for p in modules if p.name not in lesson_files}:
            with contextlib.suppress(OSError):  # some editors remove a file as they save it
                now[file] = file.read_bytes()
        saved = {file for file in now if now[file] != graded.get(file)}
        # Any answer may import a module of the learner's own.
        if changed := [task for task in tasks if task[0] in saved or saved - files]:
            _print(grade(changed, workspace), workspace)
            print(f"{time.strftime('%X')} Waiting for you to save. Ctrl-C stops.\n", flush=True)
        graded = now
        time.sleep(0.3)


def _print(results: list[Result], workspace: Workspace | None) -> None:
    for lesson, group in itertools.groupby(results, key=lambda result: result.exercise.lesson):
        own = list(group)
        passed = sum(result.status == "passed" for result in own)
        print(f"== {lesson.file} ({lesson.number} {lesson.title}): {passed}/{len(own)}")
        if all((r.status, r.message) == ("error", own[0].message) for r in own):
            print(own[0].message)  # one syntax error, said once
        elif len(own) == len(results) or any(r.status != "not_started" for r in own):
            print(*own, sep="\n")
        if workspace and passed < len(own) and (warning := stale_save_warning(workspace, lesson)):
            print(warning)
    passed = sum(result.status == "passed" for result in results)
    wrong = [r.exercise.name for r in results if r.status == "failed"]
    stuck = f" Stuck? rlcourse hint {wrong[0]}" if wrong else ""
    print(f"\n{passed} of {len(results)} passed.{stuck}")
