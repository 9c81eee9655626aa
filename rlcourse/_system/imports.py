"""Importing the modules that a saved run names, and never code that came with the run."""

import contextlib
import importlib.machinery
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rlcourse._system.errors import UsageError


def in_a_run(path: Path) -> bool:
    """Whether `path` is the folder of a run or of a sweep, or lies below one."""
    marks = ("run.json", "weights.safetensors"), ("sweep.json", ".lock")
    folders = (path, *path.parents)
    return any(all((f / name).exists() for name in mark) for f in folders for mark in marks)


def check_name(module: str, run: Path) -> None:
    """Importing one of these could start a program, and none holds an env or a network."""
    first, *rest = module.split(".")
    if first != "__main__" and (first in sys.stdlib_module_names or "__main__" in rest):
        raise UsageError(f"{run} names the module {module}, which no run may. It was not imported.")


@contextlib.contextmanager
def nothing_from(run: Path) -> Iterator[None]:
    """In this block, refuse to import a module inside the folder `run`, or a package around it."""
    guard = _Guard(run.resolve())
    sys.meta_path.insert(0, guard)
    try:
        yield
    finally:
        sys.meta_path.remove(guard)


class _Guard:
    def __init__(self, run: Path) -> None:
        self._run = run

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if not (spec := importlib.machinery.PathFinder.find_spec(name, path)):
            return
        found = Path(next(iter(spec.submodule_search_locations or [spec.origin or ""])))
        for place in (found.parent.resolve() / found.name, found.resolve()):  # a link, and its end
            # An archive can bring a folder that holds both the run and a module.
            if place.is_relative_to(self._run) or self._run.is_relative_to(place):
                raise UsageError(
                    f"{self._run} needs the module {name}, and {found} may have come with the "
                    "run, so it was not imported. If you trust it, keep it apart from the run."
                )
