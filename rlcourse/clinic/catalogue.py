"""The healthy scripts, and the faults that can be planted in them, read from `scripts/`."""

import functools
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SCRIPTS = Path(__file__).parent / "scripts"
Edits = Sequence[Sequence[str]]  # pairs of an old text and a new one


@dataclass(frozen=True, eq=False)
class Fault:
    """A silent bug, as edits to a healthy script.

    Attributes:
        level: 1 if the curves show it plainly, else 2.
        measure: An experiment that exposes it, for a hint.
        why: What it does to learning, for the debrief.
        also: Other kinds that are a fair name for it.
        planted: Whether it is the bug that the lesson called `lesson` plants.
        edition: The first edition of the catalogue that can deal it.
    """

    name: str
    kind: str
    level: int
    lesson: str
    measure: str
    why: str
    edits: Edits
    also: Sequence[str] = ()
    planted: bool = False
    edition: int = 1


@dataclass(frozen=True, eq=False)
class Family:
    """One healthy script.

    Attributes:
        score, gauge: The names of the two columns of its log.
        meant: What it should do, exactly enough to decide what a repair is.
        question: A first hint, which fits every case.
        rewrites: Edits that change no bit of a run.
        pairs: The faults that level 3 combines.
    """

    name: str
    title: str
    lessons: Sequence[str]
    score: str
    gauge: str
    meant: str
    question: str
    rewrites: Edits
    pairs: Sequence[Sequence[str]]
    faults: dict[str, Fault]
    healthy: str
    more_is_better: bool = True

    def broken(self, faults: Iterable[str]) -> str:
        return edited(self.healthy, [edit for name in faults for edit in self.faults[name].edits])


@functools.cache
def families() -> dict[str, Family]:
    found = {}
    for path in sorted(SCRIPTS.glob("*.toml")):
        record = tomllib.loads(path.read_text("utf-8"))
        faults = {name: Fault(name, **entry) for name, entry in record.pop("fault").items()}
        healthy = path.with_suffix(".py.txt").read_text("utf-8")
        found[path.stem] = Family(path.stem, **record, faults=faults, healthy=healthy)
    return found


def newest_edition() -> int:
    return max(fault.edition for family in families().values() for fault in family.faults.values())


def edited(text: str, edits: Edits) -> str:
    """`text` with each edit made. One that missed would plant the wrong bug, so it raises."""
    for old, new in edits:
        if text.count(old) != 1:
            raise ValueError(f"{old!r} is in the script {text.count(old)} times, and not once.")
        text = text.replace(old, new)
    return text


def load(text: str) -> dict[str, Any]:
    """The names that one of our own scripts defines. A learner's runs only in a child."""
    names: dict[str, Any] = {"__name__": "train"}
    exec(compile(text, "train.py", "exec"), names)
    return names
