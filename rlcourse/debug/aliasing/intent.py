"""Tells memory that is shared on purpose: constants, and an optimizer's hold on its weights."""

from collections.abc import Iterable

import numpy as np
from torch.optim import Optimizer

from rlcourse.debug.arrays import Array, named_arrays


class Parts:
    """The arrays in something by their paths, and what their holders say about them."""

    def __init__(self, thing: object, root: str) -> None:
        self._in_space: set[str] = set()
        self._in_optimizer: set[str] = set()
        self.arrays = named_arrays(thing, root, self._note)

    def is_constant(self, path: str) -> bool:
        """Nobody writes to a space's bounds, and nobody can write to read-only memory."""
        return path in self._in_space or _read_only(self.arrays[path])

    def without_references(self) -> dict[str, Array]:
        """The arrays, less an optimizer's references to weights that are here by another path."""
        own = {id(x) for path, x in self.arrays.items() if path not in self._in_optimizer}
        return {
            p: x for p, x in self.arrays.items() if p not in self._in_optimizer or id(x) not in own
        }

    def _note(self, path: str, holders: Iterable[object]) -> None:
        for holder in holders:
            if _is_space(holder):
                self._in_space.add(path)
            elif isinstance(holder, Optimizer) and ".param_groups[" in path:
                self._in_optimizer |= {path, f"{path}.grad"}


def _is_space(thing: object) -> bool:
    """By the base class's name, which the old Gym's spaces have too."""
    return any(c.__name__ == "Space" and ".spaces." in c.__module__ for c in type(thing).__mro__)


def _read_only(array: object) -> bool:
    """A read-only view of an array that can be written to still changes with it."""
    if not isinstance(array, np.ndarray) or array.flags.writeable:
        return False
    return array.base is None or isinstance(array.base, bytes) or _read_only(array.base)
