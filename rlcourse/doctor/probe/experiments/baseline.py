"""The run with which the twins of `endings` are compared."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from rlcourse.doctor.probe.experiments.experiment import Experiment
from rlcourse.doctor.probe.places import NOWHERE, Place

if TYPE_CHECKING:
    from rlcourse.doctor.probe.adapters.steps import Step
    from rlcourse.doctor.probe.observers.ledger import Env, StepEvents
    from rlcourse.doctor.probe.observers.loss import Loss
    from rlcourse.doctor.probe.observers.weights import Weight

ENOUGH_DRAWS = 10  # a step that is drawn so often in the mean is missed once in 20,000 runs
FEWEST_UPDATES, MAX_UPDATES = 40, 50_000
WAIT = 600  # steps of one env, for a first termination
TAPED_LOSSES = 4  # of each of the first rounds


@dataclass
class Course:
    """How a run went. An event is "terminated", "truncated" or "only_reset".

    Attributes:
        fingerprints: Of the weights, after each optimizer step.
        draws: About how often an event was trained on.
        first_fit, targets: The number of the first loss that fits values, and its targets.
        heads, critics: Last layers that are fitted to a target, and that a reward is added to.
        inputs: Whether the networks get the "raw" observations, a "fixed" map of them, or "other".
        limit, shortened: The time limit, if one was seen, and whether it is the twin's.
    """

    why: str = ""
    backwards: int = 0
    fingerprints: list[bytes] = field(default_factory=list)
    events: dict[str, int] = field(default_factory=dict)
    draws: dict[str, float] = field(default_factory=dict)
    first_fit: int = 0
    targets: list[float] = field(default_factory=list)
    heads: set[int] = field(default_factory=set)
    critics: set[int] = field(default_factory=set)
    inputs: Literal["raw", "fixed", "other"] = "other"
    vector: bool = False
    bootstraps: bool = False
    shows_time: bool = False
    limit: int = 0
    shortened: bool = False
    target_place: Place | None = None  # where a reward is added to a value
    loss_place: Place = NOWHERE


@dataclass(unsafe_hash=True)
class Baseline(Experiment):
    """It changes nothing, and ends once both kinds of ending have been trained on."""

    SHARE = 0.3

    def begin(self) -> None:
        self._course, self._round_losses, self._round_start = Course(), 0, 0
        self._events: dict[Env, Counter[str]] = {}
        self._latest: dict[Env, dict[str, int]] = {}  # the events of this round's latest step
        self._inner: Counter[str] = Counter()  # those that another step of the round followed
        self._fresh: bool | None = None  # whether batches hold only steps of their own round
        self.twin.tape_losses(True)

    def step(self, env: Env, step: Step, events: StepEvents) -> Step:
        if followed := self._latest.pop(env, None):
            self._inner.update(followed if any(lane.trained for lane in env.lanes) else {})
        if any(events):
            counts = self._latest[env] = {e: len(lanes) for e, lanes in events._asdict().items()}
            self._events.setdefault(env, Counter()).update(counts)
        return step

    def new_round(self) -> None:
        ledger = self.twin.ledger
        if self._has_enough():
            self.twin.finish()
        self._round_losses, self._round_start, self._latest = 0, ledger.calls, {}
        self.twin.tape_losses(ledger.rounds <= 3)

    def loss(self, loss: Loss | None) -> None:
        twin, course = self.twin, self._course
        self._round_losses += 1
        if self._round_losses >= TAPED_LOSSES and (course.heads or self._round_losses > 200):
            twin.tape_losses(False)
        if loss is None:
            return
        if course.loss_place == NOWHERE:
            course.loss_place = loss.root.place
        if loss.regressions and not course.first_fit:
            course.first_fit, course.targets = twin.losses, twin.targets(loss)
            course.loss_place = loss.regressions[-1].target.place
            if course.loss_place == NOWHERE:
                course.loss_place = loss.regressions[-1].node.place
        for _, prediction, target, reward in loss.regressions[-2:]:
            course.heads |= twin.heads(prediction)
            if reward and target.data:
                course.bootstraps, course.critics = True, course.critics | twin.heads(target)
                course.target_place = course.target_place or reward.place
        rows = next(filter(None, map(loss.rows, loss.ends[:4])), None)
        if rows and twin.ledger.rounds > 1 and self._fresh is not False:
            self._fresh = not any(v and 0 < v.call <= self._round_start for v in rows.visits)

    def updated(self, weights: list[Weight]) -> None:
        twin, draws = self.twin, self._course.draws
        self._course.fingerprints.append(twin.fingerprint(weights))
        rows = max(twin.batch, min(twin.live_rows, twin.ledger.round_steps))
        for event, count in self._trained_events().items():
            drawn = draws.get(event, 0) + rows * count / twin.ledger.steps
            # A rollout is trained on whole, but for its last step, perhaps.
            draws[event] = (count + self._inner[event]) * ENOUGH_DRAWS / 2 if self._fresh else drawn
        if twin.weights.updates >= MAX_UPDATES:
            twin.finish()

    def answer(self, why: str) -> Course:
        twin, course, inputs = self.twin, self._course, self.twin.network_inputs
        course.why, course.backwards, course.events = why, twin.backwards, +twin.ledger.events
        if twin.limits:
            course.limit, course.shortened = twin.limits.longest, twin.limits.shortened
        if env := twin.ledger.main:
            course.vector, course.shows_time = env.vector, inputs.shows_time()
            if inputs.raw and twin.ledger.distinct and self._trained_envs():
                course.inputs = "raw"
            elif (inputs.raw and inputs.matched) or inputs.transforms.misfit() < 1e-8:
                course.inputs = "fixed"
        return course

    def _trained_envs(self) -> list[Env]:
        return [env for env in self.twin.calls_of if any(lane.trained for lane in env.lanes)]

    def _trained_events(self) -> Counter[str]:
        """Without those of an env that only serves for evaluation."""
        envs = self._trained_envs() or self._events
        return sum((self._events.get(env, Counter()) for env in envs), Counter())

    def _has_enough(self) -> bool:
        twin, draws = self.twin, self._course.draws
        if twin.ledger.rounds <= 2 or (twin.weights.updates < FEWEST_UPDATES and not self._fresh):
            return False
        if not twin.weights.updates:
            return twin.ledger.rounds > 3
        events = self._trained_events()
        if not events["truncated"] and not twin.limit_out_of_reach():
            return False
        waited = events["truncated"] >= 3 and max(twin.calls_of.values()) >= WAIT
        if not (events["terminated"] or waited or twin.limit_out_of_reach()):
            return False
        return all(draws.get(event, 0) >= ENOUGH_DRAWS for event in events)
