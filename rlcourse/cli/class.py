"""`rlcourse class`."""

import argparse
import json
from collections import Counter
from pathlib import Path
from typing import Any

from rlcourse._system.errors import UsageError, unknown
from rlcourse._system.files import write_atomically
from rlcourse.classroom.assignment import read_assignment
from rlcourse.cli import COMMANDS
from rlcourse.cli.arguments import Parser, new_file, path

ACTIONS = {
    "init": "Write an assignment file to edit, and a fresh secret.",
    "release": "Write a bundle for each student, with their own clinic cases.",
    "grade": "Grade an export of submissions: a gradebook, feedback pages and a report.",
    "gradescope": "Write an autograder zip for Gradescope.",
}
MAX_WORKERS = 64
MAX_LISTED = 15


def main(argv: list[str]) -> int:
    action, *rest = argv or ["--help"]
    if action in ("-h", "--help"):
        listed = "\n".join(f"  {name:<12}{words}" for name, words in ACTIONS.items())
        print(f"usage: rlcourse class ACTION [ARGS]\n\n{COMMANDS['class']}\n\n{listed}")
        return 0
    if action not in ACTIONS:
        raise unknown("action", action, ACTIONS)
    parser = Parser("class")
    parser.prog, parser.description = f"rlcourse class {action}", ACTIONS[action]
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    if action != "init":
        parser.add_argument("assignment", type=path, help="the TOML file")
    run = {"init": _init, "release": _release, "grade": _grade, "gradescope": _gradescope}[action]
    return run(parser, rest)


def _init(parser: Parser, argv: list[str]) -> int:
    from rlcourse.classroom.starter import write_starter

    parser.add_argument("dir", nargs="?", type=path, default=Path(), help="default: this folder")
    args = parser.read(argv)
    files, file = [str(file) for file in write_starter(args.dir)], args.dir / "class.toml"
    after = f'Edit the assignment and the roster, then: rlcourse class release "{file}"'
    _say(args, {"files": files}, [f"Wrote {', '.join(files)}.", after])
    return 0


def _release(parser: Parser, argv: list[str]) -> int:
    from rlcourse.classroom.folders import own_folder, owner_of_bundles
    from rlcourse.classroom.release import release

    parser.add_argument("--out", type=path, help="default: release/, beside the TOML file")
    args = parser.read(argv)
    assignment, notes = read_assignment(args.assignment), list[str]()
    out = own_folder(assignment, args.out, "release", owner_of_bundles, notes)
    bundles = release(assignment, out, notes)
    notes += [
        f"{b.path.name} was kept, but no longer fits the assignment. To renew it, delete it."
        for b in bundles
        if b.status == "outdated"
    ]
    listed = [
        {"id": b.student.id, "name": b.student.name, "file": str(b.path), "status": b.status}
        for b in bundles
    ]
    new = sum(bundle.status == "written" for bundle in bundles)
    summary = f"Bundles in {out}: {new} written, {len(bundles) - new} there already."
    _say(args, {"bundles": listed, "notes": notes}, [*_some(notes), summary])
    return 0


def _grade(parser: Parser, argv: list[str]) -> int:
    from rlcourse.classroom.grade import grade_class
    from rlcourse.parallel.cores import usable_cores

    parser.add_argument("exports", nargs="+", type=path, help="folders or zips, the latest last")
    parser.add_argument("--out", type=path, help="default: grades/, beside the TOML file")
    parser.add_argument("--workers", type=int, help="default: one a core, up to 8")
    parser.add_argument("--again", action="store_true", help="also mark work that has not changed")
    parser.add_argument(
        "--sheet",
        type=path,
        help="Canvas's gradebook or Moodle's worksheet, to fill in (default: roster, or times)",
    )
    args = parser.read(argv)
    workers = min(usable_cores(), 8) if args.workers is None else args.workers
    if not 1 <= workers <= MAX_WORKERS:
        raise UsageError(f"--workers must be from 1 to {MAX_WORKERS}.")
    assignment = read_assignment(args.assignment)
    graded = grade_class(
        assignment, args.exports, args.out, workers, again=args.again, sheet=args.sheet
    )

    records = graded.records
    doubts = [f"Check {r.student}: {' '.join(r.doubts)}" for r in records if r.doubts]
    lines = [*_some(graded.notes), *_some(doubts)]
    if any(record.lateness.days is None for record in records):
        lines.append(
            f"To settle lateness, correct {assignment.times.name}, or add to [extensions]."
            if assignment.times
            else 'To apply the late rule, give hand-in times: times = "times.csv" under [late].'
        )
    if absent := [str(record.student) for record in records if record.status == "no submission"]:
        lines.append(f"No submission: {', '.join(_some(absent))}")
    if guessed := sum(bool(record.notes) for record in records):
        lines.append(
            f"Students with a note on which file was graded, or why one was not: {guessed}"
        )
    counts = Counter(record.status for record in records)
    lines.append(", ".join(f"{status.capitalize()}: {count}" for status, count in counts.items()))
    lines.append(f"Lessons and cases marked anew: {graded.marked}")
    lines += [
        f"Gradebook: {graded.gradebook}",
        f"Report, with links to the feedback: {graded.report}",
        *(f"To import: {file}" for file in graded.imports),
    ]
    document = {"gradebook": str(graded.gradebook), "report": str(graded.report)}
    students = [record.as_json(assignment.worth) for record in records]
    more = {"max_score": assignment.max_points, "marked": graded.marked, "notes": graded.notes}
    imports = [str(file) for file in graded.imports]
    _say(args, {**document, **more, "imports": imports, "students": students}, lines)
    return int(bool(doubts))


def _gradescope(parser: Parser, argv: list[str]) -> int:
    from rlcourse.classroom.gradescope import autograder_zip

    parser.add_argument("--out", type=path, help="default: autograder.zip, beside the TOML file")
    args = parser.read(argv)
    assignment, notes = read_assignment(args.assignment), list[str]()
    file = new_file(args.out, args.assignment.parent / "autograder.zip", (".zip",))
    write_atomically(file, autograder_zip(assignment, notes))
    most = assignment.max_points
    summary = f"Wrote {file}. Upload it, set {most:g} points, and keep it from students."
    _say(args, {"zip": str(file), "max_score": most, "notes": notes}, [*_some(notes), summary])
    return 0


def _some(lines: list[str]) -> list[str]:
    more = len(lines) - MAX_LISTED
    return [*lines[:MAX_LISTED], f"and {more} more"] if more > 0 else lines


def _say(args: argparse.Namespace, document: dict[str, Any], lines: list[str]) -> None:
    print(json.dumps(document) if args.json else "\n".join(lines))
