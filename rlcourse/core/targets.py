"""Target networks: slow copies, which keep a regression's target still while it is fitted."""

import copy
from collections.abc import Iterator
from typing import Protocol, TypeVar

import torch
from torch import Tensor, nn

from rlcourse._system.errors import UsageError
from rlcourse.core.events import AfterTargets, BeforeTargets, Observer
from rlcourse.core.settings import ReplaySettings

__all__ = ["update_target"]

Network = TypeVar("Network", bound=nn.Module)


class TargetUpdate(Protocol):
    def __call__(self, *, source: nn.Module, target: nn.Module, tau: float) -> None: ...


def frozen_copy(network: Network) -> Network:
    """An old policy or a target: the same weights in memory of its own, and no gradient."""
    return copy.deepcopy(network).requires_grad_(False)


@torch.no_grad()
def update_target(*, source: nn.Module, target: nn.Module, tau: float) -> None:
    """Move every tensor of `target` the share `tau` of the way to `source`. 1 is a hard update.

    Buffers, such as batch norm's statistics, move too. Whole numbers cannot be mixed, and are
    copied. The arguments are keywords because libraries disagree on their order.
    """
    if not 0 < tau <= 1:
        raise UsageError(f"tau must be above 0 and at most 1, not {tau}.")
    new, old = _tensors(source), _tensors(target)
    if new.keys() != old.keys():
        odd = min(new.keys() ^ old.keys())
        raise UsageError(f"source and target must be the same network, but only one has {odd!r}.")
    for name, tensor in old.items():
        if tau < 1 and tensor.is_floating_point():
            tensor.lerp_(new[name], tau)
        else:
            tensor.copy_(new[name])


def _tensors(network: nn.Module) -> dict[str, Tensor]:
    return dict(network.named_parameters()) | dict(network.named_buffers())


class Schedule:
    """Counts gradient steps, and says what is due.

    Attributes:
        count: Gradient steps begun so far. It is 1 during the first.
    """

    def __init__(self, config: ReplaySettings, observe: Observer | None = None) -> None:
        self._config, self._observe = config, observe
        self.count = 0

    def warming_up(self, env_steps: int) -> bool:
        """Whether to act at random. An agent that is fine-tuned fills the replay by itself."""
        return env_steps < self._config.warmup and not self._config.init_from

    def gradient_steps(self, env_steps: int, stored: int) -> Iterator[int]:
        """After a round: the numbers of the steps to take, none until warm-up is over."""
        if env_steps > self._config.warmup and stored >= self._config.batch_size:
            for _ in range(self._config.updates):
                self.count += 1
                yield self.count

    def move_targets(self, update: TargetUpdate, *, source: nn.Module, target: nn.Module) -> None:
        """End a gradient step: call `update`, if it is the targets' turn."""
        config = self._config
        if self._observe:
            self._observe(BeforeTargets(source, target, config.tau, config.target_every))
        if self.count % config.target_every == 0:
            update(source=source, target=target, tau=config.tau)
        if self._observe:
            self._observe(AfterTargets())
