"""What a rule is given, and when."""

from __future__ import annotations

from typing import Any, ClassVar

from rlcourse.doctor.probe.observers.gradients import Update
from rlcourse.doctor.probe.observers.ledger import Env, Ledger
from rlcourse.doctor.probe.observers.loss import Loss
from rlcourse.doctor.probe.observers.network_inputs import NetworkInputs
from rlcourse.doctor.probe.observers.tape import Node
from rlcourse.doctor.probe.observers.weights import Weights
from rlcourse.doctor.probe.verdicts import Verdicts


class Rule:
    """A rule overrides the events that it needs. All but `conclude` come only now and then.

    It reads what the observers recorded, and writes only to itself and to `say`, which is its own.
    So no rule depends on another.

    Attributes:
        KINDS: Each kind that it judges, with the reason for which it usually has no verdict.
        NEEDS: The observers without which it has none. "rows" is for those that match
            observations, and the others are "weights", "tape" and "gradients".
    """

    KINDS: ClassVar[dict[str, str]]
    NEEDS: ClassVar[tuple[str, ...]] = ("weights", "tape", "gradients")

    def __init__(self, ledger: Ledger, network_inputs: NetworkInputs, weights: Weights):
        self.ledger, self.network_inputs = ledger, network_inputs
        self.weights, self.say = weights, Verdicts()
        self.start()

    def start(self) -> None:
        """Set up the rule's own state."""

    def computed(self, nodes: list[Node]) -> None:
        """Each operation on the tape passes here once."""

    def acted(self, nodes: list[Node], env: Env, actions: list[Any]) -> None:
        """`nodes` came between the last update or env step, and this env step."""

    def loss(self, loss: Loss) -> None:
        """A gradient of `loss` is about to be computed."""

    def applying(self, update: Update) -> None:
        """An optimizer is about to apply these gradients."""

    def conclude(self, finished: bool) -> None:
        """The watch is over. `finished` says that the training is, too."""
