"""Reads a sample of each tensor of an online network and of its target, side by side."""

import functools
import itertools
import math
import re
import weakref
from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor, nn

from rlcourse._system.errors import UsageError
from rlcourse.debug.aliasing.memory import shared

Networks = nn.Module | Mapping[str, nn.Module]
Source = Networks | Callable[[], Networks]

SAMPLE = 256  # the most numbers read from one tensor


class NamedTensors:
    """The parameters and buffers of some networks, by name."""

    def __init__(self, source: Source, role: str) -> None:
        self._role = role
        self._getter: Callable[[], Networks] | None = None
        if callable(source) and not isinstance(source, nn.Module):
            self._getter, source = source, source()
        self.tensors: dict[str, Tensor] = {}
        self.weights: set[str] = set()
        self.point_at(source)
        self.refresh()
        if lazy := [name for name, x in self.tensors.items() if nn.parameter.is_lazy(x)]:
            raise UsageError(f"Run {role} once first: {lazy[0]} has no size yet.")

    def point_at(self, networks: object) -> None:
        roots: Mapping = networks if isinstance(networks, Mapping) else {"": networks}
        if not all(isinstance(root, nn.Module) for root in roots.values()):
            raise UsageError(
                f"{self._role} must be a module, a dict of modules by name, or a function that "
                f"returns either, not {type(networks).__name__}."
            )
        # Held weakly, so that we notice when the loop drops a network for a new copy.
        self._roots = {str(name): weakref.ref(root) for name, root in roots.items()}
        self.named = isinstance(networks, Mapping | nn.ModuleDict)

    def refresh(self) -> None:
        """Find the tensors again, since a loop may replace any of them."""
        networks = self._getter() if self._getter else None
        if networks is not None:
            self.point_at(networks)
        for name, ref in self._roots.items():
            if (root := ref()) is not None:
                weights = dict(root.named_parameters(name, remove_duplicate=False))
                self.tensors |= weights
                self.tensors.update(root.named_buffers(name, remove_duplicate=False))
                self.weights.update(weights)

    def dropped(self) -> list[str]:
        """The networks that the loop no longer holds."""
        return [name for name, ref in self._roots.items() if ref() is None]


class NetworkPair:
    """The target's N float tensors and their online twins. Every array here is [N]."""

    def __init__(self, online: Source, target: Source) -> None:
        self.online, self.target = NamedTensors(online, "online"), NamedTensors(target, "target")
        found = self.target.tensors
        self.names = [name for name, x in found.items() if x.is_floating_point() and x.numel()]
        self.is_weight = np.array([name in self.target.weights for name in self.names])
        if not self.is_weight.any():
            raise UsageError("target has no weights. Give the module that holds them.")
        self._twins = [_twin(name, self.online.tensors) for name in self.names]
        self.targets = [found[name] for name in self.names]
        for name, twin in zip(self.names, self._twins, strict=True):
            a, b = self.online.tensors[twin].shape, found[name].shape
            if a != b:
                raise UsageError(f"{name} is {list(a)} online, {list(b)} in target.")
        self.sizes = np.array([x.numel() for x in self.targets])
        self.eps = np.array([torch.finfo(x.dtype).eps for x in self.targets])
        self.shared = np.zeros(len(self.names), bool)
        self.counts = np.array([len(_sample(x)) for x in self.targets])
        self._starts = np.cumsum(self.counts) - self.counts
        self._addresses: list[int] = []
        self._samples: list[Tensor] = []

    def refresh(self) -> None:
        self.online.refresh()
        self.target.refresh()

    def held_by(self, optimizer: torch.optim.Optimizer) -> bool:
        """Whether it holds a weight of either network."""
        ours = {id(x) for side in (self.online, self.target) for x in side.tensors.values()}
        return any(id(x) in ours for group in optimizer.param_groups for x in group["params"])

    def read(self) -> np.ndarray:
        """The online and the target samples, [2, S]. It also renews `targets` and `shared`."""
        online = [self.online.tensors[name] for name in self._twins]
        self.targets = [self.target.tensors[name] for name in self.names]
        tensors = online + self.targets
        addresses = [x.data_ptr() for x in tensors]
        if addresses != self._addresses:
            self._addresses, self.shared = addresses, _shared(online, self.targets)
            self._samples = [_sample(x).to(online[0].device) for x in tensors]
            # A view follows its tensor, and serves until the address changes. A copy does not.
            if [x.data_ptr() for x in self._samples] != addresses:
                self._addresses = []
        return torch.cat(self._samples).cpu().double().numpy().reshape(2, -1)

    def sum(self, values: np.ndarray) -> np.ndarray:
        """For each tensor, the sum over its samples."""
        return np.add.reduceat(values, self._starts)

    def any(self, values: np.ndarray) -> np.ndarray:
        return np.logical_or.reduceat(values, self._starts)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """A value for each tensor, repeated for each of its samples."""
        return np.repeat(values, self.counts)


def _twin(name: str, online: Mapping[str, Tensor]) -> str:
    """The online tensor's name. torch.compile adds a private level, often to one side alone."""
    if name in online:
        return name
    public = functools.partial(re.sub, r"(?<![^.])_[^.]*\.", "")
    twins = [other for other in online if public(other) == public(name)]
    if len(twins) != 1:
        raise UsageError(
            f"target has {name!r} and online does not. Give two networks of the same "
            "build, or two dicts with the same names."
        )
    return twins[0]


def _shared(online: list[Tensor], targets: list[Tensor]) -> np.ndarray:
    """Which of the targets share memory with an online tensor."""
    a, b = ({str(i): x for i, x in enumerate(side)} for side in (online, targets))
    return np.isin(list(b), [alias.b for alias in shared(a, b)])


def _sample(tensor: Tensor) -> Tensor:
    return tensor.detach().reshape(-1)[:: _stride(tensor.numel())]


@functools.cache
def _stride(size: int) -> int:
    """One that shares no factor with the size, or it would keep to the same few columns."""
    return next(n for n in itertools.count(math.ceil(size / SAMPLE)) if math.gcd(n, size) == 1)
