"""Which folder is an assignment's own, where several assignments stand side by side."""

import contextlib
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rlcourse._system.errors import UsageError
from rlcourse._system.files import unused_name
from rlcourse.classroom.assignment import Assignment, read_assignment
from rlcourse.classroom.format_1 import assignment_in, results_in
from rlcourse.classroom.outputs import read_state, seen_from

# Says whose results a folder holds: the name, and whether it is this assignment. None if nobody's.
Owner = Callable[[Path, Assignment], tuple[str, bool] | None]


def own_folder(
    assignment: Assignment, chosen: Path | None, usual: str, owner: Owner, notes: list[str]
) -> Path:
    """`grades`, or where that is another assignment's, `grades-hw2` for hw2.toml."""
    if chosen:
        name, is_own = owner(chosen, assignment) or ("", True)
        if not is_own:
            raise UsageError(
                f"{chosen} belongs to another assignment, {name!r}. Choose a new folder, or "
                "leave out --out."
            )
        return chosen
    first = assignment.path.parent / usual
    for folder in [first, *sorted(first.parent.glob(f"{usual}-*/"))]:
        if (found := owner(folder, assignment)) and found[1]:
            return folder
    if not (found := owner(first, assignment)):
        return first
    new = first.with_name(f"{usual}-{assignment.path.stem}")
    new = unused_name(new) if owner(new, assignment) else new
    notes.append(f"{first} belongs to another assignment, {found[0]!r}, so this one has {new}.")
    return new


def describe(assignment: Assignment, folder: Path) -> dict[str, Any]:
    """What a folder of grades stores, to know its assignment again."""
    return {
        "name": assignment.name,
        "file": seen_from(folder, assignment.path),
        "work": list(assignment.worth),
        "due": assignment.due and assignment.due.isoformat(),
    }


def owner_of_grades(folder: Path, assignment: Assignment) -> tuple[str, bool] | None:
    state = read_state(folder)
    if not (stored := state.assignment or assignment_in(results_in(folder, state))):
        return None
    file = stored.get("file")
    if file not in (None, seen_from(folder, assignment.path)):
        with contextlib.suppress(UsageError):  # it is gone, so this may be it under a new name
            if _fits(stored, read_assignment(folder.resolve() / str(file)), folder):
                return stored["name"], False
    return stored["name"], _fits(stored, assignment, folder)


def owner_of_bundles(folder: Path, assignment: Assignment) -> tuple[str, bool] | None:
    """By the heading of a bundle's sheet."""
    for path in sorted(folder.glob("*.zip")):
        with contextlib.suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(path) as bundle:
            sheet = bundle.read(f"{path.stem}/README.md").decode(errors="replace")
            name = sheet.partition("\n")[0].removeprefix("# ")
            return name, name == assignment.name
    return None


def _fits(stored: dict[str, Any], assignment: Assignment, folder: Path) -> bool:
    """Its name may change, or its work and dates. With both changed, it is the next assignment."""
    now = describe(assignment, folder)
    if stored["name"] == now["name"]:
        return bool(set(stored["work"]) & set(now["work"]))
    same = all(key in stored and stored[key] == now[key] for key in ("work", "due"))
    return same and not assignment.cases  # which are drawn from the name
