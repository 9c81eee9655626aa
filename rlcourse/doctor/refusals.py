"""What the user is told where a write is refused, and where none can be."""

import os
import re
from pathlib import Path

from rlcourse._system import confinement
from rlcourse._system.words import printable
from rlcourse.doctor.probe.copies import inside

UNCONFINED = (
    "This system cannot refuse a script's writes. The doctor runs a copy of your project, but "
    "workers, other programs and compiled libraries could still change real files."
)
_DENIED = re.compile(r"Permission denied|Operation not permitted")
# How the end of a worker or of another program shows in the script.
_ELSEWHERE = re.compile(r"EOFError|ConnectionResetError|BrokenPipeError|CalledProcessError")
_ABSOLUTE = re.compile(r"(?<![\w.])(?:[A-Z]:)?[\\/][^\s'\",:]+")


def refusal(crash: str, output: str, copy: Path) -> str | None:
    """What to say instead, if the script crashed because it was kept from the real files."""
    error = crash.rpartition("Traceback (most recent call last):")[2]
    lines = [*error.splitlines(), *(output.splitlines()[::-1] if _ELSEWHERE.search(error) else ())]
    for line in lines:
        if line.startswith(" "):  # a traceback's source code
            continue
        if (_DENIED.search(line) and confinement.available()) or _misses_the_copy(line, copy):
            return (
                f'It stopped at "{printable(line[:500])}". The doctor refuses writes that would '
                "reach your real files, so this need be no fault of the script's. For this check, "
                "have it write to a new folder, by a relative path."
            )
    return None


def _misses_the_copy(line: str, copy: Path) -> bool:
    """Whether it names a real folder that the script has made, and so only in the copy."""
    folders = (Path(name).parent for name in _ABSOLUTE.findall(line))
    is_folder = os.path.isdir  # unlike Path's, it takes names that are too long
    return any(is_folder(inside(copy, folder)) and not is_folder(folder) for folder in folders)
