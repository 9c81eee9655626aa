"""Starting a worker's process.

Spawn works on every platform, but each worker then imports torch, which can take as long as the
training. So on Linux, `multiprocessing`'s fork server imports it once, and forks the workers of
this run and of later ones. Either way a worker holds nothing of its parent's but what it is sent.
"""

import contextlib
import multiprocessing
import os
import sys
import threading
import types
from collections.abc import Callable, Iterator, MutableMapping
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

FORK = sys.platform == "linux"  # on macOS, forking after such imports is unsafe
_starting = threading.Lock()


def start_process(name: str, target: Callable[..., None], *args: Any) -> BaseProcess:
    """A running process. It is no daemon, as that could start no workers of its own."""
    # A new process runs the user's script again, and without a `__main__` guard that would start
    # workers without end. All that a worker needs from the script is sent to it.
    with _starting, _replaced(sys.modules, {"__main__": types.ModuleType("__main__")}):
        # A worker ends too abruptly to clear up after a server of its own.
        if FORK and multiprocessing.parent_process() is None:
            # The server needs a socket in the temporary folder, which not every machine allows.
            with contextlib.suppress(OSError, EOFError):
                return _forked(name, target, args)
        process = multiprocessing.get_context("spawn").Process(target=target, args=args, name=name)
        process.start()
        return process


def _forked(name: str, target: Callable[..., None], args: tuple[Any, ...]) -> BaseProcess:
    context: Any = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["rlcourse.parallel.preload"])
    # Left to itself, a new server would import from the current folder, and not from our path.
    path = os.pathsep.join(map(os.path.abspath, sys.path))
    for_server = {"PYTHONPATH": path, "PYTHONSAFEPATH": "1", "OMP_NUM_THREADS": "1"}
    with Connection(os.dup(2)) as errors:  # as a Connection, a descriptor can go to another process
        args = (dict(os.environ), errors, target, *args)
        process: BaseProcess = context.Process(target=_as_if_spawned, args=args, name=name)
        with _replaced(os.environ, for_server):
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
