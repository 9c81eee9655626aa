"""Every version of an answer that was saved, graded or replaced. See docs/formats.md."""

import contextlib
import difflib
import itertools
import re
import time
from dataclasses import dataclass, replace
from pathlib import Path

from rlcourse._system.errors import UsageError
from rlcourse._system.files import write_atomically, writing_to
from rlcourse.course.source import Source
from rlcourse.course.syllabus import Exercise
from rlcourse.course.workspace import Workspace

_HEADING = re.compile(r"# (.+) \| from the (\w+) \| (.+)\n")


@dataclass(frozen=True)
class Version:
    number: int
    time: str
    origin: str  # "cell" or "file"
    grade: str
    text: str

    def __str__(self) -> str:
        return f"version {self.number} ({self.time}, from the {self.origin}, {self.grade})"

    def stored(self) -> str:
        return f"# {self.time} | from the {self.origin} | {self.grade}\n{self.text}\n"


class History:
    """One exercise's versions, each a Python file of its own. None is ever removed."""

    def __init__(self, workspace: Workspace, exercise: Exercise) -> None:
        self._name, self._root = exercise.name, workspace.root
        self._folder = workspace.root / "history" / exercise.name

    def versions(self) -> list[Version]:
        """Oldest first. A file that was damaged by hand is passed over, and left as it is."""
        found = []
        for path in self._folder.glob("*.py"):
            with contextlib.suppress(OSError, SyntaxError, ValueError):
                stored = Source.read(path).text
                if heading := _HEADING.match(stored):
                    when, origin, grade = heading.groups()
                    text = stored[heading.end() :].strip("\n")
                    found.append(Version(int(path.stem), when, origin, grade, text))
        return sorted(found, key=lambda version: version.number)

    def version(self, number: int) -> Version:
        by_number = {version.number: version for version in self.versions()}
        if number not in by_number:
            there = f"Choose from 1 to {max(by_number)}." if by_number else "It has none yet."
            raise UsageError(f"{self._name} has no version {number!r}. {there}")
        return by_number[number]

    def listing(self, number: int | None = None) -> str:
        """One version in full, or all of them, each with what it changed in the one before."""
        if number is not None:
            return self.version(number).stored().rstrip()
        lines, before = list[str](), None
        for version in self.versions():
            now = version.text.split("\n")
            diff = list(difflib.unified_diff(before or now, now, n=0, lineterm=""))[2:]
            changes = [f"  {line}" for line in diff if not line.startswith("@@")]
            lines += [f"{self._name}, {version}", *changes[:8], *["  ..."] * (len(changes) > 8)]
            before = now
        return "\n".join(lines) or f"{self._name} has no version yet."

    def keep(self, text: str, origin: str, grade: str = "") -> Version:
        """The version with this text, made if it is new. A `grade` replaces its last one."""
        version = next((v for v in self.versions() if v.text == text), None)
        if version and grade in ("", version.grade):
            return version
        with writing_to(self._root):
            when = time.strftime("%Y-%m-%d %H:%M")
            version = version or Version(self._reserve(), when, origin, "not graded", text)
            version = replace(version, grade=grade or version.grade)
            write_atomically(self._path(version.number), version.stored())
        return version

    def _reserve(self) -> int:
        """A kernel and `grade --watch` may both want the next number."""
        self._folder.mkdir(parents=True, exist_ok=True)
        taken = [int(p.stem) for p in self._folder.glob("*.py") if p.stem.isdecimal()]
        for number in itertools.count(max(taken, default=0) + 1):
            with contextlib.suppress(FileExistsError):
                self._path(number).touch(exist_ok=False)
                break
        return number

    def _path(self, number: int) -> Path:
        return self._folder / f"{number}.py"
