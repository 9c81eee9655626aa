"""A random policy's returns, on a copy of the env, so that the script's own is left alone."""

from __future__ import annotations

import io
import pickle
import random
import threading
import time
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

EPISODES, STEPS, SECONDS = 50, 6000, 0.5  # it stops at the first of these
MAX_BYTES = 20 << 20


class Spare(pickle.Pickler):
    """An env as it is now. Raises if it is large, or holds a file, a process or a connection."""

    def __init__(self, env: Any) -> None:
        self.kind = type(env)
        self._file, self._shared, self._root = io.BytesIO(), list[Any](), id(env)
        super().__init__(self._file)
        self.dump(env)

    def persistent_id(self, part: Any) -> int | None:
        if isinstance(part, (type, FunctionType, ModuleType)):
            self._shared.append(part)
            return len(self._shared) - 1
        size = part.nbytes if isinstance(part, np.ndarray) else 0
        # What cleans up after itself stands for something outside, which a copy would share.
        if self._file.tell() + size > MAX_BYTES or (
            hasattr(type(part), "__del__") and id(part) != self._root
        ):
            raise pickle.PicklingError(type(part).__name__)
        return None

    def make(self) -> Any:
        reader = _Reader(io.BytesIO(self._file.getvalue()))
        reader.shared = self._shared
        return reader.load()


class _Reader(pickle.Unpickler):
    shared: list[Any]

    def persistent_load(self, number: int) -> Any:
        return self.shared[number]


def random_returns(make: Callable[[], Any], horizon: int) -> list[float]:
    """Of episodes that are cut off after `horizon` steps. Empty if the copy cannot be played."""
    lanes: list[list[float]] = []
    states = random.getstate(), np.random.get_state()
    # The hooks do not follow another thread, and a slow step cannot hold up the report.
    player = threading.Thread(target=_play, args=(make, horizon, lanes), daemon=True)
    player.start()
    player.join(1.5 * SECONDS)
    random.setstate(states[0])
    np.random.set_state(states[1])
    whole = min(map(len, lanes), default=0)  # or short episodes would count more often
    return [score for lane in lanes for score in lane[:whole]]


def _play(make: Callable[[], Any], horizon: int, lanes: list[list[float]]) -> None:
    deadline = time.monotonic() + SECONDS
    try:
        env = make()
        vector = hasattr(env, "num_envs")
        lanes += [[] for _ in range(env.num_envs if vector else 1)]
        env.action_space.seed(0)
        env.reset()
        totals, age = np.zeros(len(lanes)), 0
        for _ in range(STEPS):
            _, reward, *flags, _ = env.step(env.action_space.sample())
            totals, age = totals + np.asarray(reward, float).ravel(), age + 1
            ended = np.logical_or(flags[0], flags[-1]) | (age >= horizon and not vector)
            for lane in np.flatnonzero(ended):
                lanes[lane].append(float(totals[lane]))
                totals[lane], age = 0, 0
                if not vector:
                    env.reset()
            if len(lanes) * min(map(len, lanes)) >= EPISODES or time.monotonic() > deadline:
                return
    except Exception:  # it is the user's code, away from its wrappers
        lanes.clear()
