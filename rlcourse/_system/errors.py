"""Errors whose message is written for the user."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from typing import Any


class UsageError(ValueError):
    """A request that cannot be carried out. The message names the cause and the way out."""


class NonFiniteError(ArithmeticError):
    """Training met a NaN or an infinity. The message names the step and the quantity."""


class WorkerError(RuntimeError):
    """A worker raised or died. `worker` is its number, and `run` is the Run so far, if any."""

    def __init__(self, message: str, worker: int | None = None) -> None:
        super().__init__(message)
        self.worker = worker
        self.run: Any = None


def unknown(what: str, name: str, choices: Iterable[str]) -> UsageError:
    """The error for a misspelt name, with the nearest real one."""
    by_lower = {choice.lower(): choice for choice in choices}
    near = difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=0.5)
    if near:
        way_out = f"Did you mean {by_lower[near[0]]!r}?"
    else:
        names = list(by_lower.values())
        way_out = f"Choose from {', '.join(names[:12])}{', ...' if len(names) > 12 else '.'}"
    return UsageError(f"Unknown {what} {name!r}. {way_out}")


def first_line(error: BaseException) -> str:
    """Somebody else's exception, cut down to fit inside a one-line message."""
    lines = str(error).strip().splitlines()
    return lines[0][:200].rstrip(".") if lines else type(error).__name__
