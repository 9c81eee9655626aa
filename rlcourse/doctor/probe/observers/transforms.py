"""Inputs that hold no observation of the env's, as the script has normalised or redrawn them."""

from __future__ import annotations

import math
from collections import Counter, deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rlcourse.doctor.probe.adapters.steps import as_array
from rlcourse.doctor.probe.observers.keys import MAX_WIDTH, keys_of
from rlcourse.doctor.probe.observers.layouts import MAX_NUMBERS, Shape
from rlcourse.doctor.probe.observers.ledger import Env, Lane, Ledger, Visit

KEPT, REMEMBERED = 2000, 20_000


class Call(NamedTuple):
    """`inputs` are its `arguments`, and then those of the first modules inside it."""

    site: Any
    arguments: tuple[Any, ...]
    inputs: list[Any]


class Transformed(NamedTuple):
    """One step's input, with the env's observation and the one before, as keys.

    Attributes:
        first: It is the first step of an episode after the first.
        unchanged: Every input was as at the step before, though the observation was not.
        novel: It had not been shown before.
        level: All its numbers are the same.
    """

    shown: bytes
    obs: bytes
    previous: bytes
    first: bool
    unchanged: bool
    novel: bool
    level: bool


class Transforms:
    """`featurewise` says that an input has one number for each of an observation's."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.steps: deque[Transformed] = deque(maxlen=KEPT)
        self.count, self.featurewise, self.shape = 0, False, tuple[int, ...]()
        self._last: dict[Lane, list[bytes]] = {}
        self._visits: dict[bytes, Visit | None] = {}
        self._agreed: Counter[bool] = Counter()
        self._misfit = 0, 1.0  # at which env call it was measured, and its value

    def note(self, env: Env, lane: Lane, row: int, calls: Sequence[Call]) -> None:
        """The networks have had these inputs, of which `row` is for this lane."""
        everything = [x for call in calls for x in call.arguments]
        most = self._ledger.lanes  # more rows than that are windows, or a batch
        alike = [x for call in calls for x in _as_wide(call.inputs, env) if row < _rows(x) <= most]
        given = alike[-1] if alike else everything[0]
        shape = (env.width,) if alike else _sample_shape(given)
        values = _table(given, shape)
        if values is None or row >= len(values):
            return
        if shape != self.shape:
            if self.featurewise and not alike:
                return
            self.steps.clear()
            self.shape, self.featurewise = shape, bool(alike)
        shown = keys_of(values[row : row + 1])[0]
        before, now = self._last.get(lane, [b""]), [shown]
        if before[0] == shown and not alike:  # it may be a goal, beside an input that does change
            now += [keys_of(as_array(x, np.float32).reshape(1, -1))[0] for x in everything[1:]]
        unchanged = before == now[: len(before)] and lane.obs != lane.previous
        first, level = lane.age == 0 and bool(lane.ending), not np.ptp(values[row])
        novel = shown not in self._visits
        self.steps.append(
            Transformed(shown, lane.obs, lane.previous, first, unchanged, novel, level)
        )
        if len(self._visits) > REMEMBERED:
            self._visits, self._last = {}, {}
        self._visits[shown], self._last[lane] = lane.visit if novel else None, now
        self.count += 1
        if not alike:
            others = (_table(x, shape) for x in everything[1:] if x.shape == given.shape)
            self._agreed[all(x is None or np.array_equal(values, x) for x in others)] += 1

    @property
    def followed(self) -> bool:
        """Whether an input clearly belongs to the step at which it was shown."""
        if sum(step.novel for step in self.steps) < max(0.7 * len(self.steps), 27):
            return False  # coarse features, say
        if self.featurewise:
            return self.misfit() < 0.2
        return self._agreed[False] <= 0.01 * self._agreed[True]

    def visits(self, given: Any) -> tuple[list[bytes], list[Visit | None]] | None:
        """The keys of a batch of such inputs, and the step at which each was shown."""
        values = _table(given, self.shape)
        if values is None or not self.followed:
            return None
        keys = keys_of(values)
        return keys, [self._visits.get(key) for key in keys]

    def table(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """If they are featurewise: the inputs, the observations and those before. Each [S, D]."""
        shown, obs, previous = (
            np.frombuffer(b"".join(column), np.float32).reshape(len(self.steps), -1).astype(float)
            for column in list(zip(*self.steps))[:3]
        )
        return shown, obs, previous

    def misfit(self) -> float:
        """The share of the inputs' variance that no rescaling of the observations explains."""
        if len(self.steps) < 30 or not self.featurewise:
            return 1.0
        if self._ledger.calls > 1.5 * self._misfit[0]:
            self._misfit = self._ledger.calls, self._fit()
        return self._misfit[1]

    def _fit(self) -> float:
        shown, obs, _ = self.table()
        for _ in range(2):  # a few are of other calls, such as the value of a final observation
            errors = ((shown - rescaled(obs, obs, shown)) ** 2).sum(axis=1)
            shown, obs = (rows[errors <= np.quantile(errors, 0.88)] for rows in (shown, obs))
        return misfit(shown, rescaled(obs, obs, shown)) if len(shown) else 1.0


def rescaled(rows: np.ndarray, source: np.ndarray, image: np.ndarray) -> np.ndarray:
    """`rows`, under the map of each feature that best takes `source` to `image`. All [S, D]."""
    centred = source - source.mean(axis=0)
    slope = (centred * image).sum(axis=0) / ((centred**2).sum(axis=0) + 1e-30)
    return image.mean(axis=0) + slope * (rows - source.mean(axis=0))


def misfit(shown: np.ndarray, expected: np.ndarray) -> float:
    spread = shown.var(axis=0).sum()
    return float(((shown - expected) ** 2).mean(axis=0).sum() / spread) if spread else 1.0


def _as_wide(inputs: list[Any], env: Env) -> list[Any]:
    """The first of a call's inputs that is as wide as an observation, if that is small."""
    return [x for x in inputs if x.shape[-1:] == (env.width,) and env.width <= MAX_WIDTH][:1]


def _rows(given: Any) -> int:
    return math.prod(given.shape[:-1])


def _sample_shape(given: Any) -> Shape:
    return tuple(given.shape[1:] if given.ndim > 1 else given.shape)


def _table(given: Any, shape: Shape) -> np.ndarray | None:
    """[B, D], if `given` is made of samples of this shape."""
    fits = shape and tuple(given.shape[-len(shape) :]) == shape
    if not fits or not 0 < math.prod(given.shape) <= MAX_NUMBERS:
        return None
    return as_array(given, np.float32).reshape(-1, math.prod(shape))
