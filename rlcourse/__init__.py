"""The deep reinforcement learning course that teaches you to tell whether your code is right.

    run = rlcourse.train("ppo", env="CartPole-v1", seed=1)
    print(run.evaluate())

Importing torch takes seconds, so everything that needs it loads on first use.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

from rlcourse._system.errors import NonFiniteError, UsageError, WorkerError
from rlcourse._system.interrupts import last_interrupted
from rlcourse._system.version import __version__
from rlcourse.algos import train
from rlcourse.sweeps.sweep import sweep

if TYPE_CHECKING:
    from rlcourse import debug, doctor
    from rlcourse.debug import compare
    from rlcourse.imitation.demonstrations import Demonstrations
    from rlcourse.runs.run import Run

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


def load(folder: str | os.PathLike[str]) -> "Run":
    """Read a saved run, onto the CPU. Nothing is unpickled."""
    from rlcourse.runs.run import Run

    return Run.load(folder)


def __getattr__(name: str) -> Any:
    if name == "Run":
        return importlib.import_module("rlcourse.runs.run").Run
    if name == "Demonstrations":
        return importlib.import_module("rlcourse.imitation.demonstrations").Demonstrations
    if name in ("debug", "doctor"):
        return importlib.import_module(f"rlcourse.{name}")
    if name == "compare":
        return importlib.import_module("rlcourse.debug").compare
    raise AttributeError(f"module 'rlcourse' has no attribute {name!r}")
