"""A learner's own copy of the notebooks and exercises. See docs/formats.md."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlcourse._system.errors import UsageError
from rlcourse._system.files import unused_name, write_atomically, writing_to
from rlcourse._system.formats import NewerFormatError, check_format
from rlcourse.course.syllabus import Lesson

FORMAT = 2
MARKER = ".rlcourse-workspace.json"
VARIABLE = "RLCOURSE_WORKSPACE"


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def find(cls) -> "Workspace | None":
        """The one that the variable names, else the nearest from the current folder upward."""
        if named := os.environ.get(VARIABLE):
            candidates = [Path(named).expanduser().resolve()]
        else:
            here = Path.cwd()
            candidates = [p for top in (here, *here.parents) for p in (top, top / "workspace")]
        # Unlike Path.is_file, this is quiet about a folder that may not be entered.
        return next((cls(p) for p in candidates if os.path.isfile(p / MARKER)), None)  # noqa: PTH113

    @classmethod
    def require(cls) -> "Workspace":
        if found := cls.find():
            return found
        raise UsageError("There is no workspace here. Go to yours, or make one: rlcourse start")

    @classmethod
    def default(cls) -> "Workspace":
        """The one that is found, or where a new one goes."""
        return cls.find() or cls(Path(os.environ.get(VARIABLE) or "workspace").expanduser())

    def exercise_file(self, lesson: Lesson) -> Path:
        return find_file(self.root / "exercises", lesson.file)

    def write(self, path: Path, content: str | bytes, *, keep: bool = False) -> Path | None:
        """Replace one of its files. With `keep`, returns where the old one went."""
        backup = None
        with writing_to(self.root):
            if keep and path.exists():
                backup = unused_name(self.root / "backups" / path.name)
                write_atomically(backup, path.read_bytes())
            write_atomically(path, content)
        return backup

    def recall(self, topic: str) -> dict[str, Any]:
        """What the marker file holds on "copied", "cells", "hints", "predictions" or "results"."""
        return self._record().get(topic, {})

    def remember(self, topic: str, entries: dict[str, Any]) -> None:
        record = self._record()
        record[topic] = record.get(topic, {}) | entries
        self.write(self.root / MARKER, json.dumps({"format": FORMAT} | record, indent=1))

    def _record(self) -> dict[str, dict[str, Any]]:
        try:
            record = json.loads((self.root / MARKER).read_bytes())
            check_format(record["format"], FORMAT, self.root)
        except NewerFormatError:
            raise
        except (OSError, ValueError, LookupError, TypeError):
            return {}  # no answer is only here, and without it every file counts as edited
        return {topic: entries for topic, entries in record.items() if isinstance(entries, dict)}


def find_file(folder: Path, name: str) -> Path:
    """`folder / name`, or the file there whose name differs only in letter case."""
    if folder.is_dir() and not (folder / name).exists():
        return next((p for p in sorted(folder.iterdir()) if p.name.lower() == name), folder / name)
    return folder / name


def digest(content: str | bytes) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()
