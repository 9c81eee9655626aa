"""What every experiment is."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

if TYPE_CHECKING:
    from rlcourse.doctor.probe.adapters.steps import Step
    from rlcourse.doctor.probe.experiments.twin import Twin
    from rlcourse.doctor.probe.observers.ledger import Env, StepEvents
    from rlcourse.doctor.probe.observers.loss import Loss
    from rlcourse.doctor.probe.observers.weights import Weight

HUGE = 1e6


class Fault(NamedTuple):
    """The answer of a twin in which the doctor's own code failed."""

    error: str


class Experiment:
    """A dataclass, whose fields are its plan. It overrides the events that it needs.

    It changes the run in `action` and `step`, or through the twin's switches, and calls
    `twin.finish()` as soon as it has its answer.

    Attributes:
        REACHES_LIMIT: Whether some episodes are carried on to the time limit.
        SHARE: The share of the doctor's time after which it must answer with what it has.
    """

    REACHES_LIMIT: ClassVar[bool] = True
    SHARE: ClassVar[float] = 0.5
    twin: Twin

    def begin(self) -> None:
        """The script is about to start."""

    def action(self, env: Env, action: Any) -> Any:
        """What the env gets for the script's `action`."""
        return action

    def step(self, env: Env, step: Step, events: StepEvents) -> Step:
        """What the script gets for the env's `step`."""
        return step

    def new_round(self) -> None:
        """The first env step since an update is about to be taken."""

    def loss(self, loss: Loss | None) -> None:
        """A gradient is about to be computed. The loss is None unless `twin.taping`."""

    def updated(self, weights: list[Weight]) -> None:
        """An optimizer has taken a step."""

    def answer(self, why: str) -> Any:
        """`why` is "answered", "time", or that the script has "finished" or "crashed"."""
        raise NotImplementedError
