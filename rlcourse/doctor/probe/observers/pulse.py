"""What the vitals need of every step: the returns, and whether a network chose the action."""

from __future__ import annotations

import contextlib
import weakref
from collections import Counter, deque
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from rlcourse.doctor.probe.observers.ledger import MAX_ENVS, Env
from rlcourse.doctor.probe.observers.random_play import Spare, random_returns

KEPT, FIRST, RECENT_STEPS = 100, 30, 500
MAX_ROWS, NO_LIMIT = 4096, 10**9


class _Step(NamedTuple):
    """Whether a network was called for it, what it gave [B, A], and the first lane's action."""

    asked: bool
    table: Tensor | None
    row: int
    action: Any


class Scores:
    """The episodes of one env, by its own rewards: inside any wrapper that rescales them."""

    def __init__(self, env: Any, spare: Spare | None) -> None:
        self.env, self.spare, self.vector = weakref.ref(env), spare, hasattr(env, "num_envs")
        self.steps = self.age = self.episodes = 0
        self.total: Any = np.zeros(env.num_envs) if self.vector else 0.0
        self.low, self.high = np.inf, -np.inf
        self.first: list[float] = []
        self.last: deque[float] = deque(maxlen=KEPT)
        self.cuts: deque[int] = deque(maxlen=KEPT)  # lengths of episodes that it did not end

    def step(self, reward: Any, terminated: Any, truncated: Any) -> None:
        if self.vector:
            reward = np.asarray(reward, float)
            low, high, self.total = reward.min(), reward.max(), self.total + reward
            self.steps += len(reward)
            for lane in np.flatnonzero(np.logical_or(terminated, truncated)):
                self._keep(float(self.total[lane]))
                self.total[lane] = 0
        else:
            low = high = reward.item() if hasattr(reward, "item") else float(reward)
            self.total, self.steps, self.age = self.total + low, self.steps + 1, self.age + 1
            if terminated or truncated:
                self._keep(self.total)
                self.total, self.age = 0.0, 0
        self.low, self.high = min(low, self.low), max(high, self.high)

    def reset(self) -> None:
        if self.age:
            self.cuts.append(self.age)
            self._keep(self.total)
        self.total, self.age = np.zeros_like(self.total) if self.vector else 0.0, 0

    def horizon(self) -> int | None:
        """Where episodes are cut off, or None if by a rule that a copy would not follow."""
        if not self.cuts:
            return NO_LIMIT
        length, count = Counter(self.cuts).most_common(1)[0]
        return length if 2 * count > len(self.cuts) else None

    def _keep(self, score: float) -> None:
        self.episodes += 1
        self.last.append(score)
        if len(self.first) < FIRST:
            self.first.append(score)


class Pulse:
    def __init__(self) -> None:
        self.play = lambda spare, horizon: random_returns(spare.make, horizon)
        self._scores: dict[int, Scores] = {}
        self._outer: set[type] = set()  # classes of wrappers, and of lists of envs
        self._spares: dict[Any, Spare | None] = {}
        self._outputs: deque[Any] = deque(maxlen=6)
        self._served: set[Env] = set()
        self._steps: dict[Env, deque[_Step]] = {}
        self._calls = Counter[Env]()

    def answered(self, output: Any) -> None:
        """A network has returned `output`."""
        if self._served:
            self._outputs.clear()
            self._served.clear()
        self._outputs.append(output[0] if isinstance(output, (tuple, list)) and output else output)

    def learned(self) -> None:
        """The calls so far were for a loss."""
        self._outputs.clear()

    def acting(self, env: Env, actions: list[Any]) -> None:
        if env not in self._steps and len(self._steps) >= MAX_ENVS:
            return
        asked = bool(self._outputs) and env not in self._served
        # One call may serve several envs, which are then stepped in turn.
        row = sum(served.count for served in self._served)
        table = self._table(env, row) if asked and env.choices else None
        self._served.add(env)
        self._calls[env] += 1
        step = _Step(asked, table, row, actions[0])
        self._steps.setdefault(env, deque(maxlen=RECENT_STEPS)).append(step)

    def restarted(self, env: Any) -> None:
        if scores := self._of(env):
            scores.reset()

    def played(self, env: Any, result: Any) -> None:
        if scores := self._of(env):
            # Several agents, say, have no one reward.
            with contextlib.suppress(TypeError, ValueError, LookupError, RuntimeError):
                scores.step(result[1], result[2], result[-2])

    def vitals(self) -> dict[str, Any]:
        return self._returns() | self._choices()

    def _of(self, env: Any) -> Scores | None:
        """The scores of `env`, if no other env lies inside it."""
        if type(env) in self._outer:
            return None
        scores = self._scores.get(id(env))
        if scores and scores.env() is env:
            return scores
        if env.unwrapped is not env or isinstance(vars(env).get("envs"), list):
            self._outer.add(type(env))
            return None
        if len(self._scores) >= MAX_ENVS:
            del self._scores[min(self._scores, key=lambda key: self._scores[key].steps)]
        kind = type(env), getattr(getattr(env, "spec", None), "id", None)
        if kind not in self._spares:
            self._spares[kind] = None
            with contextlib.suppress(Exception):  # pickling runs the user's code
                self._spares[kind] = Spare(env)
        scores = self._scores[id(env)] = Scores(env, self._spares[kind])
        return scores

    def _returns(self) -> dict[str, Any]:
        main = max(self._scores.values(), key=lambda scores: scores.steps, default=None)
        if main is None or not main.steps:
            return {}
        # Envs that are stepped side by side count together, and one for evaluation does not.
        envs = [
            s for s in self._scores.values() if s.spare is main.spare and s.steps > 0.8 * main.steps
        ]
        part = max(min(main.episodes // 3, KEPT // len(envs)), -(-5 // len(envs)))
        horizon = main.horizon()
        return {
            "rewards": [float(min(s.low for s in envs)), float(max(s.high for s in envs))],
            "episodes": sum(s.episodes for s in envs),
            "first_returns": [
                x for s in envs for x in s.first[: min(part, max(s.episodes - part, 0))]
            ],
            "last_returns": [x for s in envs for x in list(s.last)[-part:]],
            "random_returns": self.play(main.spare, horizon)
            if main.spare and horizon and main.episodes
            else [],
        }

    def _table(self, env: Env, row: int) -> Tensor | None:
        """The smallest output that has a number for each action, and a row for `env`."""
        tables = [
            x for x in self._outputs if isinstance(x, Tensor) and x.shape[-1:] == (env.choices,)
        ]
        tables = [x for x in reversed(tables) if row < x.numel() // env.choices <= MAX_ROWS]
        return min(tables, key=Tensor.numel).detach() if tables else None

    def _choices(self) -> dict[str, Any]:
        if not self._calls:
            return {}
        env = self._calls.most_common(1)[0][0]
        steps = list(self._steps[env])
        asked = sum(step.asked for step in steps)
        found = {"asked": asked / len(steps)}
        if env.choices and not any(step.action is None for step in steps):
            counts = Counter(int(step.action) for step in steps)
            found |= {"choices": env.choices, "commonest": max(counts.values()) / len(steps)}
            best = [
                int(table.reshape(-1, env.choices)[row].argmax()) == int(action)
                for _, table, row, action in steps
                if table is not None
            ]
            if len(best) > 0.9 * asked:
                found["greedy"] = sum(best) / len(best)
        return found
