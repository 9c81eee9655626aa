"""Replacing attributes for a while."""

import functools
from collections.abc import Callable
from typing import Any

Original = Callable[..., Any]  # the function that a patch stands in for
_INHERITED = object()


class Patches:
    def __init__(self) -> None:
        self._made: list[tuple[Any, str, Any]] = []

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

    def undo(self) -> None:
        while self._made:
            owner, name, original = self._made.pop()
            if original is _INHERITED:
                delattr(owner, name)
            else:
                setattr(owner, name, original)
