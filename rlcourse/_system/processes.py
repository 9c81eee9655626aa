"""Finding processes, and ending them."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn

import psutil


def descendants(process: psutil.Process | int) -> list[psutil.Process]:
    """All that a process has started, or nothing if it is gone."""
    with contextlib.suppress(psutil.Error):
        known = psutil.Process(process) if isinstance(process, int) else process
        return known.children(recursive=True)
    return []


def marked(variable: str, value: str) -> Iterator[psutil.Process]:
    """The processes with this in their environment, even those that have lost their parent."""
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if process.environ().get(variable) == value:
                yield process


def kill(processes: Iterable[Any]) -> None:
    """Processes of psutil's or of multiprocessing's. One that is gone already is no error."""
    for process in processes:
        with contextlib.suppress(psutil.Error, OSError):
            process.kill()


def exit_with_descendants(status: int) -> NoReturn:
    """At once: no `finally` block and no exit handler runs."""
    kill(descendants(os.getpid()))
    os._exit(status)
