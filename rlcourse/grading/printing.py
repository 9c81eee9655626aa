"""Keeping what an answer prints, where there is no screen and no keyboard."""

import builtins
import contextlib
import io
import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

MAX_PRINTED = 1_000_000
_KEPT = 5  # lines at each end


class Refused(BaseException):
    """Stops an answer for a reason of the grader's. `except Exception` does not catch it."""


class Printed(io.StringIO):
    """`echo` is handed each piece too, as it is written."""

    def __init__(self, echo: Callable[[str], object] = len) -> None:
        super().__init__()
        self._echo = echo

    def write(self, text: str) -> int:
        if self.tell() + len(text) > MAX_PRINTED:
            raise Refused(f"It printed over {MAX_PRINTED:,} characters. Is a print in a loop?")
        count = super().write(text)
        self._echo(text)
        return count


@contextlib.contextmanager
def captured(printed: Printed) -> Iterator[None]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise Refused(
            "It waits for the keyboard, and the grader has none. Take out the input() or "
            "breakpoint() once you are done with it."
        )

    before = builtins.input, sys.breakpointhook
    builtins.input = sys.breakpointhook = refuse
    try:
        with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
            yield
    finally:
        builtins.input, sys.breakpointhook = before


def excerpt(text: str) -> list[str]:
    """The first lines and the latest. Of a long line, its two ends."""
    lines = text.splitlines()
    if (more := len(lines) - 2 * _KEPT) > 1:
        lines[_KEPT:-_KEPT] = [f"... {more:,} more lines ..."]
    return [line if len(line) <= 200 else f"{line[:120]} ... {line[-75:]}" for line in lines]
