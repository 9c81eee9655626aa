"""The classes of gym and Gymnasium, once the script has imported one of them."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

from rlcourse.doctor.probe.patches import Patches

NAMES = ("gym", "gymnasium")


class Library(NamedTuple):
    module: ModuleType

    @property
    def bases(self) -> list[type]:
        """What all envs derive from. Before Gymnasium 1, a vector env is an Env too."""
        env, vector = self.module.Env, _vector_base(self.module)
        return [env] if vector is None or issubclass(vector, env) else [env, vector]

    @property
    def time_limit(self) -> type:
        return importlib.import_module(f"{self.module.__name__}.wrappers").TimeLimit


def when_imported(patches: Patches, patch: Callable[[Library], None]) -> None:
    """Call `patch` once for each library: now if it is imported, or else as soon as it is."""
    done: list[type] = []

    def imported(module: ModuleType) -> None:
        # A script may have a gym.py of its own, or give Gymnasium both names.
        if hasattr(module, "Env") and module.Env not in done:
            done.append(module.Env)
            patch(Library(module))

    for name in NAMES:
        patches.when_imported(name, imported)


def is_vector(env: Any) -> bool:
    bases = (_vector_base(sys.modules.get(name)) for name in NAMES)
    return isinstance(env.unwrapped, tuple(filter(None, bases)))


def _vector_base(module: ModuleType | None) -> type | None:
    return getattr(getattr(module, "vector", None), "VectorEnv", None)
