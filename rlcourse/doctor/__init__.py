"""Finds silent bugs in a training script that has not been changed for it.

    print(rlcourse.doctor.examine("my_ppo.py"))

    with rlcourse.doctor.watch() as report:
        train()

It judges by behaviour. `hooks` tell the `watcher` what the script does, the `observers` keep the
record, and each of the `rules` reads it for a few kinds of bug. `twins` judge episode endings.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rlcourse.doctor.diagnosis import Diagnosis
    from rlcourse.doctor.examination import assert_healthy, examine
    from rlcourse.doctor.ranking import Finding
    from rlcourse.doctor.watching import watch

__all__ = ["Diagnosis", "Finding", "assert_healthy", "examine", "watch"]

_HOMES = {"Diagnosis": "diagnosis", "Finding": "ranking", "watch": "watching"}


def __getattr__(name: str) -> Any:
    # A child imports this package, and must redirect files before anything else is imported.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES.get(name, 'examination')}"), name)
