"""What an answer is doing, kept in files as it runs, since a child that is killed sends no reply.

One file has the case's prints. The other has its number, and then the stack ten times a second.
"""

import contextlib
import faulthandler
import itertools
import os
import re
import sys
import threading
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rlcourse.grading.frames import Frame, frame_at, learners_frames
from rlcourse.grading.printing import excerpt

_STACKS, _PRINTS = "stacks.txt", "prints.txt"
_EVERY = 0.1  # seconds
_STUCK = 1.0  # seconds without a look, after which the answer must be inside one long C call
_HEAD = "(most recent call first)"
_DUMPED = re.compile(r'^  File "(.*)", line (\d+) in (.*)\n', re.MULTILINE)
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8})")


class Trail:
    """The child's side. A fork of the child, which shares the files, writes nothing."""

    def __init__(self, stacks: int, prints: int) -> None:
        self._stacks, self._prints, self._owner = stacks, prints, os.getpid()

    def begin(self, number: int) -> None:
        """Forget the case before this one."""
        if os.getpid() == self._owner:
            os.ftruncate(self._prints, 0)
            os.ftruncate(self._stacks, 0)
            os.write(self._stacks, f"\ncase {number}\n".encode())

    def echo(self, text: str) -> None:
        if os.getpid() == self._owner:
            os.write(self._prints, text.encode(errors="replace"))


@contextlib.contextmanager
def leaving_trail(folder: Path) -> Iterator[Trail]:
    done, thread = threading.Event(), threading.get_ident()

    def look() -> None:
        # A C call can keep this thread from running. Then faulthandler's own, which needs no lock,
        # takes over. It would not be safe while the stack changes, so it is always put off.
        faulthandler.dump_traceback_later(_STUCK, file=stacks)
        while not done.wait(_EVERY):
            faulthandler.dump_traceback_later(_STUCK, file=stacks)
            os.write(stacks, _dump(thread))
        faulthandler.cancel_dump_traceback_later()

    with contextlib.ExitStack() as cleanup:
        stacks, prints = (
            cleanup.enter_context((folder / name).open("ab", buffering=0)).fileno()
            for name in (_STACKS, _PRINTS)
        )
        for descriptor in (stacks, prints):
            cleanup.callback(os.ftruncate, descriptor, 0)
        faulthandler.enable(stacks)  # for a crash in a library
        cleanup.callback(faulthandler.disable)
        looking = threading.Thread(target=look, daemon=True)
        looking.start()
        cleanup.callback(looking.join)
        cleanup.callback(done.set)
        yield Trail(stacks, prints)


def read_trail(folder: Path, filename: str) -> dict[str, Any]:
    """The case's number, its prints, and where the code of this exercise file was last seen."""
    try:
        stacks, prints = _read(folder / _STACKS), _read(folder / _PRINTS)
    except OSError:  # it was stopped before it began
        return {}
    begun = re.search(r"(?m)^case (\d+)$", stacks)
    latest_first = reversed(stacks.split(_HEAD))
    seen = (learners_frames(_parsed(dump, filename), filename) for dump in latest_first)
    frames = next(filter(None, seen), [])
    return {"case": begun and int(begun[1]), "frames": frames, "printed": excerpt(prints)}


def _read(path: Path) -> str:
    """The child could leave a link to a file that only this process may read, or a pipe."""
    wary = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
    with os.fdopen(os.open(path, os.O_RDONLY | wary), "rb") as file:
        return (file.read() or b"").decode(errors="replace")


def _dump(thread: int) -> bytes:
    """The thread's stack as faulthandler would write it, but with a line for every frame."""
    walk = itertools.islice(traceback.walk_stack(sys._current_frames()[thread]), 100)
    stack = (frame_at(frame.f_code, frame.f_lasti, line) for frame, line in walk)
    lines = (f'  File "{x.file}", line {x.line} in {x.function}\n' for x in stack)
    return f"{_HEAD}\n{''.join(lines)}".encode("ascii", "backslashreplace")


def _parsed(dump: str, filename: str) -> Iterator[Frame]:
    """Outermost first. A dump escapes all that is not ASCII, and leaves a backslash as it is."""
    folder = filename.removesuffix(Path(filename).name)
    dumped = folder.encode("ascii", "backslashreplace").decode()
    for file, line, function in reversed(_DUMPED.findall(dump)):
        if file.startswith(dumped):
            yield Frame(folder + _unescaped(file[len(dumped) :]), int(line), _unescaped(function))


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda escape: chr(int(escape[1][1:], 16)), text)
