"""What a rule is given, and when."""

from typing import Any, ClassVar

from torch import Tensor

from rlcourse.doctor.probe.observers.ledger import Env, Ledger
from rlcourse.doctor.probe.observers.loss import Loss
from rlcourse.doctor.probe.observers.network_inputs import NetworkInputs
from rlcourse.doctor.probe.observers.tape import Node
from rlcourse.doctor.probe.observers.weights import Weight, Weights
from rlcourse.doctor.probe.verdicts import Verdicts


class Rule:
    """A rule overrides the events that it needs. All but `conclude` come only while the tape runs.

    KINDS gives each kind that it judges the reason for which it usually has no verdict.
    """

    KINDS: ClassVar[dict[str, str]]

    def __init__(
        self, ledger: Ledger, network_inputs: NetworkInputs, weights: Weights, say: Verdicts
    ):
        self.ledger, self.network_inputs = ledger, network_inputs
        self.weights, self.say = weights, say
        self.start()

    def start(self) -> None:
        """Set up the rule's own state."""

    def window_opened(self) -> None:
        """The tape was off until now."""

    def computed(self, nodes: list[Node]) -> None:
        """Each operation on the tape passes here once."""

    def acted(self, nodes: list[Node], env: Env, actions: list[Any]) -> None:
        """`nodes` came between the last update or env step, and this env step."""

    def loss(self, loss: Loss) -> None:
        """A gradient of `loss` is about to be computed."""

    def backward_done(self, loss: Loss) -> None:
        """That gradient has been added to `.grad`."""

    def grad_done(self, gradients: dict[Weight, Tensor]) -> None:
        """autograd.grad has returned these."""

    def stepping(self, weights: list[Weight]) -> None:
        """An optimizer is about to move `weights`."""

    def conclude(self, finished: bool) -> None:
        """The watch is over. `finished` says that the training is, too."""
