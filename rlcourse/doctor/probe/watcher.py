"""The watcher: it hears of every event, feeds the observers, and decides when the tape runs."""

from __future__ import annotations

import multiprocessing
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from rlcourse._system.errors import first_line
from rlcourse.doctor.probe.observers import graph
from rlcourse.doctor.probe.observers.gradients import Gradients
from rlcourse.doctor.probe.observers.ledger import Env, Ledger, StepEvents, actions_of
from rlcourse.doctor.probe.observers.loss import Loss
from rlcourse.doctor.probe.observers.network_inputs import NetworkInputs, batch_size
from rlcourse.doctor.probe.observers.pulse import Pulse
from rlcourse.doctor.probe.observers.tape import Node, Tape
from rlcourse.doctor.probe.observers.weights import Weight, Weights
from rlcourse.doctor.probe.places import here
from rlcourse.doctor.probe.rules import RULES
from rlcourse.doctor.probe.rules.rule import Rule
from rlcourse.doctor.probe.torch_internals import off_tape
from rlcourse.doctor.probe.verdicts import NOT_LEARNING, Verdicts

FIRST_WINDOW, WINDOW = 12, 5  # optimizer steps
FIRST_ROUNDS = 4  # in each of which a loss is taped, to see what is carried from one to the next
MAX_LOSSES = 48  # in one window
DROWSY = 32  # env calls with no gradient in sight, after which the tape sleeps until learning
FREE_NODES, FREE_LOSSES, FREE_PASSES = 6000, 40, 400
# Typical costs, in taped operations. A clock would let a busy machine change the verdict.
TAPED_LOSS, PLAIN_LOSS, ENV_CALL = 100, 80, 8
NO_ENV = "no env of gym or Gymnasium was stepped"
ELSEWHERE = "the envs that it trains on are in worker processes, where they are not seen"


class Watcher:
    """Windows open ever more rarely, so the cost of a long watch falls to that of the ledger.

    A fault of the doctor's must not stop the script, nor pass for a clean bill. So a rule that
    fails is dropped, and an observer that fails is dropped with the rules that need it.
    """

    def __init__(self, rules: Sequence[type[Rule]] = RULES) -> None:
        self.ledger, self.weights, self.pulse = Ledger(), Weights(), Pulse()
        self.network_inputs, self.tape = NetworkInputs(self.ledger), Tape(self.weights)
        self.gradients = Gradients(self.weights)
        self.all_rules = [rule(self.ledger, self.network_inputs, self.weights) for rule in rules]
        self.rules = list(self.all_rules)  # those that have not failed
        self._dropped = set() if rules else {"pulse", "gradients"}  # observers
        self.backwards = self.losses = self._all_taped = 0
        self.paused = False  # inside an optimizer's step
        self.keep_open = False  # every loss is taped, whatever it costs
        self._open = self._asleep = self._learned = self._large = self._has_workers = False
        self._steps_left = self._taped = self._grads = self._quiet_calls = self._acting_rows = 0
        self._next_update, self._next_round = 2 * FIRST_WINDOW, 2.0
        self.open_window(FIRST_WINDOW)

    def open_window(self, steps: int = WINDOW) -> None:
        self._steps_left = max(self._steps_left, steps)
        if not self._open:
            self._open, self._taped, self._quiet_calls = True, 0, 0
            self._asleep = self.tape.overflowed

    def calling(self, module: nn.Module, args: tuple[Any, ...]) -> None:
        """The script calls a module with these tensors, from outside any other."""
        self.network_inputs.listening = False
        network = self.weights.networks.get(id(module))
        if network is None or network.module() is not module:
            with off_tape():
                self._observe("weights", self.weights.meet, module)
            network = self.weights.networks.get(id(module))
        if network and not network.weights:
            return
        if network:
            network.last_call = self.weights.updates
        if args:
            self._observe("rows", self.network_inputs.called, args)
        if self._open:
            rows = batch_size(args[0] if args else None)
            learning = torch.is_grad_enabled() and not self.tape.overflowed
            if learning or (self._asleep and rows > self._acting_rows):
                self._asleep, self._quiet_calls = False, 0
            elif self._quiet_calls:
                self._acting_rows = rows
        self._run_tape()

    def answered(self, module: nn.Module, output: Any) -> None:
        network = self.weights.networks.get(id(module))
        if network and network.weights:
            self._observe("pulse", self.pulse.answered, output)

    def seeded(self, env: Any, seed: Any) -> None:
        self._observe("rows", self.ledger.seeded, env, seed)

    def layer_reset(self, env: Any) -> None:
        """Like `layer_stepped`, it is told of every wrapper, and of the env inside them."""
        self._observe("pulse", self.pulse.restarted, env)

    def layer_stepped(self, env: Any, result: Any) -> None:
        self._observe("pulse", self.pulse.played, env, result)
        self._observe("rows", self.ledger.inner_step, env, result)

    def reset(self, env: Any, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> None:
        known = self.ledger.env(env)
        reset = known.adapter.read_reset(args, kwargs, result)
        self._observe(
            "rows", self.ledger.record_reset, known, reset, self.ledger.restart(known, reset)
        )
        self.network_inputs.reset(known)

    def acting(self, env: Any, action: Any) -> tuple[Env, list[Any]]:
        ledger, known = self.ledger, self.ledger.env(env)
        actions = self._observe("rows", actions_of, known, action) or [None] * len(known.lanes)
        if self._learned or not ledger.rounds:
            self._learned, ledger.round_steps = False, 0
            ledger.rounds += 1
            self.new_round()
        nodes = self._take()
        self._observe("rows", self.network_inputs.acting, known, actions, nodes)
        self._observe("pulse", self.pulse.acting, known, actions)
        if nodes:
            self._tell("acted", nodes, known, actions)
        return known, actions

    def stepped(self, env: Env, actions: list[Any], result: Any) -> StepEvents:
        step = self._observe("rows", env.adapter.read_step, result, even_if_dropped=True)
        events = self.ledger.count(env, step)
        self._observe("rows", self.ledger.record, env, actions, step)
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
        elif self.ledger.rounds <= FIRST_ROUNDS and not self._large:
            self.open_window(2)

    def differentiating(self, root: Tensor, backward: bool) -> Loss | None:
        """Before backward, or before autograd.grad, which leaves `.grad` alone."""
        self._note_learning()
        self.backwards, self.losses = self.backwards + backward, self.losses + 1
        self._grads += not backward
        self._close_if_done()
        if self._follows_gradients() and backward:
            self._observe("gradients", self.gradients.before_backward)
        if not self.tape.running or not self._open or (not backward and self._grads > 2):
            return None
        self._take()
        if loss := self._observe("tape", self._read_loss, root):
            self._observe("rows", loss.mark_lanes)
            self._has_workers |= bool(multiprocessing.active_children())
            self._tell("loss", loss)
        return loss

    def backward_done(self, loss: Loss | None) -> None:
        self._observe("weights", self.weights.backward_done)
        self._observe("gradients", self.gradients.backward_done, loss)

    def grad_done(self, inputs: Sequence[Tensor], gradients: Sequence[Tensor | None]) -> None:
        if self._follows_gradients():
            pairs = zip(map(self.weights.find, inputs), gradients)
            found = {w: g for w, g in pairs if w and g is not None}
            self._observe("gradients", self.gradients.grad_done, found)

    def optimizer_made(self, optimizer: torch.optim.Optimizer) -> None:
        for weight in self._observe("weights", self.weights.of, optimizer) or []:
            weight.optimizer = weight.optimizer or here()

    def stepping(self, optimizer: torch.optim.Optimizer) -> list[Weight]:
        self.paused = True
        self._take()
        self._run_tape()
        weights = self._observe("weights", self.weights.stepping, optimizer) or []
        if weights and weights[0].steps == 1:
            self.optimizer_made(optimizer)
            self.open_window()
        if self._follows_gradients() and (
            update := self._observe("gradients", self.gradients.stepping, weights)
        ):
            self._tell("applying", update)
        return weights

    def step_done(self, weights: list[Weight]) -> None:
        when = self.ledger.calls, self.tape.order
        self._observe("weights", self.weights.step_done, weights, when)
        self.weights.updates += 1
        self._note_learning()
        self._steps_left -= 1
        if self.weights.updates >= self._next_update and self._affordable():
            self._next_update = self.weights.updates * 2
            self.open_window()
        self.paused = False
        self._run_tape()

    def conclude(self, finished: bool) -> Verdicts:
        self._take()
        elsewhere = self.ledger.trains_elsewhere = self._trains_elsewhere()
        self._tell("conclude", finished)
        say = Verdicts()
        for rule in self.all_rules:
            say.merge(rule.say)
        for rule in self.all_rules:
            for kind, why in rule.KINDS.items():
                say.unseen(kind, why)
                if elsewhere and "rows" in rule.NEEDS:
                    say.incomplete(kind, ELSEWHERE)
        if not self.ledger.steps:
            say.blind = NO_ENV
        elif not (self.losses or self.weights.updates):
            say.blind = NOT_LEARNING
        elif elsewhere:
            say.blind = ELSEWHERE
        say.vitals |= self._observe("pulse", self.pulse.vitals) or {}
        return say

    def failed(self, error: Exception, rules: Sequence[Rule] | None = None) -> None:
        """Drop these rules, or all. What they have proven so far stands."""
        why = (
            f"the doctor could not follow this script ({type(error).__name__}: {first_line(error)})"
        )
        for rule in list(self.rules if rules is None else rules):
            self.rules.remove(rule)
            rule.say.passed.clear()
            for kind in rule.KINDS:
                rule.say.incomplete(kind, why)

    def _observe(
        self,
        observer: str,
        record: Callable[..., Any],
        *details: Any,
        even_if_dropped: bool = False,
    ) -> Any:
        if observer in self._dropped and not even_if_dropped:
            return None
        try:
            return record(*details)
        except Exception as error:
            self._drop(observer, error)

    def _drop(self, observer: str, error: Exception) -> None:
        self._dropped.add(observer)
        self.failed(error, [rule for rule in self.rules if observer in rule.NEEDS])

    def _tell(self, event: str, *details: Any) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for rule in list(self.rules):
                try:
                    getattr(rule, event)(*details)
                except Exception as error:
                    self.failed(error, [rule])

    def _take(self) -> list[Node]:
        if self.tape.error and "tape" not in self._dropped:
            self._drop("tape", self.tape.error)
        if nodes := self.tape.take():
            for node, a, b in graph.blends(nodes):
                if a.address == b.address:
                    self.weights.rewritten(a, node.place)
            self._tell("computed", nodes)
        return nodes

    def _read_loss(self, root: Tensor) -> Loss | None:
        node = self.tape.node(root)
        if not node.live:
            return None
        self._taped, self._all_taped = self._taped + 1, self._all_taped + 1
        self.tape.overflowed = False
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            loss = Loss(node, self.ledger.calls, self.ledger, self.network_inputs)
            loss.mark_roles()
        self._large = len(loss.nodes) > 1000
        return loss

    def _trains_elsewhere(self) -> bool:
        """It has workers, and acts on this process's observations, but no batch holds any."""
        seen, ledger = self.network_inputs, self.ledger
        only_acts = seen.raw and seen.matched > 0 and not ledger.in_batches
        return self._has_workers and only_acts and not any(e.vector for e in ledger.envs.values())

    def _note_learning(self) -> None:
        """The calls of networks so far were for a loss, and not for an action."""
        self._learned = True
        self.network_inputs.forget()
        self._observe("pulse", self.pulse.learned)

    def _follows_gradients(self) -> bool:
        """In a window, and through the first steps even if their graphs are too costly to tape."""
        early = self.weights.updates < FIRST_WINDOW and self.losses < FREE_PASSES
        if not (early or self._open):
            self.gradients.forget()
        return early or self._open

    def _affordable(self, share: float = 0.2) -> bool:
        """Whether the tape has taken less than this share of the work, or has only just begun."""
        spent = self.tape.order + TAPED_LOSS * self._all_taped
        work = spent + PLAIN_LOSS * self.losses + ENV_CALL * self.ledger.calls
        free = self.tape.order < FREE_NODES and self._all_taped < FREE_LOSSES
        return free or spent < share * work

    def _close_if_done(self) -> None:
        """Only between two losses, so that every optimizer has had its turn at the last."""
        if not self._open or self.keep_open:
            return
        costly = self._taped >= (2 if self._large else 6) and not self._affordable(0.3)
        if self._steps_left <= 0 or self._taped >= MAX_LOSSES or costly:
            self._open, self._steps_left = False, 0
            self.tape.clear()

    def _run_tape(self) -> None:
        self.tape.run(self._open and not (self._asleep or self.paused or "tape" in self._dropped))
