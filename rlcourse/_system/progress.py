"""A progress bar that leaves nothing behind in a terminal or a notebook, or lines in a log."""

import contextlib
import io
import sys
import time
from collections.abc import Iterator
from typing import Any

from tqdm import tqdm

from rlcourse._system.ipython import running_shell

_LINE = "{desc}: {n:,} of {total:,} {unit}s in {elapsed}, {remaining} to go{postfix}"


@contextlib.contextmanager
def progress_bar(shown: bool, **options: Any) -> Iterator[tqdm]:
    """`options` are tqdm's."""
    with contextlib.ExitStack() as stack:
        if shown and hasattr(running_shell(), "kernel"):  # a notebook
            line = stack.enter_context(_CellLine())
            options |= {"file": line, "disable": False, "position": 0, "ncols": 100}
        elif shown and sys.stderr and not sys.stderr.isatty():
            options |= {"file": _LogLines(), "bar_format": _LINE, "position": 0}
        else:
            options["disable"] = not (shown and sys.stderr)
        # Once a second, as nbval reads a cell's messages only at its end, and drops many.
        yield stack.enter_context(tqdm(leave=False, mininterval=1, **options))


class _LogLines(io.TextIOBase):
    """Prints a line now and then: after a second at first, and in a long job once a minute."""

    def __init__(self) -> None:
        self._start = time.monotonic()
        self._due = self._start + 1

    def write(self, text: str) -> int:
        if (line := text.strip()) and (now := time.monotonic()) >= self._due:
            self._due = now + min((now - self._start) / 2, 60)
            with contextlib.suppress(OSError):  # whoever read the log has gone
                print(line, file=sys.stderr, flush=True)
        return len(text)


class _CellLine(io.TextIOBase):
    """An output of the running cell, which shows the last line written, and nothing once closed.

    A widget would be saved with its first text, at 0%, and a stream cannot be taken back.
    """

    encoding = "utf-8"
    _output: Any = None

    def write(self, text: str) -> int:
        if line := text.strip():
            if self._output is None:
                self._output = sys.modules["IPython"].display.DisplayHandle()
                self._output.display({}, raw=True)  # nbval compares this, and ignores updates
            self._output.update({"text/plain": line}, raw=True)
        return len(text)

    def close(self) -> None:
        if self._output is not None and not self.closed:
            self._output.update({}, raw=True)
        super().close()
