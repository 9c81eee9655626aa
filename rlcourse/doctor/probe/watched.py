"""The answer of the watched run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from rlcourse.doctor.probe.verdicts import Verdicts


@dataclass
class Record:
    steps: int = 0
    updates: int = 0


class Watched(NamedTuple):
    """`stopped` is "finished", "crashed", "enough" or "time"."""

    verdicts: Verdicts
    record: Record
    stopped: str
    crash: str | None = None
