"""`rlcourse start`."""

import textwrap

from rlcourse.cli.arguments import Parser, path
from rlcourse.cli.lab import open_lab
from rlcourse.course.source import Source
from rlcourse.course.supply import Supplied, fill
from rlcourse.course.syllabus import Lesson, lessons
from rlcourse.course.workspace import Workspace


def main(argv: list[str]) -> int:
    parser = Parser("start")
    parser.add_argument("dir", nargs="?", type=path, help="default: yours, or a new workspace/")
    parser.add_argument("--no-lab", action="store_true", help="only copy the files")
    args = parser.read(argv)

    workspace = Workspace(args.dir) if args.dir else Workspace.default()
    done = fill(workspace)
    print(f"Your workspace is {workspace.root.resolve()}")
    for line in _news(workspace, done):
        print(
            textwrap.fill(
                line, 100, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False
            )
        )
    if args.no_lab:
        return 0
    return open_lab(workspace)


def _news(workspace: Workspace, done: Supplied) -> list[str]:
    """What `fill` did, by lesson."""
    if len(done.added) == 2 * len(lessons()):
        return [f"Added {len(lessons())} lessons, in notebooks/ and exercises/."]
    lines, added = [], list(done.added)
    for lesson in lessons():
        notebook, file = f"notebooks/{lesson.notebook}", f"exercises/{lesson.file}"
        if {notebook, file} <= set(added):
            lines.append(f"New lesson: {lesson.number} {lesson.title}")
            added = [name for name in added if name not in (notebook, file)]
        if backup := done.backups.get(notebook):
            lines.append(
                f"Renewed {notebook}, with your answers in its cells. The one that you used, with "
                f"your notes and outputs, is backups/{backup.name}."
            )
        if file in done.kept:
            lines.append(f"Kept your {file}, though this release changes its starter.")
            if missing := _missing_exercises(workspace, lesson):
                lines.append(
                    f"Exercises that it lacks, which their cells add: {', '.join(missing)}"
                )
    groups = {"Added": added, "Updated": done.updated}
    lines += [f"{verb}: {', '.join(names)}" for verb, names in groups.items() if names]
    return lines + done.notes


def _missing_exercises(workspace: Workspace, lesson: Lesson) -> list[str]:
    try:
        source = Source.read(workspace.exercise_file(lesson))
    except SyntaxError:
        return []  # grading the file says what is wrong with it
    return [e.name for e in lesson.exercises if not source.definition(e.name)]
