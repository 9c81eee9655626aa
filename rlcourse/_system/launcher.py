"""Starting child processes for the grader and the doctor, and leaving nothing of them behind.

Importing torch is most of a child's cost. So on Linux a server imports it once and forks a keeper
for each child, which adopts the child's orphans and ends them. Neither sees a request or a reply.
Elsewhere each child is a new interpreter. `launcher_child.py` is the far side.
"""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

from rlcourse._system.confinement import confined
from rlcourse._system.errors import UsageError
from rlcourse._system.launcher_child import MARK, Order, calling, close_all, in_thread, main
from rlcourse._system.processes import descendants, kill, marked

FORK = sys.platform == "linux"  # on macOS, forking after such imports is unsafe
MAX_OUTPUT = 1 << 20  # bytes, from the end
SWEEP_SECONDS = 5
# One or the other keeps Ctrl-C from a process.
_APART: dict[str, Any] = {
    "start_new_session": True,
    "creationflags": getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
}


class Child:
    """A process, with a pipe each way and a scratch `folder`. It dies with its parent."""

    def __init__(self, scratch: Path | None) -> None:
        self._folder = tempfile.TemporaryDirectory(
            prefix="rlcourse-", dir=scratch, ignore_cleanup_errors=True
        )
        self.folder = Path(self._folder.name).resolve()
        self._order: Order = {"folder": str(self.folder), "litter": str(scratch or self.folder)}
        self._process: Any = None
        (stdin, requests), (replies, stdout), (output, stderr) = os.pipe(), os.pipe(), os.pipe()
        self.requests, self.replies = os.fdopen(requests, "wb"), os.fdopen(replies, "rb")
        self._streams, self._output = [stdin, stdout, stderr], bytearray()
        self._reader = in_thread(self._read, output)

    @property
    def status(self) -> int | None:
        """How it ended, if it has."""
        return self._process.poll()

    def family(self) -> list[psutil.Process]:
        """It, and all that it started."""
        return [self._process, *descendants(self._process)] if self._process else []

    def output(self) -> str:
        """The end of what it has printed."""
        if self.status is not None:
            self._reader.join(0.2)
        return bytes(self._output).decode(errors="replace")

    def close(self) -> None:
        """End it and all that it started, and remove its folder."""
        self._end()
        for pipe in (self.requests, self.replies):
            # Closing the buffer would wait for a thread that may be blocked in it.
            with contextlib.suppress(OSError):
                pipe.raw.close()
        self._folder.cleanup()

    def _end(self) -> None:
        _end_family(self._process, str(self.folder))

    def _read(self, descriptor: int) -> None:
        while chunk := os.read(descriptor, 1 << 16):
            self._output += chunk
            del self._output[:-MAX_OUTPUT]
        os.close(descriptor)


class _Spawned(Child):
    def __init__(self, launcher: "Launcher", order: Order, stdin: Any = None) -> None:
        super().__init__(launcher.scratch)
        order = order | self._order
        command = [launcher.python, "-c", calling(main, json.dumps(order))]
        if order.get("writable") is not None:
            command = confined(command, [*map(Path, [order["litter"], *order["writable"]])])
        try:
            self._process = psutil.Popen(
                command,
                stdin=stdin or self._streams[0],
                stdout=self._streams[1],
                stderr=self._streams[2],
                cwd=launcher.cwd,
                env={**launcher.environment(), MARK: str(self.folder)},
                **_APART,
            )
        finally:
            close_all(self._streams)


class _Fresh(_Spawned):
    """A second process, in our own Python, sees to it that this one dies with its parent."""

    def __init__(self, launcher: "Launcher", order: Order) -> None:
        super().__init__(launcher, order)
        ids, folders = (os.getpid(), self._process.pid), (str(self.folder), self._order["litter"])
        command = [sys.executable, "-Bc", calling(_outlive, *ids, *folders)]
        quiet = subprocess.DEVNULL
        self._keeper = psutil.Popen(
            command, stdin=quiet, stdout=quiet, stderr=quiet, cwd=self.folder.anchor, **_APART
        )

    def _end(self) -> None:
        super()._end()
        kill([self._keeper, *descendants(self._keeper)])  # on Windows a venv's Python is two
        self._keeper.wait()


class _Server(_Spawned):
    def __init__(self, launcher: "Launcher") -> None:
        self.owner = os.getpid()  # a fork of ours must leave it alone
        self.line, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            super().__init__(launcher, {}, stdin=theirs)


class _Forked(Child):
    """The line brings its keeper's id, its own, and its status. Closing the line ends it."""

    def __init__(self, launcher: "Launcher", order: Order, server: _Server) -> None:
        super().__init__(launcher.scratch)
        self._server = server
        self._keeper: int | None = None
        self._status: int | None = None
        self._swept = False
        self._line, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs, contextlib.suppress(OSError):  # a dead server shows as a child that has ended
            told = json.dumps(order | self._order).encode()
            socket.send_fds(server.line, [told], [theirs.fileno(), *self._streams])
        close_all(self._streams)
        self._listener = in_thread(self._listen)

    @property
    def status(self) -> int | None:
        return self._status

    def family(self) -> list[psutil.Process]:
        return descendants(self._keeper) if self._keeper and self._status is None else []

    def output(self) -> str:
        return self._server.output() + super().output()

    def _listen(self) -> None:
        with contextlib.suppress(OSError, ValueError):
            self._keeper = int(self._line.recv(64))
            self._line.send(b"go")  # so no child runs before we know where to find it
            with contextlib.suppress(psutil.Error):
                self._process = psutil.Process(int(self._line.recv(64)))
            self._status, self._swept = int(self._line.recv(64)), True
            self._line.recv(64)  # until the keeper is gone
        if not self._keeper:
            self._server._reader.join(1)  # for its last words
        if not self._swept:
            self._status = 1

    def _end(self) -> None:
        with self._line, contextlib.suppress(OSError):
            self._line.shutdown(socket.SHUT_WR)
            if self._keeper:  # or else the server is still importing, and nothing has run
                self._listener.join(SWEEP_SECONDS)
        if self._process and not self._swept:  # the child has killed its keeper
            kill(super().family())
            super()._end()


class Launcher:
    """Starts children of one kind. Threads may share it.

    Args:
        prepare: A "module:function" that makes the slow imports, before any child's own code.
        environment: Gives the variables of a new interpreter. A fork has those of its server.
        cwd: Where children start. By default, where this process is.
        scratch: A folder to hold the children's. If this process is killed, it is removed.
        python: The interpreter. It must be Python 3.9 or later.
    """

    def __init__(
        self,
        prepare: str,
        environment: Callable[[], Mapping[str, str]] = os.environ.copy,
        *,
        cwd: Path | None = None,
        scratch: Path | None = None,
        python: str | os.PathLike[str] = sys.executable,
    ) -> None:
        if not (found := shutil.which(python)):
            raise UsageError(f"{python} is not a program. Give the path of a Python interpreter.")
        self.python = os.path.abspath(found)  # noqa: PTH100 - a venv's is a link, not to be followed
        self.environment, self.cwd, self.scratch = environment, cwd, scratch
        self._prepare, self._lock = prepare, threading.Lock()
        self._servers: list[_Server] = []

    def start(
        self,
        entry: str,
        *,
        preload: Sequence[str] = (),
        writable: Sequence[Path] | None = None,
        user: str | None = None,
    ) -> Child:
        """A child that calls `entry(requests, replies, folder)`. This does not wait for it.

        Args:
            entry: A "module:function".
            preload: Trusted modules to import first. A server keeps them.
            writable: If given, it can change files only in these folders and in its own.
            user: Whom it runs as. Only root on Linux can name one.
        """
        order: Order = {"prepare": self._prepare, "preload": [*preload], "entry": entry}
        order |= {"writable": None if writable is None else [*map(str, writable)], "user": user}
        if not FORK:
            return _Fresh(self, order)
        with self._lock:
            if not (alive := [x for x in self._own_servers() if x.status is None]):
                self._servers.append(_Server(self))
            return _Forked(self, order, (alive or self._servers)[-1])

    def close(self) -> None:
        """End its server, once the children are closed. A later start brings another."""
        for server in self._own_servers():
            self._servers.remove(server)
            server.close()
            server.line.close()

    def _own_servers(self) -> list[_Server]:
        return [server for server in self._servers if server.owner == os.getpid()]


def _end_family(process: psutil.Process, folder: str) -> None:
    found = [process, *descendants(process)]
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    for _ in range(20):  # one may start another while it is being found
        kill(found)
        if isinstance(process, psutil.Popen):
            process.wait()
        if not (found := list(marked(MARK, folder))):
            break


def _outlive(parent: int, child: int, folder: str, litter: str) -> None:
    """In a process of its own: if the parent is killed, end its child and tidy up."""
    ours = psutil.Process(child)
    with contextlib.suppress(psutil.Error):
        theirs = psutil.Process(parent)
        while theirs.is_running() and theirs.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.3)
    _end_family(ours, folder)
    time.sleep(1)  # until no process writes there
    shutil.rmtree(litter, ignore_errors=True)
