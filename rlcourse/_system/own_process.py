"""What a child process does to itself, to start quickly and to leave nothing behind."""

import contextlib
import gc
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """For a new process's large imports, in which the collector searches long and finds nothing."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def silence(*descriptors: int) -> None:
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in descriptors:
        os.dup2(nowhere, descriptor)
    os.close(nowhere)


def keep_litter_in(folder: Path) -> None:
    """From now on temporary files go to `folder`, and no bytecode is written."""
    os.environ |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(folder))
    tempfile.tempdir, sys.dont_write_bytecode = None, True
