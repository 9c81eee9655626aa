"""action-scale: a policy's tanh spans the env's bounds, for the env and for the critic alike.

Actions are measured here in units that put the bounds at -1 and 1, so the right gain is always 1.
"""

from __future__ import annotations

from collections import deque
from typing import Any, ClassVar, NamedTuple

import numpy as np

from rlcourse.doctor.probe.adapters.spaces import bounds
from rlcourse.doctor.probe.observers import graph
from rlcourse.doctor.probe.observers.ledger import Env
from rlcourse.doctor.probe.observers.loss import Loss
from rlcourse.doctor.probe.observers.tape import Node
from rlcourse.doctor.probe.places import Place
from rlcourse.doctor.probe.rules.rule import Rule

KIND = "action-scale"
LOW, HIGH = 0.75, 1.3  # noise and clipping bend the gain a little
FEWEST, RECENT = 12, 200  # numbers to fit a gain to, and actions to measure a range from
ENV, CRITIC = "The env is given", "Measured against the stored actions, the critic is given"


class Squash(NamedTuple):
    """A tanh of the policy, counted from its last. `early` is the env, before any update."""

    place: Place
    number: int
    early: Env | None


class ActionScale(Rule):
    KINDS: ClassVar = {KIND: "too few of the policy's actions were seen to measure their range"}
    NEEDS = ("weights", "tape", "rows")

    def start(self) -> None:
        # For each tanh of the policy, its values with the env's actions, and where it is scaled.
        self._acts: dict[Squash, deque[tuple[np.ndarray, np.ndarray]]] = {}
        self._places: dict[Squash, Place] = {}
        self._stored_to_unit: tuple[np.ndarray, np.ndarray] | None = None
        self._right: set[str] = set()  # who was seen to get it at the right scale
        self._critic_squashed = False

    def acted(self, nodes: list[Node], env: Env, actions: list[Any]) -> None:
        main = self.ledger.main
        if not (main and self._bounds()) or env.light:
            return
        if env.actions != main.actions:
            return
        size = env.count * env.action_width
        squashes = [n for n in nodes if n.op == "tanh" and n.data and n.value.numel() == size]
        for number, squash in enumerate(reversed(squashes[-3:])):
            if graph.width(squash) == env.action_width:
                rows = graph.values(squash).reshape(env.count, -1)
                key = Squash(squash.place, number, None if self.weights.updates else env)
                kept = self._acts.setdefault(key, deque(maxlen=500))
                kept.extend(zip(rows[:4], self._unit(np.array(actions[:4]))))
                scaled = (n for n in nodes if n.op == "mul" and squash in graph.after_networks(n))
                self._places[key] = next(scaled, squash).place

    def loss(self, loss: Loss) -> None:
        if self._bounds() is None:
            return
        if self._stored_to_unit is None:
            self._learn_scale(loss)
        for action in loss.proposals:
            near = graph.after_networks(action)
            squash = next((n for n in near if n.op == "tanh" and n.data), None)
            self._critic_squashed |= squash is not None
            if self._stored_to_unit is None:
                continue
            slope, offset = self._stored_to_unit
            unit = graph.values(action).reshape(-1, loss.action_width) * slope + offset
            if squash and squash.value.numel() == unit.size:
                self._judge(graph.values(squash).reshape(unit.shape), unit, action.place, CRITIC)
            elif not squash and np.mean(np.abs(unit) > 2) > 0.25:
                self.say.bug(
                    KIND,
                    action.place,
                    f"The policy asks the critic about actions up to {np.abs(unit).max():.3g} "
                    "times the env's bounds. The critic never learns what those are worth.",
                )

    def conclude(self, finished: bool) -> None:
        env = self.ledger.main
        if env is None:
            return
        if self._bounds() is None:
            self.say.cannot_apply(KIND, "the actions are not continuous and bounded")
            return
        self._acts = {key: pairs for key, pairs in self._acts.items() if _counts(key, pairs)}
        if self._acts:
            # A policy may squash its mean and its spread too, beside the draw that it plays.
            key = max(self._acts, key=lambda key: _likeness(self._acts[key]))
            squashed, unit = map(np.array, zip(*self._acts[key]))
            self._judge(squashed, unit, self._places[key], ENV)
        self._judge_range(env)
        if self._right == {ENV} and self._critic_squashed:
            self.say.unseen(KIND, "the env gets the right scale, but the critic's was not measured")
        elif ENV in self._right:
            self.say.fine(KIND)
        elif any(len(pairs) >= FEWEST for pairs in self._acts.values()):
            self.say.unseen(KIND, "noise hides how far the policy's own actions can reach")
        elif not self._acts and len(self.network_inputs.actions) >= RECENT:
            self.say.unseen(
                KIND, "no tanh was seen to bound the actions, nor do they fill the range"
            )

    def _judge_range(self, env: Env) -> None:
        """Only of the policy's actions: those of a warm-up span the bounds in any case."""
        seen = self.network_inputs
        recent = [action for action in seen.actions if np.size(action) == env.action_width]
        if len(recent) < RECENT:
            return
        unit = self._unit(np.array(recent))
        low, high = unit.min(axis=0), unit.max(axis=0)
        piled = np.minimum((unit == low).mean(axis=0), (unit == high).mean(axis=0)) > 0.02
        if len(np.unique(unit)) > 50 and (cut := piled & (high - low < 2 * LOW)).any():
            span = (high - low)[cut][0] / 2
            words = (
                f"The actions that come from here pile up at two limits that span only {span:.0%}"
            )
            self.say.bug(KIND, seen.acting_place, f"{words} of the env's range.")
        elif not self._acts and (high - low > 1.8).all() and np.abs(unit).mean() < 2:
            self._right.add(ENV)

    def _learn_scale(self, loss: Loss) -> None:
        """Find the map from the actions that the critic is fitted on to those that the env got."""
        for _, prediction, _, _ in loss.regressions[-4:]:
            rows, stored = loss.rows(prediction), loss.stored_action(prediction)
            if not (rows and stored):
                continue
            pairs = [
                (own, visit.action)
                for own, visit in zip(graph.values(stored), rows.visits)
                if visit and visit.action is not None and not visit.repeated
            ]
            if len(pairs) >= 8:
                own, taken = map(np.array, zip(*pairs))
                unit = self._unit(taken)
                slope = unit.std(axis=0) / (own.std(axis=0) + 1e-12)
                offset = unit.mean(axis=0) - slope * own.mean(axis=0)
                if slope.all() and np.abs(own * slope + offset - unit).max() < 1e-3:
                    self._stored_to_unit = slope, offset

    def _judge(self, squashed: np.ndarray, unit: np.ndarray, place: Place, given: str) -> None:
        """Fit unit = gain * squashed + noise. Both are [B, A]."""
        inside = np.abs(np.abs(unit) - 1) > 1e-4
        for x, y, only_high in (
            (squashed.ravel(), unit.ravel(), False),
            (squashed[inside], unit[inside], True),
        ):
            if len(x) < FEWEST or not x.any():
                continue
            gain = float(x @ y / (x @ x))
            noise = float(np.sqrt(np.mean((y - gain * x) ** 2)))
            margin = 4 * noise / float(np.sqrt(x @ x))
            # Slow noise, or many random actions, would pass for another gain.
            if noise > 1e-4 and (
                noise > 0.35 * max(gain, 1) or np.mean(x**2) < 0.1 or gain < margin
            ):
                continue
            if gain - margin > HIGH or (gain + margin < LOW and not only_high):
                reach = "far past them" if gain > 1 else "and never the rest"
                words = f"{given} the policy's tanh stretched over {gain:.0%} of the env's bounds"
                self.say.bug(KIND, place, f"{words}, {reach}.")
            elif LOW < gain < HIGH:
                self._right.add(given)

    def _bounds(self) -> tuple[np.ndarray, np.ndarray] | None:
        return bounds(self.ledger.main.actions) if self.ledger.main else None

    def _unit(self, actions: np.ndarray) -> np.ndarray:
        limits = self._bounds()
        assert limits is not None
        low, high = limits
        return (2 * actions - (high + low)) / (high - low)


def _counts(squash: Squash, pairs: deque[tuple[np.ndarray, np.ndarray]]) -> bool:
    """Early actions may be a warm-up's or an evaluation's, unless the tanh gives them exactly."""
    if squash.early is None:
        return True
    return any(lane.trained for lane in squash.early.lanes) and _likeness(pairs) > 1 - 1e-6


def _likeness(pairs: deque[tuple[np.ndarray, np.ndarray]]) -> float:
    """The cosine between a tanh's values and the actions, or 0 if there are few."""
    x, y = (np.ravel(column).astype(float) for column in zip(*pairs))
    size = np.linalg.norm(x) * np.linalg.norm(y)
    return float(x @ y / size) if size and len(x) >= FEWEST else 0.0
