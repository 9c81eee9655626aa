"""Starting a worker's process.

Spawn works on every platform, but each worker then imports torch, which can take as long as the
training. So on Linux a server imports it once, and forks the workers of this run and of later ones.
Either way a worker holds nothing of its parent's but what it is sent.
"""

import contextlib
import multiprocessing
import os
import sys
import threading
import types
from collections.abc import Callable, Iterator, MutableMapping
from functools import cache
from multiprocessing.connection import Connection
from typing import Any

FORK = sys.platform == "linux"  # on macOS, forking after such imports is unsafe
_starting = threading.Lock()


def start_process(name: str, target: Callable[..., None], *args: Any) -> Any:
    """A running process. It is no daemon, as that could start no workers of its own."""
    # A new process runs the user's script again, and without a `__main__` guard that would start
    # workers without end. All that a worker needs from the script is sent to it.
    with _starting, _replaced(sys.modules, {"__main__": types.ModuleType("__main__")}):
        if _may_fork():
            # The server needs a socket in the temporary folder, which not every machine allows.
            with contextlib.suppress(OSError, EOFError):
                return _forked(name, target, args)
        process = multiprocessing.get_context("spawn").Process(target=target, args=args, name=name)
        process.start()
        return process


def start_server_early() -> None:
    """Before the caller imports torch, so that the server's import runs beside it."""
    if _may_fork() and "torch" not in sys.modules:
        with _starting, contextlib.suppress(OSError):
            _run_server()


def _may_fork() -> bool:
    # A worker ends too abruptly to clear up after a server of its own.
    return FORK and multiprocessing.parent_process() is None


@cache
def _server() -> Any:
    """One of our own. The standard one is the caller's, for whatever pools they may have."""
    from multiprocessing.forkserver import ForkServer

    server = ForkServer()
    server.set_forkserver_preload(["rlcourse.parallel.preload"])
    return server


def _run_server() -> None:
    """Returns at once, while a new server is still importing."""
    # Left to itself, the server would import from the current folder, and not from our path.
    path = os.pathsep.join(map(os.path.abspath, sys.path))
    with _replaced(os.environ, {"PYTHONPATH": path, "PYTHONSAFEPATH": "1", "OMP_NUM_THREADS": "1"}):
        _server().ensure_running()


def _forked(name: str, target: Callable[..., None], args: tuple[Any, ...]) -> Any:
    from multiprocessing import forkserver

    _run_server()
    context: Any = multiprocessing.get_context("forkserver")
    ours = {"connect_to_new_process": _server().connect_to_new_process}
    # As a Connection, a descriptor can go to another process.
    with Connection(os.dup(2)) as errors, _replaced(vars(forkserver), ours):
        process = context.Process(
            target=_as_if_spawned, args=(dict(os.environ), errors, target, *args), name=name
        )
        process.start()
    return process


def _as_if_spawned(
    environment: dict[str, str], errors: Connection, target: Callable[..., None], *args: Any
) -> None:
    """Put right what a fork has from the server: an old environment, and its siblings' seeds."""
    import numpy as np
    import torch

    os.environ.clear()
    os.environ.update(environment)
    with errors:
        os.dup2(errors.fileno(), 2)
    np.random.seed()
    torch.default_generator.seed()
    target(*args)


@contextlib.contextmanager
def _replaced(table: MutableMapping[str, Any], entries: dict[str, Any]) -> Iterator[None]:
    before = {key: table[key] for key in entries if key in table}
    table.update(entries)
    try:
        yield
    finally:
        table.update(before)
        for key in entries.keys() - before.keys():
            del table[key]
