"""Whether reward steers the actions, and whether the networks do. Both are run in pairs."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from rlcourse.doctor.probe.experiments.experiment import Experiment
from rlcourse.doctor.probe.experiments.exploration import Exploration
from rlcourse.doctor.probe.places import NOWHERE, Place

if TYPE_CHECKING:
    from rlcourse.doctor.probe.adapters.steps import Step
    from rlcourse.doctor.probe.observers.ledger import Env, StepEvents

UPDATES, FEWEST_STEPS, MOST_STEPS = 100, 400, 1500  # of learning
WATCHED_CHOICES, WATCHED_NUMBERS, FEWEST_CALLS = 400, 100, 30
SCRAMBLE_EVERY = 40  # env calls
LONGEST = 30_000  # env calls that are waited for, if no epsilon is in sight
RISING = 500  # draws, for which a chance of exploring must stay above 1 and grow


@dataclass
class Leanings:
    """How a twin with a rigged reward acted.

    Attributes:
        heights: Of each action since the first update, from -1 (the lowest) to 1.
        learned, scrambled: Where in them the time for learning was up, and the scrambling began.
        choices: How many actions there are, or 0 if they are continuous.
        moved: A checksum of the weights, as they were once it had learned.
        start: A checksum of the actions before the first update, which shows if it repeats.
        place: The line that decides whether to explore.
    """

    why: str = ""
    heights: list[float] = field(default_factory=list)
    learned: int = 0
    scrambled: int = 0
    choices: int = 0
    moved: int = 0
    updates: int = 0
    start: int = 0
    place: Place = NOWHERE


@dataclass(unsafe_hash=True)
class RigReward(Experiment):
    """High actions are paid, or with a `sign` of -1 low ones, and nothing else is.

    The env is given random actions of the twin's own. So both twins of a pair see the same
    observations and draw the same random numbers, and the first few updates show in their actions.
    At the end the networks are scrambled, which shows how many actions are theirs.
    """

    REACHES_LIMIT, SHARE = False, 0.4

    sign: int
    length: int = 1
    seed: int = 0

    def begin(self) -> None:
        self.twin.ignore_rows()
        self._found, self._random = Leanings(), np.random.default_rng(self.seed)
        self._heights = np.zeros(0)
        self._usual, self._calls = 0.0, 0  # the env's own mean reward
        self._since, self._exploration = 0, Exploration(self.twin.patches)

    def action(self, env: Env, action: Any) -> Any:
        twin, found = self.twin, self._found
        if (limits := twin.action_range(env)) is None:
            twin.finish("other actions")
        if not twin.ledger.calls and self.seed:
            twin.reseed(self.seed)  # so that its luck is not the first pair's
        low, high = limits
        rows = twin.numbers(action).reshape(env.count, -1)
        self._heights = np.clip((2 * rows - low - high) / np.maximum(high - low, 1e-9), -1, 1).mean(
            1
        )
        found.choices = env.choices
        if twin.ledger.rounds > 1:
            self._move_on(env)
            found.heights += self._heights.tolist()
            self._exploration.acting(env)
        else:
            found.start = zlib.crc32(rows.tobytes(), found.start)
        drawn = self._random.uniform(low, high + bool(env.choices), rows.shape)
        return twin.like(action, np.floor(drawn) if env.choices else drawn)

    def step(self, env: Env, step: Step, events: StepEvents) -> Step:
        self._calls += 1
        self._usual += (step.reward[0] - self._usual) / self._calls
        # No better than chance does in the real task, or the script might stop it as solved.
        paid = (min(self._usual, 0) + self.sign * self._heights).tolist()
        for lane in events.only_reset:
            paid[lane] = step.reward[lane]
        return step._replace(reward=paid)

    def answer(self, why: str) -> Leanings:
        self._found.why, self._found.updates = why, self.twin.weights.updates
        self._found.moved = self._found.moved or self._checksum()
        self._found.place = self._exploration.place
        return self._found

    def _move_on(self, env: Env) -> None:
        twin, found, steps = self.twin, self._found, len(self._found.heights)
        watched = WATCHED_CHOICES if env.choices else WATCHED_NUMBERS
        calls = twin.ledger.calls - self._since
        if not self._since:
            often = twin.weights.updates >= UPDATES * self.length
            trained = twin.ledger.steps - twin.ledger.round_steps
            if trained >= (FEWEST_STEPS if often else MOST_STEPS) * self.length and (
                often or (twin.ledger.rounds > 2 and steps >= FEWEST_STEPS * self.length)
            ):
                found.learned, found.moved = steps, self._checksum()
                self._since = twin.ledger.calls
        elif steps - max(found.learned, found.scrambled) >= watched and calls >= FEWEST_CALLS:
            if found.scrambled or not env.choices:
                twin.finish()
            found.scrambled, self._since, twin.idle = steps + env.count, twin.ledger.calls, True
            calls = 0
        if found.scrambled and not calls % SCRAMBLE_EVERY:
            twin.scramble(2 * calls + (self.sign > 0))

    def _checksum(self) -> int:
        return zlib.crc32(b"".join(weight.now.tobytes() for weight in self.twin.weights.all))


@dataclass
class Choices:
    """How a twin with scrambled networks acted.

    Attributes:
        actions: A checksum of each env call's actions since the first update.
        chances, place: As in `Exploration`.
    """

    why: str = ""
    actions: list[int] = field(default_factory=list)
    steps: int = 0
    updates: int = 0
    chances: list[float] = field(default_factory=list)
    place: Place = NOWHERE


@dataclass(unsafe_hash=True)
class Scramble(Experiment):
    """The networks are drawn anew again and again, and learn nothing, which makes the run quick.

    It goes on to the script's end if it can. If two seeds act alike, the networks never acted.
    """

    REACHES_LIMIT, SHARE = False, 0.55

    seed: int

    def begin(self) -> None:
        self.twin.ignore_rows()
        self._found, self.twin.idle = Choices(), True
        self._exploration, self._above = Exploration(self.twin.patches), 0

    def action(self, env: Env, action: Any) -> Any:
        twin, found = self.twin, self._found
        if twin.ledger.rounds > 1:
            if not len(found.actions) % SCRAMBLE_EVERY:
                twin.scramble(2 * len(found.actions) + self.seed)
            found.actions.append(zlib.crc32(twin.numbers(action).tobytes()))
            chances = self._exploration.acting(env)
            self._above = self._above + 1 if chances and chances[1] > chances[0] >= 1 else 0
            if self._above >= RISING:
                twin.finish()
            if len(found.actions) >= LONGEST and not chances:
                twin.finish("long")
        return action

    def answer(self, why: str) -> Choices:
        found, twin = self._found, self.twin
        found.why, found.steps, found.updates = why, twin.ledger.steps, twin.weights.updates
        found.chances, found.place = self._exploration.chances, self._exploration.place
        return found
