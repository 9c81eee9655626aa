"""Starting child processes for the grader and the doctor, and leaving nothing of them behind.

Importing torch is most of a child's cost. So on Linux a server imports it once and forks a keeper
for each child, which adopts the child's orphans and ends them. Neither sees a request or a reply.
Elsewhere each child is a new interpreter. `main` and all below it run on the far side.
"""

import contextlib
import ctypes
import functools
import json
import os
import pkgutil
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import psutil

from rlcourse._system.confinement import become, confine, confined
from rlcourse._system.errors import UsageError
from rlcourse._system.processes import descendants, importing, keep_litter_in, kill, marked, silence

FORK = sys.platform == "linux"  # on macOS, forking after such imports is unsafe
MARK = "RLCOURSE_CHILD"  # in the environment of all that a child starts
MAX_OUTPUT = 1 << 20  # bytes, from the end
SWEEP_SECONDS = 5
_SET_CHILD_SUBREAPER = 36  # from linux/prctl.h
# It runs this copy of rlcourse, whichever one its interpreter has, and its own of everything else.
_START = (
    "import sys; sys.path.insert(0, sys.argv[1]); import rlcourse; "
    "sys.path.append(sys.path.pop(0)); from rlcourse._system.launcher import main; main()"
)
_TIDY = "import shutil, sys, time; time.sleep(1); shutil.rmtree(sys.argv[1], ignore_errors=True)"

Order = dict[str, Any]  # what the far side is told, through JSON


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
        self._reader = _thread(self._read, output)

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
        found = self.family()
        if sys.platform != "win32":
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        for _ in range(20):  # one may start another while it is being found
            kill(found)
            if isinstance(self._process, psutil.Popen):
                self._process.wait()
            if not (found := list(marked(MARK, str(self.folder)))):
                break

    def _read(self, descriptor: int) -> None:
        while chunk := os.read(descriptor, 1 << 16):
            self._output += chunk
            del self._output[:-MAX_OUTPUT]
        os.close(descriptor)


class _Spawned(Child):
    def __init__(self, launcher: "Launcher", order: Order, stdin: Any = None) -> None:
        super().__init__(launcher.scratch)
        order = order | self._order | {"parent": os.getpid()}
        package = str(Path(__file__).resolve().parents[2])
        command = [launcher.python, "-P", "-c", _START, package, json.dumps(order)]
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
                start_new_session=True,  # this or the next keeps Ctrl-C from it
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        finally:
            _close(self._streams)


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
        _close(self._streams)
        self._listener = _thread(self._listen)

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
        python: The interpreter. It must be Python 3.11 or later, with psutil.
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
            return _Spawned(self, order)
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


def _thread(function: Callable[..., object], *args: Any) -> threading.Thread:
    thread = threading.Thread(target=function, args=args, daemon=True)
    thread.start()
    return thread


def _close(descriptors: Sequence[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)


def main() -> NoReturn:
    order = json.loads(sys.argv[2])
    if "entry" not in order:
        _serve(order)
    _thread(_die_with, psutil.Process(order["parent"]), order["litter"])
    _run(order)


def _run(order: Order) -> NoReturn:
    try:
        # Requests and replies get descriptors of their own, which no print can reach.
        requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        silence(0)
        os.dup2(2, 1)
        keep_litter_in(folder := Path(order["folder"]))
        os.environ[MARK] = str(folder)
        entry = _load(order)
        if sys.platform == "linux":
            with contextlib.suppress(OSError):  # if memory runs out, this one goes first
                Path("/proc/self/oom_score_adj").write_text("1000")
        if order["writable"] is not None:
            confine([folder, *map(Path, order["writable"])])
        if order["user"]:
            become(order["user"], home=folder)
        entry(requests, replies, folder)
        for stream in (replies, sys.stdout):
            stream.flush()
        os._exit(0)  # it may have left a thread running
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _load(order: Order) -> Any:
    with importing():
        _call_once(order["prepare"])
        for module in order["preload"]:
            pkgutil.resolve_name(module)
        return pkgutil.resolve_name(order["entry"])


@functools.cache
def _call_once(function: str) -> None:
    pkgutil.resolve_name(function)()


def _die_with(parent: psutil.Process, litter: str) -> NoReturn:
    with contextlib.suppress(psutil.Error):
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.3)
    kill(descendants(os.getpid()))
    with contextlib.suppress(OSError):  # another process, as this one may still be writing there
        subprocess.Popen([sys.executable, "-Ic", _TIDY, litter], cwd=Path(litter).anchor)
    os._exit(1)


def _serve(own: Order) -> NoReturn:
    assert sys.platform == "linux"
    os.dup2(2, 1)
    keep_litter_in(Path(own["folder"]))  # importing torch writes there
    line = socket.socket(fileno=0)
    while (received := socket.recv_fds(line, 1 << 16, 4))[0]:
        order, descriptors = json.loads(received[0]), received[1]
        _load(order)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # keepers leave no zombies
        if not os.fork():
            try:
                _keep(order, socket.socket(fileno=descriptors[0]), descriptors[1:])
            finally:
                shutil.rmtree(order["folder"], ignore_errors=True)
                os._exit(0)
        _close(descriptors)
    with contextlib.suppress(ChildProcessError):  # the parent is gone
        os.wait()  # for all the keepers
    shutil.rmtree(own["litter"], ignore_errors=True)
    os._exit(0)


def _keep(order: Order, line: socket.socket, streams: list[int]) -> None:
    assert sys.platform == "linux"
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    silence(0, 1, 2)
    # Orphans now become this process's children, whatever group or session they have moved to.
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    line.send(str(os.getpid()).encode())
    if not line.recv(64):
        return
    if not (child := os.fork()):
        with line:
            line.send(str(os.getpid()).encode())
        os.setsid()
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
        _close(streams)
        _run(order)
    _close(streams)

    def end_it_when_told() -> None:
        with contextlib.suppress(OSError):
            line.recv(1)
        kill(descendants(os.getpid()))

    waiting = _thread(end_it_when_told)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    with contextlib.suppress(ChildProcessError):  # none is left
        while True:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            kill(descendants(os.getpid()))
            os.wait()
    with contextlib.suppress(OSError):
        line.send(str(status).encode())
    waiting.join()
