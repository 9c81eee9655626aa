"""The folder that grading writes to. It remembers marks, and which files are still as written."""

import contextlib
import hmac
import itertools
import json
import os
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from rlcourse._system.files import write_atomically
from rlcourse._system.formats import check_format
from rlcourse.classroom.roster import Student
from rlcourse.classroom.secret import Key
from rlcourse.course.workspace import digest

FORMAT = 2
_STATE = ".rlcourse-class/written.json"


@dataclass
class State:
    """`written.json`. Format 1 had only `files`, with one hash each."""

    format: int = FORMAT
    assignment: dict[str, Any] = field(default_factory=dict)  # whose folder this is
    exports: list[dict[str, Any]] = field(default_factory=list)  # the latest last
    files: dict[str, list[str]] = field(default_factory=dict)  # the hashes of what was written
    offered: dict[str, list[float]] = field(default_factory=dict)  # to a platform, by student id


def read_state(folder: Path) -> State:
    """A damaged one is an empty one, so that every file then counts as the user's own."""
    record = _read(folder / _STATE)
    with contextlib.suppress(TypeError, AttributeError, KeyError):
        check_format(record["format"], FORMAT, folder)
        state = State(**record)
        if state.format == 1:
            state.files = {name: [one] for name, one in record["files"].items()}
        return state
    return State()


def seen_from(folder: Path, path: Path) -> str:
    """A path that stays right when both are moved together."""
    with contextlib.suppress(ValueError):  # on another drive
        return Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()
    return str(path.resolve())


class Outputs:
    def __init__(self, folder: Path, key: Key) -> None:
        self.folder, self._key = folder, key
        self.state = read_state(folder)
        self._marks = (folder / _STATE).parent
        self._planned: dict[str, bytes] = {}

    def recall(self, task: str) -> Any:
        """What was remembered of this task, or None. A record that was altered is none."""
        record = _read(self._marks / f"{task}.json")
        seal = self._seal(task, record.get("marks"))
        return (
            record["marks"] if hmac.compare_digest(seal, ascii(record.get("seal"))[1:-1]) else None
        )

    def remember(self, task: str, marks: Any) -> None:
        record = {"format": FORMAT, "marks": marks, "seal": self._seal(task, marks)}
        write_atomically(self._marks / f"{task}.json", json.dumps(record))

    def plan(self, name: str, content: bytes, notes: list[str]) -> Path:
        """Where `finish` will write it. If somebody has edited `name`, this goes to name-2."""
        wanted = self.folder / name
        others = (wanted.with_stem(f"{wanted.stem}-{n}") for n in itertools.count(2))
        for path in itertools.chain([wanted], others):
            known = path.relative_to(self.folder).as_posix()
            ours, new = self.state.files.get(known, []), digest(content)
            edited = _hash_of(path) not in (None, new, *ours)
            if known not in self._planned and (not edited or ours == [new]):  # or nothing is new
                break
        if path != wanted:
            notes.append(f"{name} holds changes of yours, and was kept. The new one is {known}.")
        self._planned[known] = content
        return path

    def finish(self) -> None:
        """Write what was planned, and remove what is outdated and nobody has edited."""
        files = self.state.files
        for known, content in self._planned.items():
            files[known] = list(dict.fromkeys([*files.get(known, []), digest(content)]))
        self.save()  # after a kill from here on, the old and the new are both known as ours
        for known, ours in list(files.items()):
            path, new = self.folder / known, self._planned.get(known)
            there = _hash_of(path)
            if new is not None:
                if there in (None, *ours) and there != digest(new):
                    write_atomically(path, new)
                files[known] = [digest(new)]
            elif there in (None, *ours):
                path.unlink(missing_ok=True)
                del files[known]
        self.save()

    def save(self) -> None:
        record = asdict(self.state) | {"format": FORMAT}
        write_atomically(self.folder / _STATE, json.dumps(record, indent=1, sort_keys=True))

    def _seal(self, task: str, marks: Any) -> str:
        return self._key.digest("seal", task, marks).hex()


def file_names(students: Iterable[Student]) -> list[str]:
    """A name for each student's file, that is safe and distinct on every system."""
    names: dict[str, None] = {}
    for student in students:
        text = f"{student.id} {student.name if student.name != student.id else ''}"
        plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
        name = "-".join(re.findall(r"[a-z0-9]+", plain))[:60]
        while not name or name in names or re.fullmatch(r"con|prn|aux|nul|(com|lpt)\d", name):
            name = f"{name}_{digest(text)[:6]}"
        names[name] = None
    return list(names)


def _hash_of(path: Path) -> str | None:
    return digest(path.read_bytes()) if path.exists() else None


def _read(path: Path) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError, RecursionError):
        if isinstance(record := json.loads(path.read_bytes()), dict):
            return record
    return {}
