"""The far side of `launcher.py`. It runs on Python 3.9 or later, and needs no other package."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import json
import os
import pkgutil
import shutil
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from rlcourse._system.confinement import become, confine
from rlcourse._system.own_process import importing, keep_litter_in, silence

MARK = "RLCOURSE_CHILD"  # in the environment of all that a child starts
_SET_CHILD_SUBREAPER = 36  # from linux/prctl.h
# The folder around the package stays off the path: it may hold a whole environment's packages.
_LOAD_PACKAGE = """\
import sys
sys.path[:] = filter(None, sys.path)
from importlib import util
if "rlcourse" not in sys.modules:
    spec = util.spec_from_file_location("rlcourse", {!a})
    sys.modules["rlcourse"] = util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["rlcourse"])
"""
_PACKAGE = str(Path(__file__).resolve().parents[1] / "__init__.py")

Order = dict[str, Any]  # what the far side is told, through JSON


def calling(function: Callable[..., object], *args: str | int) -> str:
    """Code that has any Python call a function of this copy of rlcourse, and of no other."""
    module, name = function.__module__, function.__name__
    return f"{_LOAD_PACKAGE.format(_PACKAGE)}from {module} import {name}\n{name}(*{args!a})"


def in_thread(function: Callable[..., object], *args: Any) -> threading.Thread:
    thread = threading.Thread(target=function, args=args, daemon=True)
    thread.start()
    return thread


def close_all(descriptors: Sequence[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)


def main(told: str) -> NoReturn:
    order = json.loads(told)
    if "entry" not in order:
        _serve(order)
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
        close_all(descriptors)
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
        close_all(streams)
        _run(order)
    close_all(streams)

    def end_it_when_told() -> None:
        with contextlib.suppress(OSError):
            line.recv(1)
        _kill_descendants()

    waiting = in_thread(end_it_when_told)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    with contextlib.suppress(ChildProcessError):  # none is left
        while True:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            _kill_descendants()
            os.wait()
    with contextlib.suppress(OSError):
        line.send(str(status).encode())
    waiting.join()


def _kill_descendants() -> None:
    """On Linux, where /proc names each process's parent."""
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        with contextlib.suppress(OSError, IndexError):  # it has ended meanwhile
            after_name = Path("/proc", name, "stat").read_bytes().rpartition(b")")[2]
            children.setdefault(int(after_name.split()[1]), []).append(int(name))
    found = children.pop(os.getpid(), [])
    for process in found:
        found += children.pop(process, [])
        with contextlib.suppress(OSError):
            os.kill(process, signal.SIGKILL)
