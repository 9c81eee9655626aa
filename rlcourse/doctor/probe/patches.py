"""Replacing attributes for a while."""

from __future__ import annotations

import functools
import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Original = Callable[..., Any]  # the function that a patch stands in for
_INHERITED = object()


class Patches:
    def __init__(self) -> None:
        self._made: list[tuple[Any, str, Any]] = []
        self._finders: list[_Finder] = []

    def set(self, owner: Any, name: str, value: Any) -> None:
        self._made.append((owner, name, vars(owner).get(name, _INHERITED)))
        setattr(owner, name, value)

    def wrap(self, owner: Any, name: str, around: Callable[..., Any]) -> None:
        """Calls of `owner.name(...)` become `around(original, ...)`."""
        original = getattr(owner, name)

        @functools.wraps(original)
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            # Somebody may keep a reference to this function after the patches are undone.
            return around(original, *args, **kwargs) if self._made else original(*args, **kwargs)

        self.set(owner, name, wrapped)

    def when_imported(self, name: str, patch: Callable[[ModuleType], None]) -> None:
        """Call `patch(module)` now if it is imported, or else as soon as somebody imports it."""
        if name in sys.modules:
            patch(sys.modules[name])
        else:
            self._finders.append(_Finder(name, patch))
            sys.meta_path.insert(0, self._finders[-1])

    def undo(self) -> None:
        while self._finders:
            sys.meta_path.remove(self._finders.pop())
        while self._made:
            owner, name, original = self._made.pop()
            if original is _INHERITED:
                delattr(owner, name)
            else:
                setattr(owner, name, original)


class _Finder:
    """It lets the other finders find the module, and patches it once its code has run."""

    def __init__(self, name: str, patch: Callable[[ModuleType], None]) -> None:
        self._name, self._patch, self._busy = name, patch, False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self._name or self._busy:
            return None
        self._busy = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._busy = False
        if spec and spec.loader:
            run = spec.loader.exec_module

            def run_and_patch(module: ModuleType) -> None:
                run(module)
                if module.__name__ == name:  # a zip file's modules share their loader
                    self._patch(module)

            spec.loader.exec_module = run_and_patch  # type: ignore[method-assign]
        return spec
