"""What the networks were shown before each env step, beside what the env was showing."""

from __future__ import annotations

import math
import sys
from collections import Counter, deque
from types import FrameType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlcourse.doctor.probe.adapters.steps import as_array
from rlcourse.doctor.probe.observers import graph
from rlcourse.doctor.probe.observers.keys import MAX_WIDTH
from rlcourse.doctor.probe.observers.layouts import Layouts
from rlcourse.doctor.probe.observers.ledger import Env, Lane, Ledger, Visit
from rlcourse.doctor.probe.observers.tape import DRAWS, Node
from rlcourse.doctor.probe.observers.transforms import Call, Transforms
from rlcourse.doctor.probe.places import NOWHERE, Place, here
from rlcourse.doctor.probe.torch_internals import off_tape

MAX_CALLS, MAX_INPUTS, MAX_SITES, DEPTH = 64, 8, 200, 8
CLOCK_AGES = range(1, 5)
_PROBE = __name__.partition(".observers")[0]


class Site:
    """One way in which the script comes to call a network: for acting, say, or for a log.

    `fresh` and `stale` count what it was shown, by the moment: the "start" of a later episode, the
    first step after an "update", or any other "step". A call counts as `alone` if it was stale
    and no other was fresh.
    """

    def __init__(self, stack: tuple[Place, ...]) -> None:
        self.stack, self.place = stack, here()
        self.fresh, self.stale, self.alone = Counter[str](), Counter[str](), Counter[str]()


class Reading(NamedTuple):
    """The keys of a call's rows, and of all frames in them."""

    site: Site
    rows: list[bytes]
    frames: set[bytes]


class NetworkInputs:
    """It matches inputs to the ledger. Those that match nothing go to `transforms`.

    Attributes:
        shown: For each lane of the env that is being stepped, the key of what it was chosen on.
        choosers: Of the taped steps with a stale call, what the action could have come from:
            "fresh", "stale", "both" or "none". A call for a log chooses nothing.
        contested: The same, of those steps that had a fresh call too.
        actions: The first lane's last actions after a network was called, once learning had begun.
        restored: Where an array came from, over which the script wrote an older observation.
    """

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self.layouts = ledger, Layouts(ledger)
        self.transforms = Transforms(ledger)
        self._calls: deque[Call] = deque(maxlen=MAX_CALLS)
        self._readings: list[Reading] | None = None
        self._used, self._served = 0, set[Env]()
        self._early: dict[tuple[str, int], list[np.ndarray]] = {}
        self.sites: dict[tuple[Place, ...], Site] = {}
        self.listening = False  # to the modules inside the latest call
        # Steps before which a network was called, and those at which it got an observation.
        self.asked = self.matched = 0
        self.shown: list[bytes] = []
        self.choosers, self.contested = Counter[str](), Counter[str]()
        self.actions: deque[Any] = deque(maxlen=500)
        self.acting_place = NOWHERE
        self.restored: Place | None = None
        self._step_stack: tuple[Place, ...] = ()

    def called(self, arguments: tuple[Any, ...]) -> None:
        if self._served:
            self.forget()
        stack = _stack()
        site = self.sites.get(stack) or Site(stack)
        if len(self.sites) < MAX_SITES:
            self.sites[stack] = site
        self._calls.append(Call(site, arguments, list(arguments)))
        self.listening = True

    def passed_on(self, given: Tensor) -> None:
        if self.listening and self._calls:
            inputs = self._calls[-1].inputs
            if given is not inputs[-1]:
                inputs.append(given)
                self.listening = len(inputs) < MAX_INPUTS

    def forget(self) -> None:
        self._calls.clear()
        self._readings, self._used = None, 0
        self._served.clear()

    def reset(self, env: Env) -> None:
        if self._calls:
            self._served.add(env)

    def keys(self, given: Any) -> list[bytes]:
        """The ledger's key for each row of an input, or none if it cannot hold observations."""
        form = self._ledger.main and self._ledger.main.form
        return self.layouts.keys(given, form) if form else []

    def visits(self, given: Tensor) -> tuple[list[bytes], list[Visit | None]]:
        """The same, with the env step of each row where it is known."""
        keys = self.keys(given)
        visits = [self._ledger.find(key) for key in keys]
        if not any(visits) and not self.raw and (found := self.transforms.visits(given)):
            return found
        return keys, visits

    def acting(self, env: Env, actions: list[Any], nodes: list[Node]) -> None:
        """`nodes` are what led to `actions`, if the tape ran."""
        self.shown, start = [], self._used
        asked = bool(self._calls) and env not in self._served
        if asked or env.light:
            self._served.add(env)
            self._used += env.count  # one call may serve several envs, which are stepped in turn
        if env.light or env.form is None:
            return
        self._note_clock(env, asked)
        if not asked:
            return
        self.asked += 1
        self._step_stack = self._step_stack or _stack()
        if self._readings is None:
            self._readings = [reading for call in self._calls if (reading := self._read(call, env))]
        readings = [reading for reading in self._readings if len(reading.rows) >= env.count]
        self.shown = readings[-1].rows[start : start + len(env.lanes)] if readings else []
        for number, lane in enumerate(env.lanes):
            matched = self._match(env, lane, start + number, readings)
            if not matched and lane.visit and lane.previous and not lane.waiting:
                self.transforms.note(env, lane, start + number, self._calls)
            if matched and not number and nodes and env.count == self._used:
                self._note_choosers(env, readings, actions[0], nodes)
            if lane.visit and self._ledger.rounds > 1:
                lane.visit.chosen = True
        if self._ledger.rounds > 1 and env is self._ledger.main:
            self.actions.append(actions[0])
            self.acting_place = self._calls[-1].site.place

    @property
    def raw(self) -> bool:
        """Whether the networks' inputs hold the observations, at most in another layout."""
        return self.matched >= self.transforms.count

    def place_of(self, site: Site) -> Place:
        """The line that hands this site its input, in the loop that also steps the env."""
        own = (place for place in site.stack if place not in self._step_stack)
        files = site.place[0], self._ledger.main.step_place[0] if self._ledger.main else ""
        return [site.place, *(place for place in own if place[0] in files)][-1]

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

    def _read(self, call: Call, env: Env) -> Reading | None:
        """The first of its inputs that holds an observation, or else the first that might."""
        assert env.form
        unknown = None
        for given in call.inputs:
            rows, frames = self.layouts.read(given, env.form, stacks=True)
            if any(map(self._ledger.find, frames)):
                return Reading(call.site, rows, set(frames))
            unknown = unknown or (Reading(call.site, rows, set()) if rows else None)
        return unknown

    def _is_stale(self, reading: Reading, lane: Lane, row: int) -> bool:
        if lane.obs in reading.frames or row >= len(reading.rows):
            return False
        visit = self._ledger.find(reading.rows[row])
        if visit is None or visit.lane is not lane:
            return False
        # More rows than there are envs are a batch, such as a rollout whose values are wanted.
        return len(reading.rows) <= self._ledger.lanes

    def _match(self, env: Env, lane: Lane, row: int, readings: list[Reading]) -> bool:
        fresh = {reading.site for reading in readings if lane.obs in reading.frames}
        stale = {reading.site for reading in readings if self._is_stale(reading, lane, row)} - fresh
        if not (fresh or stale):
            return False
        self.matched += 1
        if lane.obs == lane.previous:  # then it proves nothing
            return True
        just_updated = self._ledger.rounds > 1 and not self._ledger.round_steps
        moment = "start" if lane.ending and not lane.age else "update" if just_updated else "step"
        for site in fresh:
            site.fresh[moment] += 1
        for site in stale:
            site.stale[moment] += 1
            site.alone[moment] += not fresh
        if stale and not fresh:
            array, held = env.handed.get("step", (np.zeros(0), b""))
            if array.tobytes() != held:
                self.restored = env.step_place
        return True

    def _note_choosers(
        self, env: Env, readings: list[Reading], action: Any, nodes: list[Node]
    ) -> None:
        lane = env.lanes[0]
        if not (lane.age and any(self._is_stale(reading, lane, 0) for reading in readings)):
            return
        assert env.form
        found = set()
        for chooser in _choosers(nodes, env, action):
            for source in graph.inputs(chooser):
                frames = self.layouts.read(source.value, env.form, stacks=True)[1]
                if any(map(self._ledger.find, frames)):
                    found.add("fresh" if lane.obs in frames else "stale")
                    break
        outcome = "both" if len(found) > 1 else next(iter(found), "none")
        self.choosers[outcome] += 1
        self.contested[outcome] += any(lane.obs in reading.frames for reading in readings)

    def _note_clock(self, env: Env, asked: bool) -> None:
        age = env.lanes[0].age
        if age not in CLOCK_AGES:
            return
        observed, given = (self._early.setdefault((source, age), []) for source in ("obs", "input"))
        if len(observed) < 2 and env.width <= MAX_WIDTH:
            observed.append(np.frombuffer(env.lanes[0].obs, np.float32))
        first = self._calls[0].inputs[0] if asked and len(given) < 2 else None
        if batch_size(first) == env.count and math.prod(first.shape) <= MAX_WIDTH * env.count:  # type: ignore[union-attr]
            given.append(as_array(first, np.float32).reshape(env.count, -1)[0].copy())


def batch_size(given: object) -> int:
    """The rows of a network's input: vectors [..., D], or images [B, C, H, W]."""
    if not isinstance(given, (Tensor, np.ndarray)):
        return 0
    with off_tape():
        return math.prod(given.shape[:-1]) if given.ndim < 4 else len(given)


def _choosers(nodes: list[Node], env: Env, action: Any) -> list[Node]:
    """Draws and indices that are the action, or else results from which NumPy could take it."""
    nodes = [node for node in nodes if node.data and not node.weight]
    size = env.count * (env.choices or env.action_width)
    if env.choices:
        indices = [
            n for n in nodes if n.value.dtype is torch.int64 and n.value.numel() == env.count
        ]
        if exact := [node for node in indices if graph.values(node).flat[0] == action]:
            return exact
    elif drawn := [n for n in nodes if n.op in DRAWS and n.value.numel() == size]:
        return drawn
    used = {parent for node in nodes for parent in node.parents}
    return [node for node in nodes if node not in used and node.value.numel() == size]


def _stack() -> tuple[Place, ...]:
    """The innermost lines outside the doctor."""
    frame: FrameType | None = sys._getframe(1)
    places: list[Place] = []
    while frame and len(places) < DEPTH:
        if not frame.f_globals.get("__name__", "").startswith(_PROBE):
            places.append((frame.f_code.co_filename, frame.f_lineno))
        frame = frame.f_back
    return tuple(places)
