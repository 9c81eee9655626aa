"""The watcher: it hears of every event, feeds the observers, and decides when the tape runs."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlcourse._system.errors import first_line
from rlcourse.doctor.catalogue import KINDS
from rlcourse.doctor.probe.observers.ledger import Env, Ledger, StepEvents, actions_of
from rlcourse.doctor.probe.observers.loss import Loss
from rlcourse.doctor.probe.observers.network_inputs import NetworkInputs, batch_size
from rlcourse.doctor.probe.observers.tape import Node, Tape
from rlcourse.doctor.probe.observers.weights import Weight, Weights
from rlcourse.doctor.probe.places import here
from rlcourse.doctor.probe.rules import RULES
from rlcourse.doctor.probe.rules.rule import Rule
from rlcourse.doctor.probe.torch_internals import off_tape
from rlcourse.doctor.probe.verdicts import NOT_LEARNING, Verdicts

FIRST_WINDOW, WINDOW = 12, 5  # optimizer steps
MAX_LOSSES = 48  # in one window
DROWSY = 32  # env calls with no gradient in sight, after which the tape sleeps until learning
FREE_NODES, FREE_LOSSES = 6000, 40
# Typical costs, in taped operations. A clock would let a busy machine change the verdict.
TAPED_LOSS, PLAIN_LOSS, ENV_CALL = 100, 80, 8


class Watcher:
    """Windows open ever more rarely, so the cost of a long watch falls to that of the ledger."""

    def __init__(self, rules: Sequence[type[Rule]] = RULES) -> None:
        self.ledger, self.weights, self.say = Ledger(), Weights(), Verdicts()
        self.network_inputs, self.tape = NetworkInputs(self.ledger), Tape(self.weights)
        self.rules = [
            rule(self.ledger, self.network_inputs, self.weights, self.say) for rule in rules
        ]
        self.failures: dict[str, str] = {}
        self.backwards = self.losses = self._all_taped = 0
        self.paused = False  # inside an optimizer's step
        self._open = self._asleep = self._learned = self._large = False
        self._steps_left = self._taped = self._grads = self._quiet_calls = self._acting_rows = 0
        self._next_update, self._next_round = 2 * FIRST_WINDOW, 2.0
        self.open_window(FIRST_WINDOW)

    def open_window(self, steps: int = WINDOW) -> None:
        self._steps_left = max(self._steps_left, steps)
        if not self._open:
            self._open, self._taped, self._quiet_calls = True, 0, 0
            self._asleep = self.tape.overflowed
            self._tell("window_opened")

    def calling(self, module: nn.Module, args: tuple[Any, ...]) -> None:
        """The script calls a module, from outside any other."""
        network = self.weights.networks.get(id(module))
        if network is None or network.module() is not module:
            with off_tape():
                self.weights.meet(module)
            network = self.weights.networks[id(module)]
        if not network.weights:
            return
        network.last_call = self.weights.updates
        first = args[0] if args else None
        if isinstance(first, Tensor | np.ndarray):
            self.network_inputs.called(first)
        if self._open:
            rows = batch_size(first)
            learning = torch.is_grad_enabled() and not self.tape.overflowed
            if learning or (self._asleep and rows > self._acting_rows):
                self._asleep, self._quiet_calls = False, 0
            elif self._quiet_calls:
                self._acting_rows = rows
        self._run_tape()

    def reset(self, env: Any, obs: Any, seed: Any, mask: Any) -> None:
        known = self.ledger.env(env)
        self.ledger.reset(known, obs, seed, mask)
        self.network_inputs.reset(known)

    def acting(self, env: Any, action: Any) -> tuple[Env, list[Any]]:
        ledger, known = self.ledger, self.ledger.env(env)
        actions = actions_of(known, action)
        if self._learned or not ledger.rounds:
            self._learned, ledger.round_steps = False, 0
            ledger.rounds += 1
            self.new_round()
        self.network_inputs.acting(known)
        if self.tape.recent:
            self._tell("acted", self._take(), known, actions)
        return known, actions

    def stepped(self, env: Env, actions: list[Any], result: tuple[Any, ...]) -> StepEvents:
        events = self.ledger.step(env, actions, result)
        self.tape.next_step(self.ledger.calls)
        if self._open:
            self._quiet_calls += 1
            self._asleep = self._quiet_calls > DROWSY or self.tape.overflowed
        return events

    def new_round(self) -> None:
        self._grads = 0
        self._close_if_done()
        if self.ledger.rounds >= self._next_round and self._affordable():
            self._next_round = self.ledger.rounds * 1.3
            self.open_window()

    def differentiating(self, root: Tensor, backward: bool) -> Loss | None:
        """Before backward, or before autograd.grad, which leaves `.grad` alone."""
        self._learned = True
        self.network_inputs.forget()
        self.backwards, self.losses = self.backwards + backward, self.losses + 1
        self._grads += not backward
        self._close_if_done()
        if not self.tape.running or not self._open or (not backward and self._grads > 2):
            return None
        self._take()
        node = self.tape.node(root)
        if not node.live:
            return None
        self._taped, self._all_taped = self._taped + 1, self._all_taped + 1
        self.tape.overflowed = False
        with warnings.catch_warnings(action="ignore"):
            loss = Loss(node, self.ledger.calls, self.ledger, self.network_inputs)
            loss.mark_roles()
        self._large = len(loss.nodes) > 1000
        self._tell("loss", loss)
        return loss

    def backward_done(self, loss: Loss | None) -> None:
        if not self.weights.updates:  # a script may have no optimizer to prompt a reading
            self.weights.read()
        for weight in self.weights.all:
            if not weight.moved:
                weight.received += _has_gradient(weight, surely=not weight.received)
        if loss:
            self._tell("backward_done", loss)

    def grad_done(self, inputs: Sequence[Tensor], gradients: Sequence[Tensor | None]) -> None:
        if self._open:
            pairs = zip(map(self.weights.find, inputs), gradients, strict=False)
            self._tell("grad_done", {w: g for w, g in pairs if w and g is not None})

    def optimizer_made(self, optimizer: torch.optim.Optimizer) -> None:
        for weight in self.weights.of(optimizer):
            weight.optimizer = weight.optimizer or here()

    def stepping(self, optimizer: torch.optim.Optimizer) -> list[Weight]:
        self.paused, self._learned = True, True
        self._take()
        self._run_tape()
        weights = self.weights.of(optimizer)
        self.weights.read()
        if weights and not weights[0].steps:
            self.optimizer_made(optimizer)
            self.open_window()
        for weight in weights:
            weight.steps += 1
            if not weight.graded:
                weight.graded = _has_gradient(weight, surely=True)
                weight.frozen = not getattr(weight.tensor(), "requires_grad", False)
        if self._open:
            self._tell("stepping", weights)
        return weights

    def step_done(self, weights: list[Weight]) -> None:
        self.weights.read((self.ledger.calls, self.tape.order))
        self.weights.updates += 1
        self.network_inputs.forget()
        for weight in weights:  # a closure computes its gradient inside the step
            weight.graded = weight.graded or (weight.steps < 4 and _has_gradient(weight, True))
        self._steps_left -= 1
        if self.weights.updates >= self._next_update and self._affordable():
            self._next_update = self.weights.updates * 2
            self.open_window()
        self.paused = False
        self._run_tape()

    def conclude(self, finished: bool) -> Verdicts:
        self._tell("conclude", finished)
        if not (self.losses or self.weights.updates):
            why = NOT_LEARNING if self.ledger.steps else "no Gymnasium env was stepped"
            self.say.passed.clear()
            self.say.reasons = dict.fromkeys(KINDS, why)
        for rule in self.rules:
            for kind, why in rule.KINDS.items():
                self.say.unseen(kind, why)
        for kind, why in self.failures.items():
            self.say.passed.discard(kind)
            self.say.reasons[kind] = why
        return self.say

    def failed(self, rules: Sequence[Rule], error: Exception) -> None:
        """A fault of the doctor's must not stop the script, nor pass for a clean bill."""
        why = (
            f"the doctor could not follow this script ({type(error).__name__}: {first_line(error)})"
        )
        self.failures |= {kind: why for rule in rules for kind in rule.KINDS}
        self.rules = [rule for rule in self.rules if rule not in rules]

    def _tell(self, event: str, *details: Any) -> None:
        with warnings.catch_warnings(action="ignore"):
            for rule in self.rules:
                try:
                    getattr(rule, event)(*details)
                except Exception as error:
                    self.failed([rule], error)

    def _take(self) -> list[Node]:
        if nodes := self.tape.take():
            self._tell("computed", nodes)
        return nodes

    def _affordable(self, share: float = 0.2) -> bool:
        """Whether the tape has taken less than this share of the work, or has only just begun."""
        spent = self.tape.order + TAPED_LOSS * self._all_taped
        work = spent + PLAIN_LOSS * self.losses + ENV_CALL * self.ledger.calls
        free = self.tape.order < FREE_NODES and self._all_taped < FREE_LOSSES
        return free or spent < share * work

    def _close_if_done(self) -> None:
        """Only between two losses, so that every optimizer has had its turn at the last."""
        if not self._open:
            return
        costly = self._taped >= (2 if self._large else 6) and not self._affordable(0.3)
        if self._steps_left <= 0 or self._taped >= MAX_LOSSES or costly:
            self._open, self._steps_left = False, 0
            self.tape.clear()

    def _run_tape(self) -> None:
        self.tape.run(self._open and not (self._asleep or self.paused))


def _has_gradient(weight: Weight, surely: bool) -> bool:
    """Whether it has one, and with `surely` whether that is not zero either."""
    grad = getattr(weight.tensor(), "grad", None)
    return grad is not None and (not surely or grad.is_sparse or bool(grad.any()))
