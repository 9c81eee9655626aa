"""The far side of `launch.py`: a child that answers calls, or a server that forks such children.

A child writes its process id, then reads a line of JSON and writes one, until it is ended.
"""

import contextlib
import ctypes
import gc
import importlib
import json
import os
import shutil
import socket
import sys
from pathlib import Path
from typing import Any, NoReturn

import psutil

from rlcourse.core.processes import descendants, die_with, importing, keep_litter_in, kill, silence
from rlcourse.grading.guard import obey

MAX_FILE = 100 << 20  # bytes in one file that a child writes; Windows has no such limit
_SET_CHILD_SUBREAPER = 36


def main() -> None:
    # Requests and replies get descriptors of their own, which nothing that is printed can reach.
    incoming, outgoing = os.dup(0), os.dup(1)
    silence(0, 1)
    with importing():
        import gymnasium  # noqa: F401
        import torch

        torch.optim.SGD([torch.zeros(1)])  # the first optimizer spends a second on imports

    if sys.argv[1] == "serve":
        _serve(socket.socket(fileno=incoming))
    order = json.loads(sys.argv[2])
    die_with(psutil.Process(order["parent"]))
    _import(order["preload"])
    _work(order, incoming, outgoing)


def _serve(line: socket.socket) -> NoReturn:
    # Orphans now become this process's children, whatever group or session they have moved to.
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    folder = None
    with contextlib.suppress(OSError):
        while True:
            message, pipes, _, _ = socket.recv_fds(line, 1 << 16, 2)
            if not message:
                break
            if message == b"sweep":
                _sweep()
                line.send(b"swept")
                continue
            order = json.loads(message)
            folder = Path(order["folder"])
            _import(order["preload"])
            gc.freeze()  # or the child's collector would copy every page
            if sys.platform != "win32" and not os.fork():
                try:
                    line.close()
                    os.setsid()
                    _work(order, *pipes)
                finally:
                    os._exit(1)
            for pipe in pipes:
                os.close(pipe)
    _sweep()  # the caller is gone
    if folder:
        shutil.rmtree(folder.parent, ignore_errors=True)
    os._exit(0)


def _sweep() -> None:
    with contextlib.suppress(ChildProcessError):  # none is left
        while True:
            kill(descendants(os.getpid()))
            os.wait()
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


def _work(order: dict[str, Any], incoming: int, outgoing: int) -> NoReturn:
    silence(2)
    _confine(folder := Path(order["folder"]))
    if order["guard"]:
        obey(order["guard"], folder)
    own_id = os.getpid()
    for descriptor in (incoming, outgoing):
        os.set_inheritable(descriptor, False)
    with contextlib.suppress(BaseException):  # the caller reads the end of the pipe as a crash
        replies = os.fdopen(outgoing, "w", encoding="utf-8", buffering=1, closefd=False)
        replies.write(f"{own_id}\n")
        for line in os.fdopen(incoming, "rb", closefd=False):
            request = json.loads(line)
            sys.path[:] = request["path"]
            module, _, name = request["target"].partition(":")
            reply = getattr(importlib.import_module(module), name)(**request["arguments"])
            if os.getpid() != own_id:  # a fork that the function made has no answer to give
                break
            replies.write(json.dumps(reply) + "\n")
    os._exit(0)  # the function may have left a thread running


def _confine(folder: Path) -> None:
    os.chdir(folder)
    keep_litter_in(folder.parent)
    if sys.platform != "win32":
        import resource

        for limit, size in ((resource.RLIMIT_FSIZE, MAX_FILE), (resource.RLIMIT_CORE, 0)):
            with contextlib.suppress(ValueError):  # it is lower already
                resource.setrlimit(limit, (size, size))
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # if memory runs out between two looks, this one goes
            Path("/proc/self/oom_score_adj").write_text("1000")


def _import(modules: list[str]) -> None:
    for module in modules:
        importlib.import_module(module)


if __name__ == "__main__":
    main()
