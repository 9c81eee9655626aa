"""Where an observation lies in a network's input, once it is stacked, turned or scaled.

A layout is never assumed. It is taken up once it has led from an input to the exact numbers of an
observation in the ledger.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rlcourse.doctor.probe.adapters.steps import as_array
from rlcourse.doctor.probe.observers.keys import MAX_WIDTH, Form
from rlcourse.doctor.probe.observers.ledger import Ledger, Visit

MAX_ROWS, MAX_NUMBERS, MAX_FRAMES = 8192, 20_000_000, 32
# pixel = gain * input + offset
SCALES = ((1, 0), (255, 0), (256, 0), (127.5, 127.5), (128, 128), (255, 127.5))
Shape = tuple[int, ...]


class Layout:
    """`slots` [frames, size] are the positions in a row of each frame's numbers.

    `newest` is the frame that came last. It is None until the frames differ, and for good if
    it has been seen to change places.
    """

    def __init__(self, form: Form, slots: np.ndarray, scale: tuple[float, float]) -> None:
        self.form, self.slots, self.scale = form, slots, scale
        self.newest: int | None = 0 if len(slots) == 1 else None
        self._wanders = False

    def frames(self, rows: np.ndarray, slots: Any) -> list[bytes]:
        """The keys of these slots of rows [B, D], row by row. Empty if the scale does not fit."""
        frames = rows[:, self.slots[slots]].reshape(-1, self.form.size)
        if self.form.pixels:
            exact = frames * self.scale[0] + self.scale[1]
            frames = np.rint(exact)
            if not np.abs(exact - frames).max() < 0.01 or frames.min() < 0 or frames.max() > 255:
                return []
        return self.form.keys(frames + 0)  # which turns -0 into 0

    def settle(self, keys: list[bytes], ledger: Ledger) -> None:
        """Learn the newest slot from the `keys` of all frames of one row."""
        visits = {slot: visit for slot, visit in enumerate(map(ledger.find, keys)) if visit}
        clear = not any(visit.repeated for visit in visits.values())
        if visits and clear and not self._wanders:
            newest = max(visits, key=lambda slot: visits[slot].number)
            if keys.count(keys[newest]) == 1:
                self._wanders = self.newest not in (None, newest)
                self.newest = None if self._wanders else newest


class Layouts:
    """It reads inputs for the env that was stepped first. Others like it share its layouts."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._known: dict[Shape, list[Layout]] = {}
        self._misses: Counter[Shape] = Counter()
        self._next_search: dict[Shape, float] = {}

    @property
    def scaled(self) -> bool:
        """Whether pixels were seen to become fractions."""
        return any(layout.scale[0] > 1 for known in self._known.values() for layout in known)

    def keys(self, given: Any, form: Form) -> list[bytes]:
        """For each row of an input, the key of its newest observation, be that known or not."""
        return self.read(given, form, stacks=False)[0]

    def read(self, given: Any, form: Form, stacks: bool) -> tuple[list[bytes], list[bytes]]:
        """The same, and with `stacks` also the keys of all frames of all rows."""
        shape = row_shape(given.shape, form.size)
        if shape is None:
            return [], []
        width, plain = math.prod(shape), list[bytes]()
        rows = None
        if width == form.size and not (form.pixels and width > MAX_WIDTH):
            rows = as_array(given, np.float32).reshape(-1, width)
            plain = form.keys(rows)
            if self._any_known(plain):
                return plain, plain
        for layout in self._known.get(shape, ()):
            if layout.form == form:
                rows = as_array(given, np.float32).reshape(-1, width) if rows is None else rows
                newest, frames = self._through(layout, rows, stacks)
                if self._any_known(frames):
                    return newest, frames
                plain = plain or newest
        # Only while acting is the newest frame the one that counts: a loss may join s and s'.
        if width > form.size and not stacks:
            return plain, plain
        self._misses[shape] += 1
        if self._misses[shape] >= self._next_search.get(shape, 0):  # searches come ever more rarely
            self._next_search[shape] = self._misses[shape] * 1.3
            rows = as_array(given, np.float32).reshape(-1, width)
            if found := self._search(rows[0], shape, form):
                self._known[shape] = [found, *self._known.get(shape, ())][:4]
                return self._through(found, rows, stacks)
        return plain, plain

    def _any_known(self, keys: list[bytes]) -> bool:
        return any(map(self._ledger.find, keys))

    def _through(
        self, layout: Layout, rows: np.ndarray, stacks: bool
    ) -> tuple[list[bytes], list[bytes]]:
        count = len(layout.slots)
        if count == 1:
            keys = layout.frames(rows, 0)
            return keys, keys
        frames = layout.frames(rows if stacks else rows[:1], slice(None))
        layout.settle(frames[:count], self._ledger)
        if stacks:
            return frames[layout.newest or 0 :: count], frames
        keys = [] if layout.newest is None else layout.frames(rows, layout.newest)
        return keys, keys or frames

    def _search(self, row: np.ndarray, shape: Shape, form: Form) -> Layout | None:
        # A few small numbers can match an observation by chance.
        telling = form.size >= 32 and form.one_hot is None
        if not (telling or self._ledger.distinct) or not np.isfinite(row).all():
            return None
        for slots, whole in _arrangements(shape, form):
            for scale in SCALES if form.pixels and telling else SCALES[:1]:
                layout = Layout(form, slots, scale)
                visits: list[Visit | None] = [
                    *map(self._ledger.find, layout.frames(row[None], slice(None)))
                ]
                found = [
                    slot
                    for slot, visit in enumerate(visits)
                    if visit and len(np.unique(row[slots[slot]])) > (1 if telling else 2)
                ]
                if found:
                    return layout if whole else Layout(form, slots[found], scale)
        return None


def row_shape(shape: Sequence[int], size: int) -> Shape | None:
    """The last axes of an input that hold one sample with `size` numbers or more, if any do."""
    least = 3 if len(shape) >= 4 and shape[-1] != size else 1  # images are [B, C, H, W]
    for axes in range(least, len(shape) + 1):
        if (width := math.prod(shape[-axes:])) >= size:
            rows = math.prod(shape[:-axes])
            fits = width <= MAX_FRAMES * size + 64 and 0 < rows <= min(
                MAX_ROWS, MAX_NUMBERS / width
            )
            return tuple(shape[-axes:]) if fits else None
    return None


def _arrangements(shape: Shape, form: Form) -> Iterator[tuple[np.ndarray, bool]]:
    """Possible slots, and whether all of them are frames."""
    width = math.prod(shape)
    positions, (count, rest) = np.arange(width), divmod(width, form.size)
    if not rest:
        yield positions.reshape(count, -1), True
        if len(form.shape) == 3:  # channels were moved to the front, in one of two ways
            rows, columns, channels = form.shape
            turned = positions.reshape(count, channels, rows, columns).transpose(0, 2, 3, 1)
            yield turned.reshape(count, -1), True
            swapped = positions.reshape(count, channels, columns, rows).transpose(0, 3, 2, 1)
            yield swapped.reshape(count, -1), True
        if count > 1:  # stacked along the last axis
            yield positions.reshape(-1, count).T, True
    if form.size < width <= MAX_WIDTH:  # joined to something else, such as a goal
        yield np.arange(width - form.size + 1)[:, None] + np.arange(form.size), False
