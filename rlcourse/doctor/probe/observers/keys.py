"""The key of an observation: bytes by which it is known again, wherever the script has kept it."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from rlcourse.doctor.probe.adapters import spaces
from rlcourse.doctor.probe.adapters.steps import as_array

MAX_WIDTH = 512  # up to here, a key is the numbers themselves in float32, and beyond it a digest


class Form(NamedTuple):
    """The part of an env's observations that is followed.

    Attributes:
        path: The keys that lead to it, in a dict or a tuple.
        pixels: It holds bytes, which scripts scale in a few usual ways.
        one_hot: For a Discrete space, its first state. Such states are held as networks see them.
    """

    path: tuple[Any, ...]
    shape: tuple[int, ...]
    size: int
    pixels: bool = False
    one_hot: int | None = None

    def part(self, obs: Any) -> Any:
        for key in self.path:
            obs = obs[key]
        return obs

    def rows(self, obs: Any) -> np.ndarray:
        """[lanes, size]"""
        part = as_array(self.part(obs))
        if self.one_hot is not None:
            return part.reshape(-1, 1) - self.one_hot == np.arange(self.size)
        return part.reshape(-1, self.size)

    def keys(self, rows: np.ndarray) -> list[bytes]:
        wide_pixels = self.pixels and self.size > MAX_WIDTH
        return keys_of(rows.astype(np.uint8 if wide_pixels else np.float32, copy=False))


def form_of(obs: Any, space: Any, vector: bool) -> Form | None:
    """Of several parts, the largest is followed. None if no part is an array of numbers."""
    if 0 < (states := spaces.choices(space)) <= MAX_WIDTH and np.ndim(as_array(obs)) == vector:
        return Form((), (states,), states, one_hot=spaces.first_choice(space))
    forms = [
        Form(path, shape, math.prod(shape), part.dtype in (np.uint8, np.bool_))
        for path, part in _parts(obs, ())
        for shape in [part.shape[vector:]]
    ]
    return max(reversed(forms), key=lambda form: form.size, default=None)


def keys_of(rows: np.ndarray) -> list[bytes]:
    """One for each of the rows [B, D]."""
    if rows.shape[1] > MAX_WIDTH:
        return [hashlib.blake2b(row.tobytes(), digest_size=17).digest() for row in rows]
    whole, size = rows.tobytes(), rows.shape[1] * rows.itemsize
    return [whole[i : i + size] for i in range(0, len(whole), size)]


def _parts(obs: Any, path: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], np.ndarray]]:
    if isinstance(obs, Mapping):
        for key, part in obs.items():
            yield from _parts(part, (*path, key))
    elif isinstance(obs, (tuple, list)) and not all(map(np.isscalar, obs)):
        for position, part in enumerate(obs):
            yield from _parts(part, (*path, position))
    elif (array := as_array(obs)).dtype.kind in "fiub" and array.size:
        yield path, array
