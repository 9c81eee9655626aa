"""The deep reinforcement learning course that teaches you to tell whether your code is right.

    run = rlcourse.train("ppo", env="CartPole-v1", seed=1)
    print(run.evaluate())

Names load on first use: importing torch takes seconds, and the doctor imports this package in
Pythons that could not run the rest of it.
"""

from __future__ import annotations

import importlib
import os
from typing import TYPE_CHECKING, Any

from rlcourse._system.errors import NonFiniteError, UsageError, WorkerError
from rlcourse._system.interrupts import last_interrupted
from rlcourse._system.version import __version__

if TYPE_CHECKING:
    from rlcourse import debug, doctor
    from rlcourse.algos import train
    from rlcourse.debug import compare
    from rlcourse.imitation.demonstrations import Demonstrations
    from rlcourse.runs.run import Run
    from rlcourse.sweeps.sweep import sweep

__all__ = [
    "Demonstrations",
    "NonFiniteError",
    "Run",
    "UsageError",
    "WorkerError",
    "__version__",
    "compare",
    "debug",
    "doctor",
    "last_interrupted",
    "load",
    "sweep",
    "train",
]
_HOMES = {
    "Demonstrations": "imitation.demonstrations",
    "Run": "runs.run",
    "compare": "debug",
    "sweep": "sweeps.sweep",
    "train": "algos",
}


def load(folder: str | os.PathLike[str]) -> Run:
    """Read a saved run, onto the CPU. Nothing is unpickled."""
    from rlcourse.runs.run import Run

    return Run.load(folder)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"rlcourse.{_HOMES[name]}"), name)
    if name in ("algos", "debug", "doctor"):
        return importlib.import_module(f"rlcourse.{name}")
    raise AttributeError(f"module 'rlcourse' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
