"""What a learner does with a case's folder, from the command line or from a notebook."""

import secrets
import textwrap
from pathlib import Path
from typing import NamedTuple

from rlcourse.clinic import advice
from rlcourse.clinic.cases import Case, draw
from rlcourse.clinic.catalogue import newest_edition
from rlcourse.clinic.folder import Marker, write
from rlcourse.clinic.form import read_form
from rlcourse.clinic.marking import mark, ready_to_hand_in


class Checked(NamedTuple):
    """The last three are None where they are not told."""

    practice: bool
    passed: bool
    message: str
    diagnosed: bool | None = None
    repaired: bool | None = None
    debrief: str | None = None

    def words(self, hint: str) -> str:
        """`hint` is how to ask for one."""
        stuck = f"Stuck? {hint}" if self.practice else ""
        return f"{self.message}\n\n{self.debrief or stuck}".strip()


class Hints(NamedTuple):
    shown: list[str]
    left: int
    words: str


def new(folder: Path, level: int, seed: int | None, edition: int | None = None) -> tuple[Case, int]:
    """Write a practice case, and return it with its edition.

    With no seed, it is any of the newest edition. A seed alone keeps its case of the first.
    """
    if edition is None:
        edition = newest_edition() if seed is None else 1
    case = draw(level, secrets.randbelow(10**6) if seed is None else seed, edition)
    write(case, folder, practice=True)
    return case, edition


def check(folder: Path) -> Checked:
    marker = Marker.read(folder)
    if not marker.practice:
        return Checked(False, *ready_to_hand_in(marker.family, folder))
    if problem := read_form(folder).problem:
        return Checked(True, False, problem)
    case = marker.case("marks")
    marks = mark(case, folder)
    if passed := marks.diagnosed and marks.repaired:
        marker.save(folder, solved=True)
    debrief = advice.debrief(case) if passed else None
    return Checked(True, passed, marks.message, marks.diagnosed, marks.repaired, debrief)


def hints(folder: Path, count: int | None = None) -> Hints:
    """One more than last time, or the first `count`."""
    marker = Marker.read(folder)
    if not marker.practice:
        hint = advice.first_hint(marker.family)
        words = f"{textwrap.fill(hint, 100)}\n\nThis is an assigned case, so it has no other hint."
        return Hints([hint], 0, words)
    every = advice.hints(marker.case("hints"))
    shown = every[: marker.hints + 1 if count is None else max(count, 1)]
    marker.save(folder, hints=max(marker.hints, len(shown)))
    lines = [f"Hint {n} of {len(every)}: {hint}" for n, hint in enumerate(shown, 1)]
    words = "\n\n".join(textwrap.fill(line, 100) for line in lines)
    return Hints(shown, len(every) - len(shown), words)
