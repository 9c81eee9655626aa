"""Replacing several files of a folder as one, whenever the process is killed.

The new files gather in `.next`, which appears by one rename, and then move to their places.
Until one has moved, a reader takes it from there.
"""

import os
import shutil
from pathlib import Path

NEXT, DRAFT = ".next", ".draft"


def write_durably(path: Path, content: bytes, start: int = 0) -> None:
    """Write from the byte `start` on, and wait for the disk, so that a power cut finds it there."""
    with path.open("r+b" if start else "wb") as file:
        file.seek(start)
        file.truncate()
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def commit(folder: Path, files: dict[str, bytes]) -> None:
    finish(folder)
    draft = folder / DRAFT
    shutil.rmtree(draft, ignore_errors=True)
    try:
        draft.mkdir()
        for name, content in files.items():
            write_durably(draft / name, content)
        draft.rename(folder / NEXT)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    finish(folder)


def finish(folder: Path) -> None:
    if (waiting := folder / NEXT).is_dir() and not waiting.is_symlink():
        for path in sorted(waiting.iterdir(), key=lambda path: path.name == "run.json"):
            path.replace(folder / path.name)
        waiting.rmdir()


def read(folder: Path, name: str) -> bytes:
    try:
        return (folder / NEXT / name).read_bytes()
    except FileNotFoundError:
        return (folder / name).read_bytes()
