"""Starting the child of `isolation.py`, and leaving no process behind.

Importing torch is most of a child's cost, so on Linux a server imports it once and forks. A server
has one child at a time, and only hands it two pipes: it never sees a request or a reply.
"""

import atexit
import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import psutil

from rlcourse.core.confinement import confined
from rlcourse.core.processes import descendants, kill, marked
from rlcourse.grading import guard

FORK = sys.platform == "linux"  # on macOS, forking after such imports is unsafe
MARK = "RLCOURSE_ISOLATED"  # in the environment of all that a child starts
SWEEP_SECONDS = 5

_idle: list["_Server"] = []


class Launched(NamedTuple):
    requests: IO[bytes]
    replies: IO[bytes]
    family: Callable[[], list[psutil.Process]]  # the child, and all that it started
    last_words: Callable[[], str]  # why it did not start


def launch(folder: Path, preload: list[str]) -> contextlib.AbstractContextManager[Launched]:
    """A child that works in `folder`. It writes its process id once it is ready."""
    order = {"folder": str(folder), "preload": preload, "guard": guard.current.get()}
    return (_forked if FORK else _spawned)(order)


def import_path() -> list[str]:
    return [str(Path(entry).resolve()) for entry in sys.path if entry]


@atexit.register
def stop_servers() -> None:
    """End the fork servers that are not in use. A later call starts another."""
    while _idle:
        _idle.pop().close(search=False)


class _Python:
    """A new interpreter that runs `worker.py`."""

    def __init__(self, *arguments: str, writable: Sequence[Path] = (), **pipes: Any) -> None:
        self.guarded = bool(guard.current.get())
        self._mark = uuid.uuid4().hex
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - `close` closes it
        environment = (guard.allowed_variables() if self.guarded else os.environ.copy()) | {
            MARK: self._mark,
            "PYTHONPATH": os.pathsep.join(import_path()),
            "PYTHONSAFEPATH": "1",
            "MPLBACKEND": "agg",
            "OMP_NUM_THREADS": "1",
        }
        command = [sys.executable, "-m", "rlcourse.grading.worker", *arguments]
        self.process = psutil.Popen(
            confined(command, writable) if writable else command,
            stderr=self._log,
            cwd=Path(sys.executable).anchor,
            env=environment,
            start_new_session=True,  # this or the next keeps Ctrl-C from it
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            **pipes,
        )

    def descendants(self) -> list[psutil.Process]:
        return descendants(self.process)

    def last_words(self) -> str:
        self._log.seek(0)
        return self._log.read().decode(errors="replace").strip().rpartition("\n")[2]

    def close(self, *, search: bool = True) -> None:
        """End it and its descendants. With `search`, also those that have lost their parent."""
        found = [*self.descendants(), self.process]
        for _ in range(20):  # one may start another while it is being found
            kill(found)
            self.process.wait()
            if not (found := list(marked(MARK, self._mark)) if search else []):
                break
        self._log.close()


class _Server(_Python):
    def __init__(self) -> None:
        self.line, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            super().__init__("serve", stdin=theirs, stdout=subprocess.DEVNULL)
        self.line.settimeout(SWEEP_SECONDS)

    def sweep(self) -> bool:
        """Have it end all its descendants. Returns whether it is fit for another child."""
        with contextlib.suppress(OSError):
            # With no descendant it is still importing, and the caller is in a hurry to leave.
            if self.descendants():
                self.line.send(b"sweep")
                return self.line.recv(16) == b"swept"
        return False

    def close(self, *, search: bool = True) -> None:
        super().close(search=search)
        self.line.close()


def _take_server() -> _Server:
    """A fork has its server's variables, so a guarded child needs a guarded server."""
    for server in [x for x in _idle[::-1] if x.guarded == bool(guard.current.get())]:
        with contextlib.suppress(ValueError):  # another thread has taken it
            _idle.remove(server)
            if server.process.poll() is None:
                return server
            server.close()
    return _Server()


@contextlib.contextmanager
def _forked(order: dict[str, Any]) -> Iterator[Launched]:
    server = _take_server()
    (their_requests, requests), (replies, their_replies) = os.pipe(), os.pipe()
    with _closing(os.fdopen(requests, "wb"), os.fdopen(replies, "rb")) as (ours_out, ours_in):
        try:
            with contextlib.suppress(OSError):  # a dead server shows as a child that never starts
                ends = [their_requests, their_replies]
                socket.send_fds(server.line, [json.dumps(order).encode()], ends)
            os.close(their_requests)
            os.close(their_replies)
            yield Launched(ours_out, ours_in, server.descendants, server.last_words)
        finally:
            if server.sweep():
                _idle.append(server)
            else:
                server.close()


@contextlib.contextmanager
def _spawned(order: dict[str, Any]) -> Iterator[Launched]:
    told = json.dumps(order | {"parent": os.getpid()})
    scratch = Path(order["folder"]).parent
    writable = [scratch, *map(Path, order["guard"]["writable"])] if order["guard"] else []
    python = _Python("work", told, writable=writable, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def family() -> list[psutil.Process]:  # on Windows, a venv's python is itself a launcher
        return [python.process, *python.descendants()]

    with _closing(python.process.stdin, python.process.stdout) as (requests, replies):
        try:
            yield Launched(requests, replies, family, python.last_words)
        finally:
            python.close()


@contextlib.contextmanager
def _closing(*pipes: Any) -> Iterator[tuple[Any, ...]]:
    try:
        yield pipes
    finally:
        for pipe in pipes:
            # Closing the buffer would wait for a thread that may be blocked in it.
            with contextlib.suppress(OSError):
                pipe.raw.close()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_idle.clear)  # those servers are the parent's
