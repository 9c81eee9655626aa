"""Having the operating system refuse a program's writes outside a few folders.

Start the program with `confined` (macOS), and have it call `confine` first thing (Linux). This
guards against accidents: reading, the network and other processes stay open to it.
"""

from __future__ import annotations

import ctypes
import functools
import os
import struct
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

# From linux/landlock.h and linux/prctl.h. The calls have these numbers on x86 and Arm alike.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION, _PATH_BENEATH, _SET_NO_NEW_PRIVS = 1, 1, 38
_WRITE_FILE, _REFER, _TRUNCATE = 1 << 1, 1 << 13, 1 << 14
_REMOVE_AND_MAKE = sum(1 << bit for bit in range(4, 13))
_RIGHTS_BY_VERSION = (_WRITE_FILE | _REMOVE_AND_MAKE, _REFER, _TRUNCATE)  # what each one added
_CAPABILITY_VERSION, _READ_ANY_FILE = 0x20080522, 1 << 2  # from linux/capability.h


@functools.cache
def available() -> bool:
    """Whether this system can refuse every write: macOS, and Linux from 6.2 with Landlock on."""
    if sys.platform == "darwin":  # it fails inside another sandbox
        return (
            subprocess.run(_sandboxed(["/usr/bin/true"], []), capture_output=True).returncode == 0
        )
    return _landlock_version() >= len(_RIGHTS_BY_VERSION)


def confine(writable: Sequence[Path]) -> None:
    """On Linux, give up changing files outside these folders, which must exist.

    That binds this thread, and the threads and processes that it starts later, so call it before
    any are started. Files that are open stay writable, and so do devices and shared memory.
    Landlock never refuses `chmod` or `utime`, nor `truncate` before Linux 6.2.
    """
    rights = sum(_RIGHTS_BY_VERSION[: _landlock_version()])
    if sys.platform != "linux" or not rights:
        return
    # CUDA names its threads through /proc, and does not start if it cannot.
    system = {"/dev": _WRITE_FILE, "/proc": _WRITE_FILE | _TRUNCATE, "/dev/shm": rights}
    rules = [(Path(name), allowed) for name, allowed in system.items() if Path(name).is_dir()]
    ruleset = _call("syscall", _CREATE_RULESET, struct.pack("=Q", rights), 8, 0)
    for folder, allowed in [*rules, *((folder, rights) for folder in writable)]:
        descriptor = os.open(folder, os.O_PATH)
        rule = struct.pack("=Qi", allowed & rights, descriptor)
        _call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, rule, 0)
        os.close(descriptor)
    _call("prctl", _SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    _call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def confined(command: Sequence[str], writable: Sequence[Path]) -> list[str]:
    """On macOS, the command such that it can change files only in these folders."""
    if sys.platform == "darwin" and available():
        return _sandboxed(command, writable)
    return list(command)


def become(user: str, home: Path) -> None:
    """On Linux, go from root to this user, who is given `home`. There is no way back."""
    if sys.platform == "linux":
        import pwd

        entry = pwd.getpwnam(user)
        os.chown(home, entry.pw_uid, -1)
        os.setgroups([])
        os.setgid(entry.pw_gid)
        os.setuid(entry.pw_uid)
        os.environ["HOME"] = str(home)


def give_up_capabilities() -> None:
    """With them, root can read another process's variables in /proc, whatever Landlock says."""
    if sys.platform == "linux" and os.geteuid() == 0:
        header = struct.pack("=Ii", _CAPABILITY_VERSION, 0)
        libc, sets = ctypes.CDLL(None, use_errno=True), (ctypes.c_uint32 * 6)()
        libc.capget(ctypes.create_string_buffer(header), sets)
        kept = sets[1] & _READ_ANY_FILE  # Python may be installed in somebody's home
        if libc.capset(ctypes.create_string_buffer(header), (ctypes.c_uint32 * 6)(kept, kept)):
            raise OSError(ctypes.get_errno(), "capset")


def _sandboxed(command: Sequence[str], writable: Sequence[Path]) -> list[str]:
    # The last rule that matches wins, and rules see paths with their links resolved.
    profile, parameters = "(version 1) (allow default) (deny file-write*) (allow file-write*", []
    for number, folder in enumerate([Path("/dev"), *writable]):
        profile += f' (subpath (param "FOLDER_{number}"))'
        parameters += ["-D", f"FOLDER_{number}={folder.resolve()}"]
    return ["/usr/bin/sandbox-exec", "-p", profile + ")", *parameters, "--", *command]


def _landlock_version() -> int:
    """0 where the kernel lacks it, has it switched off, or a container hides it."""
    if sys.platform != "linux":
        return 0
    try:
        return _call("syscall", _CREATE_RULESET, 0, 0, _ASK_VERSION)
    except OSError:
        return 0


def _call(function: str, *args: int | bytes) -> int:
    words = [ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args]
    result: int = getattr(ctypes.CDLL(None, use_errno=True), function)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"Landlock: {os.strerror(ctypes.get_errno())}")
    return result
