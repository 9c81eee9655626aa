"""Which steps one reward is credited to.

The weights are frozen, so a twin takes the same actions and draws the same batches as its control.
All that differs between their losses is then the work of the one reward.
"""

from __future__ import annotations

import zlib
from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from rlcourse.doctor.probe.experiments.experiment import HUGE, Experiment
from rlcourse.doctor.probe.places import NOWHERE, Place

if TYPE_CHECKING:
    from rlcourse.doctor.probe.adapters.steps import Step
    from rlcourse.doctor.probe.experiments.row_slopes import RowSlopes
    from rlcourse.doctor.probe.observers.ledger import Env, Lane, StepEvents, Visit
    from rlcourse.doctor.probe.observers.loss import Loss

ENOUGH_ENDINGS, LONG_EPISODE = 6, 9
FEWEST_DRAWN, MOST_DRAWN = 24, 120  # losses that are read, of a replay buffer
MAX_LOSSES, MAX_NODES, REPEATS = 3000, 15_000, 3


class Moment(NamedTuple):
    """One step of one lane. Its number is its place in `Pulls.moments`."""

    episode: int
    age: int
    round: int
    previous: int  # the lane's step before, also across an ending, or -1
    after: str = ""  # for a first step, how the episode before it ended
    shown: bytes = b""  # and what the networks were shown


class Batch(NamedTuple):
    """What one loss did to one last layer: by operation, its slope at each moment, if not 0."""

    loss: int
    update: int
    round: int
    layer: str
    checksum: int  # of the observations
    slopes: dict[str, dict[int, float]]


@dataclass
class Pulls:
    """What the losses of one run did.

    Attributes:
        critics: The layers of `batches` that are among the `heads`, which are fitted to a target.
        replay: Whether batches held steps of earlier rounds.
        weighs_actions: Whether the policy learns by weights on its actions, not through a critic.
        sums: The lines of the sums that the changed reward went through.
        objective: The line of the part of the loss that trains the policy.
    """

    why: str = ""
    losses: int = 0
    moments: list[Moment] = field(default_factory=list)
    batches: list[Batch] = field(default_factory=list)
    heads: set[int] = field(default_factory=set)
    critics: set[str] = field(default_factory=set)
    replay: bool = False
    weighs_actions: bool = False
    sums: list[Place] = field(default_factory=list)
    objective: Place = NOWHERE


@dataclass(unsafe_hash=True)
class ReadPulls(Experiment):
    """The control. It ends once it has read whole episodes and their ends."""

    SHARE = 0.35

    def begin(self) -> None:
        self._pulls, self._trace = Pulls(), self.twin.trace_reward()
        self._numbers: dict[Visit, int] = {}
        self._by_call: dict[int, tuple[int, bytes]] = {}
        self._latest: dict[Lane, int] = {}
        self._acting: dict[int, int] = {}  # by lane, the moments of this env call
        self._read: set[int] = set()
        self._ended: set[Lane] = set()
        self._starts: list[int] = []
        self._repeats = self._losses = self._cleared = self._newest = 0
        self._has_policy = False
        self.twin.frozen = True
        self.twin.tape_losses(True)

    def action(self, env: Env, action: Any) -> Any:
        twin, moments, self._acting = self.twin, self._pulls.moments, {}
        for i, lane in enumerate(() if env.light else env.lanes):
            if lane.waiting or not lane.visit:
                continue
            number, previous = len(moments), self._latest.get(lane, -1)
            if lane.age and previous >= 0:
                moment = Moment(moments[previous].episode, lane.age, twin.ledger.rounds, previous)
            else:
                shown = [*twin.network_inputs.shown[i : i + 1], lane.obs][0]
                moment = Moment(number, 0, twin.ledger.rounds, previous, self._ending(lane), shown)
                self._starts += [number] * bool(moment.after)
            moments.append(moment)
            self._acting[i] = self._latest[lane] = self._numbers[lane.visit] = number
            if env.count == 1:
                self._by_call[twin.ledger.calls] = number, lane.obs
        return action

    def new_round(self) -> None:
        twin, self._repeats = self.twin, 0
        if self._has_enough():
            twin.finish()
        twin.tape_losses(True)
        if twin.tape.order > self._cleared + MAX_NODES:  # before it overflows in mid-loss
            self._cleared = twin.tape.order
            twin.tape.clear()

    def loss(self, loss: Loss | None) -> None:
        if loss is None:
            return
        twin, pulls, known = self.twin, self._pulls, len(self._read)
        self._trace.on = False
        self._losses += 1
        for regression in loss.regressions[-2:]:
            pulls.heads |= twin.heads(regression.prediction)
        if not self._has_policy:
            self._note_objective(loss)
            pulls.weighs_actions = self._has_policy and not loss.proposals
        batches: dict[str, Batch] = {}
        for found in twin.row_slopes(loss):
            if found.layer not in batches and twin.heads(found.end) & pulls.heads:
                pulls.critics.add(found.layer)
            empty = Batch(twin.losses, twin.weights.updates, twin.ledger.rounds, found.layer, 0, {})
            batches[found.layer] = self._joined(batches.get(found.layer, empty), found)
        pulls.batches += batches.values()
        self._trace.on = self._traces()
        # Later epochs on a rollout show nothing new.
        self._repeats = self._repeats + 1 if len(self._read) == known else 0
        if self._repeats >= REPEATS:
            twin.tape_losses(False)
        if pulls.replay and self._has_enough():
            twin.finish()

    def answer(self, why: str) -> Pulls:
        self._pulls.why, self._pulls.sums = why, self._trace.places
        self._pulls.losses = self.twin.losses
        return self._pulls

    def _traces(self) -> bool:
        return False

    def _ending(self, lane: Lane) -> str:
        """How its last episode ended. Empty, if the script cut that off itself."""
        ended = lane in self._ended
        self._ended.discard(lane)
        return lane.ending if ended else ""

    def step(self, env: Env, step: Step, events: StepEvents) -> Step:
        ended = (*events.terminated, *events.truncated)
        self._ended.update(env.lanes[i] for i in ended if i < len(env.lanes))
        return step

    def _joined(self, batch: Batch, found: RowSlopes) -> Batch:
        numbers = [
            self._numbers.get(v, -1) if v and not v.repeated else -1 for v in found.rows.visits
        ]
        acted, key = self._by_call.get(found.end.clock, (-1, b""))
        if found.rows.keys == [key]:  # it was computed for acting, so the clock tells the step
            numbers = [acted]
        for name, slopes in found.slopes.items():
            pairs = {n: slope for n, slope in zip(numbers, slopes.tolist()) if n >= 0 and slope}
            batch.slopes.setdefault(name, {}).update(pairs)
            self._read.update(pairs)
        rounds = [self._pulls.moments[number].round for number in numbers if number >= 0]
        # A few steps may be left over from the round before.
        self._pulls.replay |= sum(r < batch.round for r in rounds) > max(4, len(numbers) / 2)
        return batch._replace(checksum=zlib.crc32(b"".join(found.rows.keys), batch.checksum))

    def _note_objective(self, loss: Loss) -> None:
        fits = {regression.node.place for regression in loss.regressions}
        if not fits:
            self._pulls.objective, self._has_policy = loss.root.place, True
            if not loss.proposals:
                terms = [term for term, _ in loss.terms(weighted=False) if term.op == "mul"]
                self._pulls.objective = terms[0].place if terms else loss.root.place
            return
        terms = [t for t, _ in loss.terms(weighted=False) if t.grad and not t.density]
        terms = [t for t in terms if t.place not in fits and t.op in ("mul", "min", "max")]
        self._has_policy = bool(terms)
        first = min(terms, key=lambda term: term.order, default=loss.regressions[0].target)
        self._pulls.objective = first.place if first.place != NOWHERE else loss.root.place

    def _has_enough(self) -> bool:
        moments, read = self._pulls.moments, self._read
        if self._losses >= MAX_LOSSES or (self._losses >= FEWEST_DRAWN and not read):
            return True
        starts = [n for n in self._starts if n in read and moments[n].previous in read]
        if self._pulls.replay:
            wanted = FEWEST_DRAWN if starts else MOST_DRAWN
            # Until an episode has ended, there is nothing to draw.
            self._newest = self._newest if self._starts else self._losses
            return self._losses >= self._newest + wanted or self._losses > 4 * MOST_DRAWN
        # The first batch after a warm-up also holds only steps of its own round, but few of them.
        if self.twin.ledger.rounds < (2 if 2 * len(read) > len(moments) else 3) or not read:
            return False
        ends = Counter(moments[n].after for n in starts)
        inside = {
            moments[n].after
            for n in starts
            if moments[moments[n].previous].round == moments[n].round
        }
        given_up = self.twin.limit_out_of_reach()
        if not (given_up or any(moments[n].age >= LONG_EPISODE for n in read)):
            return False
        if not inside and ends["terminated"] >= ENOUGH_ENDINGS:  # it updates at each ending
            return True
        truncated = "truncated" in inside or ends["truncated"] >= 2
        terminated = "terminated" in inside or not self.twin.ledger.events["terminated"]
        return (truncated and terminated) or given_up


@dataclass(unsafe_hash=True)
class ChangeOneReward(ReadPulls):
    """One moment's reward becomes huge, and it ends with the `last` loss.

    It is lowered unless `raised`, since a script may stop at a high score.

    Attributes:
        shown, heads: If given, the value that these heads give this observation becomes huge too.
        in_numpy: Its sums are looked for in NumPy, which is slow.
    """

    SHARE = 0.5

    moment: int
    last: int
    shown: bytes = b""
    heads: frozenset[int] = frozenset()
    raised: bool = False
    in_numpy: bool = False

    def begin(self) -> None:
        super().begin()
        self._paid = False
        if self.shown:
            poison = self.twin.poison
            poison.marked, poison.heads, poison.size = {self.shown}, self.heads, HUGE / 3

    def step(self, env: Env, step: Step, events: StepEvents) -> Step:
        step = super().step(env, step, events)
        if self.moment not in self._acting.values():
            return step
        paid, self._paid = list(step.reward), True
        lane = next(i for i, number in self._acting.items() if number == self.moment)
        paid[lane] = self._trace.follow(HUGE if self.raised else -HUGE, self.in_numpy)
        return step._replace(reward=paid)

    def loss(self, loss: Loss | None) -> None:
        super().loss(loss)
        if self.twin.losses >= self.last:
            self.twin.finish()

    def _traces(self) -> bool:
        return self._paid and not self._trace.places

    def _has_enough(self) -> bool:
        return False
