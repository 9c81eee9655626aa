"""Keeping somebody else's code from the marker's variables and files. A learner's own is free."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

# What Python and the libraries need in order to start, on Linux, macOS and Windows.
_VARIABLES = """
    PATH HOME USER LOGNAME LANG LC_ALL LC_CTYPE TZ TMPDIR LD_LIBRARY_PATH DYLD_LIBRARY_PATH
    PYTHONHOME PYTHONUTF8 CUDA_VISIBLE_DEVICES KMP_DUPLICATE_LIB_OK
    SYSTEMROOT SYSTEMDRIVE WINDIR COMSPEC PATHEXT TEMP TMP USERNAME USERPROFILE
    NUMBER_OF_PROCESSORS PROCESSOR_ARCHITECTURE
"""


class Guard(NamedTuple):
    writable: list[Path]  # besides the child's scratch folder
    user: str | None


current: ContextVar[Guard | None] = ContextVar("guard", default=None)


@contextlib.contextmanager
def guarding(writable: list[Path], user: str | None = None) -> Iterator[None]:
    """Guard the children that this thread starts meanwhile. Only root can name a `user` for them.

    The folders become that user's.
    """
    if user:
        for folder in writable:
            shutil.chown(folder, user)
    before = current.set(Guard(writable, user))
    try:
        yield
    finally:
        current.reset(before)


def allowed_variables() -> dict[str, str]:
    return {name: os.environ[name] for name in _VARIABLES.split() if name in os.environ}
