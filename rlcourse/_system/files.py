"""Writing files so that a crash or a full disk never leaves half of one."""

from __future__ import annotations

import contextlib
import itertools
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

from rlcourse._system.errors import UsageError


def scratch_name(path: Path) -> Path:
    """A hidden, unused name beside `path`: a rename is atomic only within one file system."""
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replace `path` with `content`, or leave it as it was. Text is written as UTF-8."""
    path = path.resolve()  # write through a link, not over it
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = scratch_name(path)
    try:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)
        if path.exists():
            shutil.copymode(path, scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def unused_name(path: Path) -> Path:
    """`path` if nothing is there, else the first free one of name-2, name-3, ..."""
    numbered = (path.with_name(f"{path.stem}-{n}{path.suffix}") for n in itertools.count(2))
    return next(p for p in itertools.chain([path], numbered) if not p.exists())


@contextlib.contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Turn a failure to write in this block into one line that names the folder."""
    try:
        yield
    except OSError as error:
        message = f"Cannot write to {folder}: {error.strerror}. Choose another folder."
        raise UsageError(message) from error
