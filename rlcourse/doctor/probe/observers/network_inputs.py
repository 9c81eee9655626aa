"""What the networks were shown before each env step, beside what the env was showing."""

import math
from collections import Counter, deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from torch import Tensor

from rlcourse.doctor.probe.observers.ledger import MAX_WIDTH, Env, Ledger, Visit, as_array
from rlcourse.doctor.probe.places import Place
from rlcourse.doctor.probe.torch_internals import off_tape

MAX_ROWS, KEPT = 4096, 2000
CLOCK_AGES = range(1, 5)


class UnmatchedInput(NamedTuple):
    """An input that is no observation of the env's. The script may have transformed one."""

    shown: bytes
    obs: bytes
    previous: bytes
    first: bool  # of an episode after the first
    unchanged: bool  # the network was shown the same at the step before


class NetworkInputs:
    """`fresh` and `stale` count the steps by whether they were the first of a later episode."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._inputs: deque[Tensor | np.ndarray] = deque(maxlen=16)
        self._rows: list[bytes] | None = None
        self._used, self._served = 0, set[Env]()
        self._last: dict[int, bytes] = {}
        self._misfit = 0, 1.0  # at which env call it was measured, and its value
        self._by_input: dict[bytes, Visit] = {}
        self._early: dict[tuple[str, int], list[np.ndarray]] = {}
        self.fresh, self.stale = Counter[bool](), Counter[bool]()
        self.others: deque[UnmatchedInput] = deque(maxlen=KEPT)
        self.shown: list[bytes] = []  # for each lane of the env that is being stepped
        self.restored: Place | None = None  # the script wrote an old observation over the new

    def called(self, first_argument: Tensor | np.ndarray) -> None:
        if self._served:
            self.forget()
        self._inputs.append(first_argument)

    def forget(self) -> None:
        self._inputs.clear()
        self._rows, self._used = None, 0
        self._served.clear()

    def reset(self, env: Env) -> None:
        if self._inputs:
            self._served.add(env)

    def acting(self, env: Env) -> None:
        self.shown = []
        if env.light:
            self._served.add(env)
            self._used += env.count
            return
        if not self._inputs or env in self._served:
            self._note_early("obs", env, env.lanes[0].obs)
            return
        self._served.add(env)
        if env.lanes[0].age in CLOCK_AGES:
            self._note_early("obs", env, env.lanes[0].obs)
            first = self._inputs[0]
            if batch_size(first) == env.count and math.prod(first.shape) <= MAX_WIDTH * env.count:
                self._note_early(
                    "input", env, as_array(first, np.float32).reshape(env.count, -1)[0].tobytes()
                )
        if self._rows is None:
            self._rows = next(self._calls(env.width), [])
        # One call may serve several envs, which are then stepped in turn.
        self.shown = self._rows[self._used : self._used + len(env.lanes)]
        self._used += env.count
        if len(self._rows) < env.count:
            self.shown = []
        for lane, shown in zip(env.lanes, self.shown, strict=False):
            first_step = lane.age == 0 and bool(lane.ending)
            if shown == lane.obs or lane.obs in self._rows:
                self.fresh[first_step] += 1
            elif shown == lane.previous and any(
                lane.obs in rows for rows in self._calls(env.width)
            ):
                continue  # a priority for the last step, say, and then a random action
            elif visit := self._ledger.find(shown):
                self.stale[first_step] += visit.lane is lane
                array, held = env.handed.get("step", (np.zeros(0), b""))
                if array.tobytes() != held:
                    self.restored = env.step_place
            elif lane.visit and lane.previous and not lane.waiting:
                unchanged = self._last.get(id(lane)) == shown and lane.obs != lane.previous
                self.others.append(
                    UnmatchedInput(shown, lane.obs, lane.previous, first_step, unchanged)
                )
                if len(self._by_input) > 10 * KEPT:
                    self._by_input, self._last = {}, {}
                self._by_input[shown], self._last[id(lane)] = lane.visit, shown

    @property
    def raw(self) -> bool:
        """Whether networks get the observations just as the env gives them."""
        return self.fresh.total() >= len(self.others)

    def table(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of the other inputs: the inputs, the observations and those before. Each [S, D]."""
        size = len(self.others[-1].obs)
        if any(len(other.obs) != size for other in self.others):
            self.others = deque((s for s in self.others if len(s.obs) == size), maxlen=KEPT)
        columns = list(zip(*self.others, strict=True))[:3]
        shown, obs, previous = (
            np.frombuffer(b"".join(column), np.float32).reshape(-1, size // 4).astype(float)
            for column in columns
        )
        return shown, obs, previous

    def misfit(self) -> float:
        """The share of the inputs' variance that no rescaling of the observations explains."""
        if len(self.others) < 30:
            return 1.0
        if self._ledger.calls > 1.5 * self._misfit[0]:
            self._misfit = self._ledger.calls, self._fit()
        return self._misfit[1]

    def _fit(self) -> float:
        shown, obs, _ = self.table()
        for _ in range(2):  # a few are of other calls, such as the value of a final observation
            errors = ((shown - rescaled(obs, obs, shown)) ** 2).sum(axis=1)
            shown, obs = (rows[errors <= np.quantile(errors, 0.88)] for rows in (shown, obs))
        return misfit(shown, rescaled(obs, obs, shown))

    def by_input(self) -> dict[bytes, Visit]:
        """Visits by what the network was shown, if the two clearly belong together."""
        return self._by_input if self.misfit() < 0.2 else {}

    def shows_time(self) -> bool:
        """Whether some feature counts the steps of an episode."""
        for source in ("obs", "input"):
            rows = [self._early.get((source, age), []) for age in CLOCK_AGES]
            if all(len(r) == 2 for r in rows) and len({len(x) for r in rows for x in r}) == 1:
                a, b = np.array(rows).transpose(1, 0, 2)
                steps = np.diff(a, axis=0)
                even = np.isclose(steps, steps[0], rtol=0.01, atol=0) & (steps != 0)
                if ((a == b).all(axis=0) & even.all(axis=0)).any():
                    return True
        return False

    def _note_early(self, source: str, env: Env, row: bytes) -> None:
        age = env.lanes[0].age
        if age in CLOCK_AGES and len(kept := self._early.setdefault((source, age), [])) < 2:
            kept.append(np.frombuffer(row, np.float32))

    def _calls(self, width: int) -> Iterator[list[bytes]]:
        """The rows of each input that could hold observations, the latest first."""
        for given in reversed(self._inputs):
            if width and given.shape[-1:] == (width,) and batch_size(given) <= MAX_ROWS:
                yield rows_of(as_array(given, np.float32), width)


def batch_size(given: object) -> int:
    """The rows of a network's input: vectors [..., D], or images [B, C, H, W]."""
    if not isinstance(given, Tensor | np.ndarray):
        return 0
    with off_tape():
        return math.prod(given.shape[:-1]) if given.ndim < 4 else len(given)


def rows_of(array: np.ndarray, width: int) -> list[bytes]:
    whole, size = array.tobytes(), 4 * width
    return [whole[i : i + size] for i in range(0, len(whole), size)]


def rescaled(rows: np.ndarray, source: np.ndarray, image: np.ndarray) -> np.ndarray:
    """`rows`, under the map of each feature that best takes `source` to `image`. All [S, D]."""
    centred = source - source.mean(axis=0)
    slope = (centred * image).sum(axis=0) / ((centred**2).sum(axis=0) + 1e-30)
    return image.mean(axis=0) + slope * (rows - source.mean(axis=0))


def misfit(shown: np.ndarray, expected: np.ndarray) -> float:
    spread = shown.var(axis=0).sum()
    return float(((shown - expected) ** 2).mean(axis=0).sum() / spread) if spread else 1.0
