"""`rlcourse start`."""

import textwrap

from rlcourse.cli.arguments import Parser, path
from rlcourse.cli.lab import open_lab
from rlcourse.course.source import Source
from rlcourse.course.syllabus import Lesson, lessons
from rlcourse.course.workspace import Workspace


def main(argv: list[str]) -> int:
    parser = Parser("start")
    parser.add_argument("dir", nargs="?", type=path, help="default: yours, or a new workspace/")
    parser.add_argument("--no-lab", action="store_true", help="only copy the files")
    args = parser.read(argv)

    workspace = Workspace(args.dir) if args.dir else Workspace.default()
    done = workspace.fill()
    print(f"Your workspace is {workspace.root.resolve()}")
    for line in _news(workspace, done):
        print(textwrap.fill(line, 100, initial_indent="  ", subsequent_indent="    "))
    if args.no_lab:
        return 0
    return open_lab(workspace)


def _news(workspace: Workspace, done: dict[str, list[str]]) -> list[str]:
    """What `Workspace.fill` did, by lesson."""
    if len(done["added"]) == 2 * len(lessons()):
        return [f"Added {len(lessons())} lessons, in notebooks/ and exercises/."]
    lines, added = [], list(done["added"])
    for lesson in lessons():
        files = f"notebooks/{lesson.notebook}", f"exercises/{lesson.file}"
        if set(files) <= set(added):
            lines.append(f"New lesson: {lesson.number} {lesson.title}")
            added = [name for name in added if name not in files]
        lines += [
            f"Kept your {name}, which this release changes. For the new one, rename yours and "
            "start again."
            for name in files
            if name in done["kept"]
        ]
        if files[1] in done["kept"] and (missing := _missing_exercises(workspace, lesson)):
            lines.append(f"Exercises that your {files[1]} lacks: {', '.join(missing)}")
    groups = {"Added": added, "Updated": done["updated"]}
    return lines + [f"{verb}: {', '.join(names)}" for verb, names in groups.items() if names]


def _missing_exercises(workspace: Workspace, lesson: Lesson) -> list[str]:
    try:
        source = Source.read(workspace.exercise_file(lesson))
    except SyntaxError:
        return []  # grading the file says what is wrong with it
    return [e.name for e in lesson.exercises if not source.definition(e.name)]
