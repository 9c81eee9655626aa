"""Letting a process finish its sentence when it is told to end, or its terminal closes."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import NoReturn

ENDINGS = [s for s in signal.Signals if s.name in ("SIGTERM", "SIGHUP", "SIGBREAK")]


class Terminated(SystemExit):
    """Its status is the one that the signal would have given."""


@contextlib.contextmanager
def endings_raise() -> Iterator[None]:
    """In this block those signals raise `Terminated`, unless the caller has other plans for one."""
    may = threading.current_thread() is threading.main_thread()
    ours = [number for number in ENDINGS if may and signal.getsignal(number) == signal.SIG_DFL]

    def handle_all(handler: signal.Handlers) -> None:
        for number in ours:
            signal.signal(number, handler)

    def end(number: int, frame: object) -> NoReturn:
        handle_all(signal.SIG_IGN)  # a closing terminal sends two
        raise Terminated(128 + number)

    for number in ours:
        signal.signal(number, end)
    try:
        yield
    finally:
        handle_all(signal.SIG_DFL)
