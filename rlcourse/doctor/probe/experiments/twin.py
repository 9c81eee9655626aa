"""A twin: it tells one experiment what happens, and does for it what needs torch."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor, nn

from rlcourse._system.errors import first_line
from rlcourse.doctor.probe.adapters import spaces
from rlcourse.doctor.probe.adapters.steps import as_array
from rlcourse.doctor.probe.experiments.experiment import Experiment, Fault
from rlcourse.doctor.probe.experiments.reward_trace import RewardTrace
from rlcourse.doctor.probe.experiments.row_slopes import RowSlopes, row_slopes
from rlcourse.doctor.probe.experiments.time_limits import TimeLimits
from rlcourse.doctor.probe.experiments.value_poison import ValuePoison
from rlcourse.doctor.probe.hooks import Hooks
from rlcourse.doctor.probe.observers import graph
from rlcourse.doctor.probe.observers.ledger import Env, StepEvents
from rlcourse.doctor.probe.observers.loss import Loss
from rlcourse.doctor.probe.observers.network_inputs import batch_size
from rlcourse.doctor.probe.observers.tape import Node
from rlcourse.doctor.probe.observers.weights import Weight, fingerprint
from rlcourse.doctor.probe.patches import Original, Patches
from rlcourse.doctor.probe.torch_internals import off_tape
from rlcourse.doctor.probe.watcher import Watcher

OUT_OF_REACH = 1300  # steps of one env, after which a time limit of unknown length is given up


class Twin(Watcher):
    """An experiment sets the switches `taping`, `frozen` and `idle`, and those of `poison`.

    Attributes:
        frozen: Optimizers move nothing, so that a change of reward changes no later action.
        idle: Nor are gradients computed.
        batch, live_rows: The largest and the sum of the batches since the last update.
    """

    def __init__(
        self, experiment: Experiment, until: float, answer: Callable[[Callable[[], Any]], NoReturn]
    ) -> None:
        self.taping = self.frozen = self.idle = False
        super().__init__(rules=())
        self.experiment, self._until, self._answer = experiment, until, answer
        self.patches, self.poison = Patches(), ValuePoison(self)
        self.limits = TimeLimits(self.patches) if experiment.REACHES_LIMIT else None
        self.calls_of: Counter[Env] = Counter()
        self.batch = self.live_rows = 0
        self._held: list[tuple[Tensor, Tensor | None]] = []
        self.patches.wrap(torch.autograd, "backward", self._backward)
        experiment.twin = self
        experiment.begin()
        _Hooks(self).install()

    def finish(self, why: str = "answered") -> NoReturn:
        def answer() -> Any:
            with off_tape():
                return self.experiment.answer(why)

        self._answer(answer)

    def ended(self, crash: str | None) -> NoReturn:
        self.finish("crashed" if crash else "finished")

    def fail(self, error: Exception) -> NoReturn:
        self._answer(lambda: Fault(f"{type(error).__name__}: {first_line(error)}"))

    def tape_losses(self, wanted: bool) -> None:
        self.taping = self.keep_open = wanted
        if wanted:
            self.open_window(0)

    def open_window(self, steps: int = 0) -> None:
        if self.taping:
            super().open_window(0)

    def ignore_rows(self) -> None:
        """Save the time that it takes to record observations."""
        self._dropped.add("rows")

    def limit_out_of_reach(self) -> bool:
        """Whether an episode would have come to the time limit by now, if one ever does."""
        calls, known = max(self.calls_of.values(), default=0), self.limits and self.limits.longest
        if known:
            return calls > 1.5 * known + 500
        elsewhere = any(env.vector for env in self.calls_of)  # its limits may be in workers
        return calls > OUT_OF_REACH or (not elsewhere and self.ledger.events["terminated"] >= 12)

    def scramble(self, seed: int) -> None:
        """Draw all matrices anew, and large, so that a policy is sure of arbitrary actions."""
        generator = torch.Generator().manual_seed(seed)
        for weight in self.weights.all:
            if (tensor := weight.tensor()) is not None and tensor.dim() > 1:
                drawn = torch.randn(tensor.shape, generator=generator)
                tensor.data.copy_(drawn * 3 / math.sqrt(tensor[0].numel()))

    def reseed(self, seed: int) -> None:
        torch.manual_seed(seed)

    def heads(self, prediction: Node) -> set[int]:
        """The last layers behind `prediction`, as `poison` knows them."""
        weights = (parent.weight for head in graph.heads(prediction) for parent in head.parents)
        return {self.poison.identity(w) for w in weights if w and len(w.shape) == 2}

    def row_slopes(self, loss: Loss) -> Iterator[RowSlopes]:
        return row_slopes(loss, self.weights)

    def trace_reward(self) -> RewardTrace:
        return RewardTrace(self.patches)

    @staticmethod
    def fingerprint(weights: list[Weight]) -> bytes:
        return fingerprint(weights)

    @staticmethod
    def targets(loss: Loss) -> list[float]:
        return [x for r in loss.regressions for x in graph.values(r.target).ravel()[:8192].tolist()]

    @staticmethod
    def other_obs(env: Env, obs: Any) -> Any:
        return spaces.other_obs(obs, env.observations)

    @staticmethod
    def action_range(env: Env) -> tuple[np.ndarray, np.ndarray] | None:
        """The lowest and the highest action, each [A]. None unless it is Discrete or a Box."""
        if env.choices:
            first = spaces.first_choice(env.actions)
            return np.array([first]), np.array([first + env.choices - 1])
        unit = np.ones(env.action_width)
        return (spaces.bounds(env.actions) or (-unit, unit)) if env.action_width else None

    @staticmethod
    def numbers(action: Any) -> np.ndarray:
        return as_array(action, float)

    @staticmethod
    def like(action: Any, numbers: np.ndarray) -> Any:
        """`numbers` in the type and shape of `action`."""
        if isinstance(action, Tensor):
            return torch.as_tensor(numbers).to(action).reshape(action.shape)
        own = np.asarray(action)
        array = numbers.astype(own.dtype).reshape(own.shape)
        return array[()] if isinstance(action, (np.ndarray, np.generic)) else array.tolist()

    def calling(self, module: nn.Module, args: tuple[Any, ...]) -> None:
        super().calling(module, args)
        if torch.is_grad_enabled() and args:
            rows = batch_size(args[0])
            self.batch, self.live_rows = max(self.batch, rows), self.live_rows + rows

    def acting(self, env: Any, action: Any) -> tuple[Env, list[Any]]:
        self._check_clock()
        known, actions = super().acting(env, action)
        self.calls_of[known] += 1
        return known, actions

    def new_round(self) -> None:
        super().new_round()
        self.experiment.new_round()

    def differentiating(self, root: Tensor, backward: bool) -> Loss | None:
        loss = super().differentiating(root, backward)
        self.experiment.loss(loss)
        return loss

    def stepping(self, optimizer: torch.optim.Optimizer) -> list[Weight]:
        weights = [] if self.idle else super().stepping(optimizer)
        if self.frozen or self.idle:  # optimizers pass over weights that have no gradient
            self._held = [(p, p.grad) for group in optimizer.param_groups for p in group["params"]]
            for tensor, _ in self._held:
                tensor.grad = None
        return weights

    def step_done(self, weights: list[Weight]) -> None:
        while self._held:
            tensor, grad = self._held.pop()
            tensor.grad = grad
        if self.idle:
            self.weights.updates += 1
        else:
            super().step_done(weights)
        self.experiment.updated(weights)
        self.batch = self.live_rows = 0
        self._check_clock()

    def changed(self, env: Env, result: Any, events: StepEvents) -> Any:
        step = env.adapter.read_step(result)
        new = self.experiment.step(env, step, events)
        return result if new is step else env.adapter.write_step(result, new)

    def _check_clock(self) -> None:
        if time.time() > self._until:
            self.finish("time")

    def _backward(self, original: Original, *args: Any, **kwargs: Any) -> None:
        if not self.idle:
            original(*args, **kwargs)
            return
        for weight in self.weights.all:  # a script may clip them
            tensor = weight.tensor()
            if tensor is not None and tensor.requires_grad and tensor.grad is None:
                tensor.grad = torch.zeros_like(tensor)


class _Hooks(Hooks):
    def __init__(self, twin: Twin) -> None:
        super().__init__(twin)
        self._twin = twin

    def call(self, original: Original, module: nn.Module, *args: Any, **kwargs: Any) -> Any:
        poison = self._twin.poison
        if not (poison.active and self._ours()):
            return super().call(original, module, *args, **kwargs)
        self._report(poison.look, args, not self._busy)
        return poison.output(module, super().call(original, module, *args, **kwargs))

    def step(self, original: Original, env: Any, *args: Any, **kwargs: Any) -> Any:
        if self._busy or not self._ours():
            return super().step(original, env, *args, **kwargs)
        twin = self._twin

        def with_other_action(env: Any, *args: Any, **kwargs: Any) -> Any:
            own, *rest = *args, *kwargs.values()
            action = self._report(twin.experiment.action, twin.ledger.env(env), own)
            return original(env, action, *rest)

        return super().step(with_other_action, env, *args, **kwargs)

    def stepped(self, env: Env, actions: Any, result: Any) -> Any:
        events = self._report(self._twin.stepped, env, actions, result)
        return self._report(self._twin.changed, env, result, events)

    def _report(self, event: Callable[..., Any], *details: Any) -> Any:
        """A twin that has lost the thread must not go on to give an answer."""

        def surely() -> Any:
            try:
                return event(*details)
            except Exception as error:
                self._twin.fail(error)

        return super()._report(surely)
