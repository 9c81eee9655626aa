"""True snapshots, and what has changed since.

`list(buffer)` and `model.state_dict()` are not snapshots: they hold the same arrays as the
original, and change with it.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import torch

from rlcourse._system.errors import UsageError
from rlcourse._system.words import counted
from rlcourse.debug.aliasing.memory import layouts, shared
from rlcourse.debug.arrays import Array, copy_values, named_arrays
from rlcourse.debug.report import Report


@dataclass(frozen=True)
class _Part:
    values: np.ndarray
    place: object
    # Keeps the memory in use, or a new array could land there and pass for the old one.
    original: Array


class Snapshot:
    """Deep copies of every array in something, and where each one lived. See `snapshot`."""

    def __init__(self, thing: object) -> None:
        self._parts = {path: _record(array) for path, array in named_arrays(thing).items()}

    def diff(self, thing: object) -> Report:
        """What happened to each part between this snapshot and `thing`, or a later snapshot.

        A change is not in itself a bug, so the report has no findings. Assert on `changed`.
        """
        rows = tuple(row for row, _ in self._compare(thing))
        if not rows:
            return Report("There are no arrays to compare.", checked=False)
        counts = Counter(row["status"] for row in rows)
        tally = ", ".join(f"{count} {status}" for status, count in counts.items())
        return Report(f"Since the snapshot: {tally}.", rows=rows)

    def changed(self, thing: object) -> list[str]:
        """The paths of the parts that were added or removed, or whose values differ."""
        compared = self._compare(thing)
        if not compared:
            raise UsageError("There are no arrays to compare: pass something that holds some.")
        return [str(row["part"]) for row, differs in compared if differs]

    def __repr__(self) -> str:
        return f"Snapshot of {counted(len(self._parts), 'array')}"

    def _compare(self, thing: object) -> list[tuple[dict[str, object], bool]]:
        later = (thing if isinstance(thing, Snapshot) else Snapshot(thing))._parts
        compared = []
        for path in {**self._parts, **later}:
            old, new = self._parts.get(path), later.get(path)
            if old and new:
                differs, values, largest = _difference(old.values, new.values)
                status = _status(old, new, differs)
            else:
                differs, values, largest = True, None, None
                status = "added" if new else "removed"
            row: dict[str, object] = {"part": path, "status": status}
            compared.append((row | {"values changed": values, "largest change": largest}, differs))
        return compared


def snapshot(thing: object) -> Snapshot:
    """Copy every array in `thing`: a tensor, array, module, optimizer or anything holding them."""
    return Snapshot(thing)


def _record(array: Array) -> _Part:
    values = copy_values(array)
    if not isinstance(array, torch.Tensor):
        return _Part(values, layouts(array), array)
    if array.layout != torch.strided:
        # A sparse tensor moves its values even when it is changed in place.
        return _Part(values, id(array), array)
    # Detached, it holds on to this memory after `array.data = ...`, and to no graph.
    return _Part(values, layouts(array), array.detach())


def _status(old: _Part, new: _Part, differs: bool) -> str:
    if old.place == new.place and (old.place or not differs):
        return "changed in place" if differs else "unchanged"
    if shared({"old": old.original}, {"new": new.original}):
        return "rebound to another view"
    return "rebound to new memory"


def _difference(old: np.ndarray, new: np.ndarray) -> tuple[bool, str | None, float | None]:
    """Whether the values differ, how many of them, and by how much at most."""
    if old.shape != new.shape:
        return True, f"shape {old.shape} to {new.shape}", None
    numeric = old.dtype.kind in "biufc" and new.dtype.kind in "biufc"
    if not numeric and old.dtype != new.dtype:
        return True, f"dtype {old.dtype} to {new.dtype}", None
    moved = _unequal(old, new)
    count = f"{moved.sum()} of {old.size}"
    if not numeric:
        return bool(moved.any()), count, None
    wide = np.result_type(old, new, np.float64)
    with np.errstate(all="ignore"):
        largest = np.abs(new[moved].astype(wide) - old[moved].astype(wide)).max(initial=0)
    return bool(moved.any()), count, float(largest)


def _unequal(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    if old.dtype.names:  # Field by field, or one NaN would hide the rest of its record.
        fields = [_unequal(old[name], new[name]) for name in old.dtype.names]
        return np.asarray(np.any([f.any(tuple(range(old.ndim, f.ndim))) for f in fields], 0))
    both_nan = (old != old) & (new != new)
    return np.asarray((old != new) & ~both_nan)
