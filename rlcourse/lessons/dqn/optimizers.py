"""Watching the optimizers inside an answer, and lending it one that is known to work."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from torch.optim import Adam, Optimizer
from torch.optim.optimizer import register_optimizer_step_pre_hook


@contextlib.contextmanager
def before_each_step(watch: Callable[[Optimizer], None]) -> Iterator[None]:
    """Show `watch` each optimizer that is about to step, apart from those that `with_adam` lent."""

    def hook(optimizer: Optimizer, *_: Any) -> None:
        if not isinstance(optimizer, _Lent):
            watch(optimizer)

    with register_optimizer_step_pre_hook(hook):
        yield


def with_adam(rate: float) -> contextlib.AbstractContextManager[None]:
    """Every optimizer stands still, and an Adam with this rate takes its steps for it."""
    lent: dict[Optimizer, _Lent] = {}

    def step(optimizer: Optimizer) -> None:
        groups = optimizer.param_groups
        if optimizer not in lent:
            lent[optimizer] = _Lent([p for group in groups for p in group["params"]], rate)
        lent[optimizer].step()
        for group in groups:
            group["lr"] = 0.0

    return before_each_step(step)


class _Lent(Adam):
    pass
