"""The watched run, as its twins need to know it."""

import zlib
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from rlcourse.doctor.probe.experiments.plans import Probe, Record
from rlcourse.doctor.probe.observers.ledger import Env, Lane
from rlcourse.doctor.probe.observers.loss import Loss
from rlcourse.doctor.probe.observers.network_inputs import batch_size
from rlcourse.doctor.probe.observers.weights import Weight, fingerprint
from rlcourse.doctor.probe.rules.targets import Targets
from rlcourse.doctor.probe.watcher import Watcher

MAX_UPDATES = 50_000  # whose fingerprints are kept
ENOUGH_DRAWS = 30


class Reference(Watcher):
    """`tick` is called after every env step and update, and may end the process."""

    def __init__(self, tick: Callable[[], None]) -> None:
        super().__init__()
        self._tick = tick
        self._record = Record()
        self._batch = self._live_rows = 0
        self._events_before = Counter[str]()
        self._starts: list[tuple[Lane, Probe]] = []
        self._lane_steps = Counter[Env]()

    def calling(self, module: nn.Module, args: tuple[Any, ...]) -> None:
        super().calling(module, args)
        if torch.is_grad_enabled() and args:
            rows = batch_size(args[0])
            self._batch, self._live_rows = max(self._batch, rows), self._live_rows + rows

    def new_round(self) -> None:
        super().new_round()
        self._events_before = self.ledger.events.copy()
        self._starts.clear()
        self._lane_steps.clear()

    def acting(self, env: Any, action: Any) -> tuple[Env, list[Any]]:
        self._tick()
        known, actions = super().acting(env, action)
        self._lane_steps[known] += 1
        if len(self._record.probes) < 2 and self._lane_steps[known] > 4 and not known.light:
            self._note_starts(known)
        return known, actions

    def _note_starts(self, env: Env) -> None:
        """Episodes that start in mid-collection, where a reward could flow back into the last."""
        for number, lane in enumerate(env.lanes[:4]):
            new = not (lane.age or lane.waiting) and lane.ending not in ("", *self._record.probes)
            if new and len(self._starts) < 256:
                shown = [*self.network_inputs.shown[number : number + 1], lane.obs][0]
                probe = Probe(self.ledger.calls, number, lane.obs.hex(), shown.hex())
                self._starts.append((lane, probe._replace(ending=lane.ending)))
                self.open_window(1)

    def differentiating(self, root: Tensor, backward: bool) -> Loss | None:
        loss, record = super().differentiating(root, backward), self._record
        starts, self._starts = self._starts, []
        if loss is None:
            return None
        for ending in {probe.ending for _, probe in starts}:
            alike = [(lane, probe) for lane, probe in starts if probe.ending == ending]
            alike = [pair for pair in alike if pair[0].trained] or alike
            middle = alike[(len(alike) - 1) // 2][1]
            record.probes[ending] = middle._replace(loss=self.losses, constants=loss.constants())
        if loss.regressions and not record.first_fit and self.ledger.rounds == 1:
            record.first_fit = Probe(loss=self.losses, constants=loss.constants())
        for _, _, target, reward in loss.regressions[-2:]:
            if reward and target.data:
                record.bootstraps = True
                record.target_place = record.target_place or reward.place
        return loss

    def step_done(self, weights: list[Weight]) -> None:
        super().step_done(weights)
        if len(self._record.fingerprints) < MAX_UPDATES:
            self._record.fingerprints.append(fingerprint(weights))
            self._count_draws()
        self._batch = self._live_rows = 0
        self._tick()

    def _count_draws(self) -> None:
        """Estimate how often each kind of step has been in a batch, to know how long twins run."""
        record, ledger = self._record, self.ledger
        rows = max(self._batch, min(self._live_rows, ledger.round_steps))
        for event, count in (+ledger.events).items():
            share = count / ledger.steps
            if ledger.round_steps >= rows:
                share = max(share, (count - self._events_before[event]) / ledger.round_steps / 2)
            if share and (before := record.draws.get(event, 0)) < ENOUGH_DRAWS:
                record.draws[event] = before + rows * share
                record.horizons[event] = len(record.fingerprints)

    def awaits_target(self) -> bool:
        return any(isinstance(rule, Targets) and rule.waiting() for rule in self.rules)

    def has_seen_enough(self) -> bool:
        truncations = self._record.draws.get("truncated", 0) >= ENOUGH_DRAWS
        return truncations and self.weights.updates >= 200 and self.ledger.rounds >= 6

    def record(self) -> Record:
        record, ledger, inputs = self._record, self.ledger, self.network_inputs
        record.events, record.steps = dict(+ledger.events), ledger.steps
        del record.fingerprints[max(record.horizons.values(), default=0) + 100 :]
        record.updates, record.backwards = self.weights.updates, self.backwards
        record.heads = [identity(w) for w in self.weights.all if w.is_head and len(w.shape) == 2]
        if env := ledger.main:
            record.step_place, record.vector = env.step_place, env.vector
            record.shows_time = inputs.shows_time()
            if inputs.raw and ledger.distinct and any(lane.trained for lane in env.lanes):
                record.inputs = "raw"
            elif (inputs.raw and inputs.fresh) or inputs.misfit() < 1e-8:
                record.inputs = "fixed"
        return record


def identity(weight: Weight) -> int:
    """The same number for the same weight in every run of the script."""
    return zlib.crc32(weight.first.tobytes())
