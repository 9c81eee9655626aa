"""What the envs handed to the script and took from it, so that rows can be recognised by value."""

import weakref
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch

from rlcourse.doctor.probe.places import NOWHERE, Place, here

MAX_WIDTH = 512  # wider observations, such as images, are not recorded
MAX_LANES, MAX_ENVS = 16, 256
SIDE_BY_SIDE = 4  # of more envs that are stepped in turn, only the endings and starts are recorded
GENERATION = 30_000  # between one and two generations of observations are remembered


@dataclass(slots=True, eq=False)
class Visit:
    """One observation. `repeated` means that it came up again, so its action is not unique."""

    lane: "Lane"
    arrived_by: Any
    action: Any = None
    final: bool = False
    repeated: bool = False


@dataclass(slots=True, eq=False)
class Lane:
    """One env, or one row of a vector env. Observations are float32 bytes."""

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
    """An env as the script sees it, outside all its wrappers."""

    def __init__(self, env: Any) -> None:
        self.ref, self.vector = weakref.ref(env.unwrapped), isinstance(env, gym.vector.VectorEnv)
        self.count = env.num_envs if self.vector else 1
        single = "single_" if self.vector else ""
        self.actions = getattr(env, f"{single}action_space", None)
        self.observations = getattr(env, f"{single}observation_space", None)
        self.lanes = [Lane() for _ in range(min(self.count, MAX_LANES))]
        self.waiting = np.zeros(self.count, bool)
        self.width = self.first_call = self.last_call = 0
        self.step_place = self.reset_place = self.seed_place = NOWHERE
        self.random_start = self.light = False
        # Arrays that the script was given, with what they held then.
        self.handed: dict[str, tuple[np.ndarray, bytes]] = {}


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
        self.events = Counter[str]()
        self.actions: deque[Any] = deque(maxlen=2000)
        self.overwritten: Place | None = None  # where an array came from that later changed
        self._visits: dict[bytes, Visit] = {}
        self._older: dict[bytes, Visit] = {}

    def env(self, env: Any) -> Env:
        inner = env.unwrapped
        known = self.envs.get(id(inner))
        if known is None or known.ref() is not inner:
            if len(self.envs) >= MAX_ENVS:
                self.envs.popitem()
            known = self.envs[id(inner)] = Env(env)
        return known

    @property
    def distinct(self) -> bool:
        """Whether observations rarely come up twice, so that a row tells its step."""
        return self._repeats <= 0.3 * self._shown

    def find(self, obs: bytes) -> Visit | None:
        return self._visits.get(obs) or self._older.get(obs)

    def reset(self, env: Env, obs: Any, seed: Any, mask: Any) -> None:
        env.reset_place = here()
        if seed is not None:
            env.seed_place = env.reset_place
            env.random_start = env.random_start or _drew(env.ref(), seed)
        if isinstance(seed, int | np.integer):
            seed = range(seed, seed + env.count)
        rows = self._rows(env, obs, "reset")
        env.waiting &= False if mask is None else ~mask
        for i, lane in enumerate(env.lanes):
            if mask is None or mask[i]:
                self._start(lane, rows[i], None if seed is None else seed[i])

    def step(self, env: Env, action: Any, result: tuple[Any, ...]) -> StepEvents:
        obs, reward, terminated, truncated, info = result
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
        if env.vector:
            terminated, truncated = as_array(terminated, bool), as_array(truncated, bool)
            masks = terminated, truncated & ~terminated, env.waiting
            events = StepEvents(*(np.flatnonzero(mask).tolist() for mask in masks))
            same_step = "final_obs" in info
            env.waiting = (terminated | truncated) & (not same_step)
        elif not (terminated or truncated or env.lanes[0].waiting):
            events, same_step = _NO_EVENTS, False
        else:
            only_reset = env.lanes[0].waiting and not (reward or terminated or truncated)
            flags = terminated, truncated and not terminated, only_reset
            events, same_step = StepEvents(*([0] if flag else [] for flag in flags)), False
        if env.light:
            env.lanes[0].age, env.lanes[0].visit = env.lanes[0].age + 1, None
        else:
            self._record(env, self._rows(env, obs, "step"), action)
        if any(events):
            self._end(env, events, same_step)
        return events

    def _record(self, env: Env, rows: list[bytes], actions: list[Any]) -> None:
        for lane, row, taken in zip(env.lanes, rows, actions, strict=False):
            if lane.visit:
                lane.visit.action = taken
            lane.age += 1
            self._show(lane, row, taken)
        self.actions.append(actions[0])

    def _end(self, env: Env, events: StepEvents, same_step: bool) -> None:
        for event, numbers in events._asdict().items():
            self.events[event] += len(numbers)
            for lane in (env.lanes[i] for i in numbers if i < MAX_LANES):
                if event != "only_reset":
                    lane.ending = event
                if event == "only_reset" or same_step:
                    self._start(lane, None, None)
                else:
                    lane.waiting = True
                    if lane.visit:
                        lane.visit.final = True

    def _start(self, lane: Lane, obs: bytes | None, seed: int | None) -> None:
        if obs is not None:
            if not lane.age and not lane.waiting:
                del lane.starts[-1:]  # it was never played
            self._show(lane, obs, None)
        if lane.visit:
            lane.visit.arrived_by = None
        lane.age, lane.waiting = 0, False
        if len(lane.starts) < 40:
            lane.starts.append((lane.obs, seed))

    def _show(self, lane: Lane, obs: bytes, arrived_by: Any) -> None:
        lane.previous, lane.obs = lane.obs, obs
        if not obs:
            return
        lane.visit = Visit(lane, arrived_by)
        self._shown += 1
        if self.find(obs):
            lane.visit.repeated = True
            self._repeats += 1
        if len(self._visits) >= GENERATION:
            self._older, self._visits = self._visits, {}
        self._visits[obs] = lane.visit

    def _rows(self, env: Env, obs: Any, call: str) -> list[bytes]:
        if self.overwritten is None:
            for origin, (array, held) in env.handed.items():
                if array.tobytes() != held:
                    self.overwritten = env.reset_place if origin == "reset" else env.step_place
        space = env.observations
        if isinstance(space, gym.spaces.Discrete) and space.n <= MAX_WIDTH:  # as networks see it
            obs = as_array(obs, int).reshape(-1, 1) - space.start == np.arange(space.n)
        elif isinstance(obs, np.ndarray) and obs.size <= MAX_WIDTH * env.count:
            env.handed[call] = obs, obs.tobytes()
        elif not isinstance(obs, torch.Tensor) or obs.numel() > MAX_WIDTH * env.count:
            return [b""] * len(env.lanes)
        whole = as_array(obs, np.float32).tobytes()
        size = len(whole) // env.count
        env.width = size // 4
        if env.count == 1:
            return [whole]
        return [whole[i * size : (i + 1) * size] for i in range(len(env.lanes))]


def as_array(value: Any, dtype: Any) -> np.ndarray:
    if isinstance(value, torch.Tensor):
        value = value.detach().to("cpu", copy=True)
        return (value.float() if value.is_floating_point() else value).numpy().astype(dtype)
    return np.asarray(value, dtype)


def actions_of(env: Env, action: Any) -> list[Any]:
    """A copy of each lane's action: a number or a list of numbers, or None for other kinds."""
    if type(action) is int or env.light:
        return [action]
    if not isinstance(env.actions, gym.spaces.Discrete | gym.spaces.Box):
        return [None] * len(env.lanes)
    rows = as_array(action, float).reshape(env.count, -1)[:MAX_LANES]
    return (rows if isinstance(env.actions, gym.spaces.Box) else rows[:, 0]).tolist()


def _drew(env: Any, seed: Any) -> bool:
    """Whether the reset with `seed` took random numbers, so that another seed starts otherwise."""
    generator = getattr(env, "_np_random", None)
    if not isinstance(seed, int) or not isinstance(generator, np.random.Generator):
        return False
    return generator.bit_generator.state != np.random.default_rng(seed).bit_generator.state
