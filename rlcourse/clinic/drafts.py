"""A case's file, as a notebook's cells and an editor both change it. Neither undoes the other.

Each cell has a number, which stands for the text on which it and the file last agreed. A cell is
saved only if it has changed since then, and the file has not.
"""

import contextlib
import difflib
import json
import secrets
from dataclasses import dataclass
from pathlib import Path

from rlcourse._system.errors import unknown
from rlcourse._system.files import write_atomically
from rlcourse.clinic.folder import SCRIPT, Marker
from rlcourse.clinic.form import FORM, as_text
from rlcourse.course.workspace import digest, find_file

RECORD, VERSIONS = ".rlcourse-cells.json", "versions"
CHOSEN = "over "  # before a digest: the learner has seen that text, and wants it replaced


@dataclass(frozen=True)
class Draft:
    folder: Path
    name: str

    def __post_init__(self) -> None:
        if self.name not in (SCRIPT, FORM):
            raise unknown("file", str(self.name), (SCRIPT, FORM))
        Marker.read(self.folder)

    @property
    def text(self) -> str:
        path = find_file(self.folder, self.name)
        return _tidy(as_text(path.read_bytes(), self.name) if path.exists() else "")

    def new_cell(self, *, chosen: bool = False) -> str:
        """A number for a cell that starts from the file as it is, or is `chosen` to replace it."""
        # Not counted, since a notebook's cells can outlive the record, as they do on Colab.
        number = str(secrets.randbelow(10**6))
        self._agree(number, CHOSEN * chosen + digest(self.text))
        return number

    def save(self, number: str, text: str, *, may_go_back: bool) -> bool:
        """Whether the file holds the cell's `text` afterwards.

        An earlier version is an undo if `may_go_back`. Otherwise it is a cell that was left behind,
        as in a notebook that was closed without saving.
        """
        text, now, agreed = _tidy(text), digest(self.text), self._record().get(number)
        if text != self.text:
            is_edit = agreed == now and (may_go_back or not self._version(text).exists())
            # The file has gone back to a text that this cell replaced, as after a stale save.
            mends = agreed == digest(text) == self._record().get(self.name)
            if not (
                is_edit or (mends and self._version(self.text).exists()) or agreed == CHOSEN + now
            ):
                return False
            path = find_file(self.folder, self.name)
            if path.exists():
                write_atomically(self._version(self.text), path.read_bytes())
            write_atomically(self._version(text), text)  # an editor may yet save over it
            write_atomically(path, text)
            self._agree(self.name, digest(text))  # the latest that any cell saved
        self._agree(number, digest(text))
        return True

    def difference(self, text: str) -> str:
        """From the file to a cell's `text`."""
        sides = self.text.splitlines(), _tidy(text).splitlines()
        return "\n".join(difflib.unified_diff(*sides, "the file", "this cell", n=1, lineterm=""))

    def _version(self, text: str) -> Path:
        return self.folder / VERSIONS / self.name.replace(".", f"-{digest(text)[:8]}.")

    def _agree(self, number: str, on: str) -> None:
        write_atomically(self.folder / RECORD, json.dumps(self._record() | {number: on}, indent=1))

    def _record(self) -> dict[str, str]:
        with contextlib.suppress(OSError, ValueError, TypeError):
            return dict(json.loads((self.folder / RECORD).read_bytes()))
        return {}  # without it, every cell that differs from its file asks first


def _tidy(text: str) -> str:
    """A cell and an editor may differ in the blank space that they leave at the ends."""
    return text.lstrip("\n").rstrip() + "\n"
