"""What the envs handed to the script and took from it, so that rows can be recognised by value."""

from __future__ import annotations

import weakref
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from rlcourse.doctor.probe.adapters import spaces
from rlcourse.doctor.probe.adapters.steps import Adapter, Reset, Step, as_array
from rlcourse.doctor.probe.observers.keys import MAX_WIDTH, Form, form_of
from rlcourse.doctor.probe.places import NOWHERE, Place, here

MAX_LANES, MAX_ENVS = 16, 256
SIDE_BY_SIDE = 4  # of more envs that are stepped in turn, only the endings and starts are recorded
GENERATION = 30_000  # between one and two generations of observations are remembered
SAMPLES = 300  # the first observations of an env, which are kept whole


class Visit:
    """One observation.

    Attributes:
        number: How many observations came before it.
        call, action: The env call that acted on it, and the action that it gave.
        chosen: A network was shown it, and learning had begun. So its action was no warm-up.
        repeated: It had come up before, so its action is not unique.
    """

    __slots__ = ("action", "arrived_by", "call", "chosen", "final", "lane", "number", "repeated")

    def __init__(self, lane: Lane, arrived_by: Any, number: int) -> None:
        self.lane, self.arrived_by, self.number = lane, arrived_by, number
        self.action: Any = None
        self.call, self.chosen, self.final, self.repeated = 0, False, False, False


@dataclass(eq=False)
class Lane:
    """One env, or one row of a vector env. Observations are held as their keys."""

    obs: bytes = b""
    previous: bytes = b""
    visit: Visit | None = None
    age: int = 0  # steps of this episode
    ending: str = ""  # how the last episode ended: "terminated" or "truncated"
    waiting: bool = False  # it has ended, and has not been reset
    followed: bool = True  # its steps are recorded
    trained: bool = False  # one of its observations was seen in a loss
    starts: list[tuple[bytes, int | None]] = field(default_factory=list)  # with their seeds


class Env:
    """An env as the script sees it, outside all its wrappers.

    Attributes:
        samples: The first observations of its first lane, flat, if they are small.
        unwrapped: For those steps, what the env inside the wrappers showed and what came out.
        largest: The largest number in its first observations, whatever their size.
        handed: Arrays that the script was given, with what they held then.
    """

    def __init__(self, env: Any) -> None:
        self.ref = weakref.ref(env.unwrapped)
        self.describe(env)
        self.lanes = [Lane() for _ in range(min(self.count, MAX_LANES))]
        self.waiting: list[int] = []  # lanes of a vector env whose next step is only a reset
        self.form: Form | None = None
        self.first_call = self.last_call = 0
        self.step_place = self.reset_place = self.seed_place = NOWHERE
        self.random_start = self.light = False
        self.largest = 0.0
        self.samples: list[np.ndarray] = []
        self.unwrapped: list[tuple[np.ndarray, np.ndarray]] = []
        self.handed: dict[str, tuple[np.ndarray, bytes]] = {}

    def describe(self, env: Any) -> None:
        adapter = self.adapter = Adapter(env)
        self.vector, self.count = adapter.vector, adapter.count
        self.actions, self.observations = adapter.actions, adapter.observations
        self.choices = spaces.choices(self.actions)
        self.action_width = spaces.box_width(self.actions)

    @property
    def width(self) -> int:
        """How many numbers of an observation are followed."""
        return self.form.size if self.form else 0

    def key(self, obs: Any) -> bytes:
        """The ledger's key for an observation of one lane."""
        return self.form.keys(self.form.rows(obs))[0] if self.form else b""


class StepEvents(NamedTuple):
    """Which lanes did what in one call of step. Each is a list of lane numbers."""

    terminated: list[int]
    truncated: list[int]  # and not terminated
    only_reset: list[int]  # next-step autoreset: the action was ignored


_NO_EVENTS = StepEvents([], [], [])  # as in most steps


class Ledger:
    def __init__(self) -> None:
        self.envs: dict[int, Env] = {}
        self.main: Env | None = None  # the one that was stepped first
        self.calls = self.steps = self._shown = self._repeats = 0
        self.rounds = self.round_steps = 0  # a round is the env steps before an update
        self.events: Counter[str] = Counter()
        self.overwritten: Place | None = None  # where an array came from that later changed
        self.in_batches = False  # some row of a loss was one of its observations
        self.trains_elsewhere = False  # its envs only evaluate
        self._visits: dict[bytes, Visit] = {}
        self._older: dict[bytes, Visit] = {}
        self._seeded: dict[int, tuple[Any, Any, Place, object]] = {}
        self._inner: np.ndarray | None = None

    def env(self, env: Any) -> Env:
        inner = env.unwrapped
        known = self.envs.get(id(inner))
        if known is None or known.ref() is not inner:
            if len(self.envs) >= MAX_ENVS:
                self.envs.popitem()
            known = self.envs[id(inner)] = Env(env)
        elif not known.last_call:  # a script may reset an env to look at it, and wrap it only then
            known.describe(env)
        return known

    @property
    def lanes(self) -> int:
        return sum(env.count for env in self.envs.values())

    @property
    def distinct(self) -> bool:
        """Whether observations rarely come up twice, so that a row tells its step."""
        return self._repeats <= 0.3 * self._shown

    def find(self, obs: bytes) -> Visit | None:
        return self._visits.get(obs) or self._older.get(obs)

    def seeded(self, env: Any, seed: Any) -> None:
        """Old gym's `env.seed`, which counts for the next reset."""
        inner = env.unwrapped
        if seed is not None and len(self._seeded) < MAX_ENVS:
            self._seeded[id(inner)] = weakref.ref(inner), seed, here(), _random_state(inner)

    def restart(self, env: Env, reset: Reset) -> list[Lane]:
        """All that can be known of a reset without its observation. Returns the lanes it hit."""
        env.waiting = [i for i in env.waiting if reset.mask is not None and not reset.mask[i]]
        lanes = [lane for i, lane in enumerate(env.lanes) if reset.mask is None or reset.mask[i]]
        for lane in lanes:
            if not (lane.age or lane.waiting):
                del lane.starts[-1:]  # it was never played
            lane.age, lane.waiting = 0, False
        return lanes

    def record_reset(self, env: Env, reset: Reset, restarted: list[Lane]) -> None:
        env.reset_place, inner, seeds = here(), env.ref(), reset.seeds
        ref, seed, place, state = self._seeded.pop(id(inner), (None, None, NOWHERE, None))
        if seeds[0] is not None:
            place, state = env.reset_place, np.random.default_rng(seeds[0]).bit_generator.state
        elif ref and ref() is inner:
            seeds = env.adapter.seeds(seed)
        if seeds[0] is not None:
            # If the reset took random numbers, another seed would start otherwise.
            env.seed_place = place
            env.random_start = env.random_start or _random_state(inner) not in (None, state)
        keys = self._keys(env, reset.obs, "reset")
        for lane, key, seed in zip(env.lanes, keys, seeds):
            if lane in restarted:
                self._show(lane, key, None)
                _note_start(lane, seed)

    def inner_step(self, env: Any, result: Any) -> None:
        """An env has returned `result` to a wrapper or a vector env around it."""
        obs = result[0] if self._inner is None and env.unwrapped is env else None
        if isinstance(obs, np.ndarray) and obs.size <= MAX_WIDTH and obs.dtype.kind == "f":
            self._inner = obs.astype(np.float32).ravel()

    def count(self, env: Env, step: Step | None) -> StepEvents:
        """All that can be known of a step without its observation. None is one of no known form."""
        self.calls += 1
        self.steps += env.count
        self.round_steps += env.count
        env.last_call = self.calls
        if env.step_place is NOWHERE:
            env.step_place, env.first_call, self.main = here(), self.calls, self.main or env
            # In a first turn, every env has been stepped just once.
            turn = sum(0 < e.first_call == e.last_call for e in self.envs.values())
            env.light = turn > SIDE_BY_SIDE and not env.vector
            env.lanes[0].followed = not env.light
        for lane in env.lanes:
            lane.age += 1
        events = _events(env, step) if step else _NO_EVENTS
        if step and events is not _NO_EVENTS:
            self._end(env, events, bool(step.finals))
        return events

    def record(self, env: Env, actions: list[Any], step: Step) -> None:
        """The observations and actions of the step that has just been counted."""
        inner, self._inner = self._inner, None
        if env.light:
            env.lanes[0].visit = None
            return
        keys = self._keys(env, step.obs, "step")
        for lane, key, taken in zip(env.lanes, keys, actions):
            if lane.visit:
                lane.visit.action, lane.visit.call = taken, self.calls
            self._show(lane, key, taken if lane.age else None)
            if not lane.age:
                _note_start(lane, None)
            elif lane.visit:
                lane.visit.final = lane.waiting
        if 0 < env.width <= MAX_WIDTH and len(env.samples) < SAMPLES:
            env.samples.append(np.frombuffer(keys[0], np.float32))
            if inner is not None and inner.size == env.width and env.lanes[0].age:
                env.unwrapped.append((inner, env.samples[-1]))

    def _end(self, env: Env, events: StepEvents, same_step: bool) -> None:
        for event, numbers in events._asdict().items():
            self.events[event] += len(numbers)
            for lane in (env.lanes[i] for i in numbers if i < MAX_LANES):
                if event != "only_reset":
                    lane.ending = event
                lane.waiting = not (event == "only_reset" or same_step)
                if not lane.waiting:
                    lane.age = 0

    def _show(self, lane: Lane, obs: bytes, arrived_by: Any) -> None:
        lane.previous, lane.obs = lane.obs, obs
        if not obs:
            return
        lane.visit = Visit(lane, arrived_by, self._shown)
        self._shown += 1
        if self.find(obs):
            lane.visit.repeated = True
            self._repeats += 1
        if len(self._visits) >= GENERATION:
            self._older, self._visits = self._visits, {}
        self._visits[obs] = lane.visit

    def _keys(self, env: Env, obs: Any, call: str) -> list[bytes]:
        if self.overwritten is None:
            for origin, (array, held) in env.handed.items():
                if array.tobytes() != held:
                    self.overwritten = env.reset_place if origin == "reset" else env.step_place
        if not env.last_call or env.first_call == self.calls:
            env.form = form_of(obs, env.observations, env.vector)
        if env.form is None:
            return [b""] * len(env.lanes)
        part = env.form.part(obs)
        if isinstance(part, np.ndarray):
            env.handed[call] = part, part.tobytes()
        rows = env.form.rows(obs)[: len(env.lanes)]
        if self.calls < env.first_call + SAMPLES:
            env.largest = max(env.largest, float(np.abs(rows).max()))
        return env.form.keys(rows)


def _note_start(lane: Lane, seed: int | None) -> None:
    if lane.obs and len(lane.starts) < 40:
        lane.starts.append((lane.obs, seed))


def _events(env: Env, step: Step) -> StepEvents:
    waiting = env.waiting if env.vector else [0] * env.lanes[0].waiting
    if not (waiting or any(step.terminated) or any(step.truncated)):
        return _NO_EVENTS
    terminated = [i for i, flag in enumerate(step.terminated) if flag]
    truncated = [i for i, flag in enumerate(step.truncated) if flag and not step.terminated[i]]
    if env.vector:
        env.waiting = [] if step.finals else sorted(terminated + truncated)
    elif step.reward[0] or terminated or truncated:
        waiting = []
    return StepEvents(terminated, truncated, waiting)


def actions_of(env: Env, action: Any) -> list[Any]:
    """A copy of each lane's action: a number or a list of numbers, or None for other kinds."""
    if type(action) is int or env.light:
        return [action]
    if not (env.choices or env.action_width):
        return [None] * len(env.lanes)
    rows = as_array(action, float).reshape(env.count, -1)[:MAX_LANES]
    return (rows if env.action_width else rows[:, 0]).tolist()


def _random_state(env: Any) -> object:
    """Read past the property, which would make a generator where there is none."""
    generator = vars(env).get("_np_random", vars(env).get("np_random"))
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)["state"]["pos"]
    return generator.bit_generator.state if isinstance(generator, np.random.Generator) else None
