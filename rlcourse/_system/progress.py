"""A progress bar that leaves nothing behind, in a terminal or in a notebook."""

import contextlib
import io
import sys
from collections.abc import Iterator
from typing import Any

from tqdm import tqdm

from rlcourse._system.ipython import running_shell


@contextlib.contextmanager
def progress_bar(shown: bool, **options: Any) -> Iterator[tqdm]:
    """`options` are tqdm's."""
    with contextlib.ExitStack() as stack:
        if shown and hasattr(running_shell(), "kernel"):  # a notebook
            line = stack.enter_context(_CellLine())
            options |= {"file": line, "disable": False, "position": 0, "ncols": 100}
        else:
            options["disable"] = None if shown else True  # None: not when piped to a file
        # Once a second, as nbval reads a cell's messages only at its end, and drops many.
        yield stack.enter_context(tqdm(leave=False, mininterval=1, **options))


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
