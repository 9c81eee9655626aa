"""`rlcourse clinic`."""

import argparse
import json
import sys
from typing import Any

from rlcourse._system.errors import UsageError, unknown
from rlcourse.cli.arguments import Parser, path
from rlcourse.clinic import actions, advice
from rlcourse.clinic.folder import Marker, solve

Reply = tuple[int, str, dict[str, Any]]  # the exit status, words, and the same for programs


def main(argv: list[str]) -> int:
    parser = Parser("clinic")
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = "\n".join(f"  {name:<10}{do.__doc__}" for name, do in ACTIONS.items())
    parser.add_argument("action", metavar="ACTION", help="one of those below")
    parser.add_argument("dir", type=path, metavar="DIR", help="the case's folder")
    parser.add_argument("--level", type=int, metavar="N", help="for new: 1, 2 or 3 (usual: 1)")
    parser.add_argument("--seed", type=int, metavar="N", help="for new: which case (usual: any)")
    parser.add_argument("--edition", type=int, metavar="N", help="for new: as printed with a seed")
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    args = parser.read(argv)
    if args.action not in ACTIONS:
        raise unknown("action", args.action, ACTIONS)
    if args.action != "new" and {args.level, args.seed, args.edition} != {None}:
        raise UsageError("--level, --seed and --edition go with `clinic new` only.")
    status, words, document = ACTIONS[args.action](args)
    print(json.dumps(document) if args.json else words)
    return status


def _new(args: argparse.Namespace) -> Reply:
    """Write a script to repair, its case sheet, and a form for your diagnosis."""
    _waiting("Running the script for its curves")
    level = 1 if args.level is None else args.level
    case, edition = actions.new(args.dir, level, args.seed, args.edition)
    seed = case.seed
    words = (
        f"{case.family.title} (level {case.level}, seed {seed}, edition {edition}).\n"
        f"Read {args.dir / 'case.md'}, repair train.py, and fill in diagnosis.toml.\n"
        f"Then: rlcourse clinic check {_quoted(args)}"
    )
    document = {"folder": str(args.dir), "script": case.name, "level": case.level, "seed": seed}
    return 0, words, document | {"edition": edition}


def _check(args: argparse.Namespace) -> Reply:
    """Grade the diagnosis and the repair. Exit status 1 until both are right."""
    _waiting("Checking")
    checked = actions.check(args.dir)
    words = checked.words(f"rlcourse clinic hint {_quoted(args)}")
    return int(not checked.passed), words, checked._asdict()


def _hint(args: argparse.Namespace) -> Reply:
    """Show one more hint than last time."""
    hints = actions.hints(args.dir)
    return 0, hints.words, {"hints": hints.shown, "left": hints.left}


def _solution(args: argparse.Namespace) -> Reply:
    """Write the right answer in place, and keep your files under other names."""
    kept = solve(args.dir)
    case = Marker.read(args.dir).case("solution")
    moved = "".join(f"Your {old} is now {new}.\n" for old, new in kept.items())
    words = f"{advice.debrief(case)}\n\n{moved}train.py and diagnosis.toml hold the answer."
    return 0, words, {"answer": case.answer, "kept": kept, "debrief": advice.debrief(case)}


def _debrief(args: argparse.Namespace) -> Reply:
    """Explain a solved case again."""
    marker = Marker.read(args.dir)
    case = marker.case("debrief")
    if not marker.solved:
        raise UsageError(
            "The debrief gives the answer, so it follows a check that passes. "
            f"To give up: rlcourse clinic solution {_quoted(args)}"
        )
    return 0, advice.debrief(case), {"answer": case.answer, "debrief": advice.debrief(case)}


def _quoted(args: argparse.Namespace) -> str:
    return f'"{args.dir}"' if " " in str(args.dir) else str(args.dir)


def _waiting(words: str) -> None:
    if sys.stderr.isatty():
        print(f"{words}...", file=sys.stderr)


ACTIONS = {"new": _new, "check": _check, "hint": _hint, "solution": _solution, "debrief": _debrief}
