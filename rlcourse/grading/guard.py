"""Keeping somebody else's code from the marker's variables and files. A learner's own is free."""

import contextlib
import ctypes
import os
import struct
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import TypedDict

from rlcourse.core.confinement import confine

# What Python and the libraries need in order to start, on Linux, macOS and Windows.
_VARIABLES = """
    PATH HOME USER LOGNAME LANG LC_ALL LC_CTYPE TZ TMPDIR LD_LIBRARY_PATH DYLD_LIBRARY_PATH
    PYTHONHOME PYTHONUTF8 CUDA_VISIBLE_DEVICES KMP_DUPLICATE_LIB_OK
    SYSTEMROOT SYSTEMDRIVE WINDIR COMSPEC PATHEXT TEMP TMP USERNAME USERPROFILE
    NUMBER_OF_PROCESSORS PROCESSOR_ARCHITECTURE
"""
_CAPABILITY_VERSION, _READ_ANY_FILE = 0x20080522, 1 << 2  # from linux/capability.h


class Guard(TypedDict):
    writable: list[str]  # besides the child's scratch folder
    user: str | None


current: ContextVar[Guard | None] = ContextVar("guard", default=None)


@contextlib.contextmanager
def guarding(writable: list[Path], user: str | None = None) -> Iterator[None]:
    """Guard the children that this thread starts meanwhile. Only root can name a `user` for them.

    The folders become that user's.
    """
    _hand_over(writable, user)
    before = current.set(Guard(writable=list(map(str, writable)), user=user))
    try:
        yield
    finally:
        current.reset(before)


def allowed_variables() -> dict[str, str]:
    return {name: os.environ[name] for name in _VARIABLES.split() if name in os.environ}


def obey(guard: Guard, folder: Path) -> None:
    """In the child, whose scratch folder holds `folder`. There is no way back."""
    if sys.platform != "linux":  # on macOS, the command that started it has done this
        return
    import pwd

    _hand_over([folder, folder.parent], guard["user"])
    confine([folder.parent, *map(Path, guard["writable"])])
    if guard["user"]:
        user = pwd.getpwnam(guard["user"])
        os.setgroups([])
        os.setgid(user.pw_gid)
        os.setuid(user.pw_uid)
        os.environ["HOME"] = str(folder.parent)
    elif os.geteuid() == 0:
        _give_up_capabilities()


def _hand_over(folders: list[Path], user: str | None) -> None:
    if user and sys.platform != "win32":
        import pwd

        for folder in folders:
            os.chown(folder, pwd.getpwnam(user).pw_uid, -1)


def _give_up_capabilities() -> None:
    """With them, root can read another process's variables in /proc, whatever Landlock says."""
    libc = ctypes.CDLL(None, use_errno=True)
    header = ctypes.create_string_buffer(struct.pack("=Ii", _CAPABILITY_VERSION, 0))
    sets = (ctypes.c_uint32 * 6)()
    libc.capget(header, sets)
    kept = sets[1] & _READ_ANY_FILE  # Python may be installed in somebody's home
    if libc.capset(header, (ctypes.c_uint32 * 6)(kept, kept)):
        raise OSError(ctypes.get_errno(), "capset")
