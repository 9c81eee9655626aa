"""What child processes and their parents do to start quickly, and to leave nothing behind."""

import contextlib
import gc
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NoReturn

import psutil


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """For a new process's large imports, in which the collector searches long and finds nothing."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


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


def silence(*descriptors: int) -> None:
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in descriptors:
        os.dup2(nowhere, descriptor)
    os.close(nowhere)


def keep_litter_in(folder: Path) -> None:
    """From now on temporary files go to `folder`, and no bytecode is written."""
    os.environ |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(folder))
    tempfile.tempdir, sys.dont_write_bytecode = None, True
