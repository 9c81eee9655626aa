"""Reads an online network and its target side by side, cheaply enough for every gradient step."""

import math
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rlcourse.core.errors import UsageError
from rlcourse.debug.aliasing.memory import shared

Networks = nn.Module | Mapping[str, nn.Module]
Source = Networks | Callable[[], Networks]
Slot = tuple[dict[str, Any], str]  # where a module keeps a tensor or a child

SAMPLE = 256  # the most numbers read from one tensor


class Side:
    """The float tensors of some networks, found again whenever a module or tensor is replaced."""

    def __init__(self, source: Source, role: str) -> None:
        self._role = role
        self._getter: Callable[[], Networks] | None = None
        if callable(source) and not isinstance(source, nn.Module):
            self._getter, source = source, source()
        self._roots: dict[str, weakref.ref[nn.Module]] = {}
        self._addresses: list[int] = []
        self._views: list[Tensor] = []
        self._arrays: list[np.ndarray] = []  # the same views, where NumPy can hold them
        self._lasting = False  # whether the views follow the tensors, or are copies
        self.rehoused = True  # some tensor may have a new address
        self.slots: dict[str, Slot] = {}
        self.tensors: list[Tensor] = []
        self.point_at(source)

    def point_at(self, networks: object) -> None:
        roots = dict(networks) if isinstance(networks, Mapping) else {"": networks}
        if not all(isinstance(root, nn.Module) for root in roots.values()):
            raise UsageError(
                f"{self._role} must be a module, a dict of modules by name, or a function that "
                f"returns either, not {type(networks).__name__}."
            )
        modules: dict[str, Any] = {str(name): root for name, root in roots.items()}
        if modules != {name: ref() for name, ref in self._roots.items()}:
            # Held weakly, so that we notice when the loop drops a network for a new copy.
            self._roots = {name: weakref.ref(root) for name, root in modules.items()}
            self._contents = {name: dict(vars(root)) for name, root in modules.items()}
            self.named = isinstance(networks, Mapping | nn.ModuleDict)
            self._find()

    def dropped(self) -> list[str]:
        """The networks that nobody but the audit still holds."""
        return [name for name, ref in self._roots.items() if ref() is None]

    def read(self, names: list[str]) -> np.ndarray:
        """The samples of these tensors, end to end."""
        self._follow(names)
        if self._arrays:  # NumPy joins strided views several times as fast
            return np.concatenate(self._arrays).astype(np.float64)
        return fetch(torch.cat(self._views))

    def keep(self, names: list[str]) -> Tensor:
        """The same, left on their device."""
        self._follow(names)
        return torch.cat(self._views)

    def _follow(self, names: list[str]) -> None:
        if self._getter:
            self.point_at(self._getter())
        if any(place.get(key) is not child for (place, key), child in self._children):
            self._find()
        try:
            self.tensors = [place[key] for place, key in map(self.slots.__getitem__, names)]
        except KeyError as error:
            raise UsageError(f"{self._role} lost its {error}. Start a new TargetAudit.") from None
        addresses = list(map(Tensor.data_ptr, self.tensors))
        if addresses != self._addresses or not self._lasting:
            self.rehoused = True
            # A view keeps its memory alive, so an unchanged address means an unchanged home.
            self._addresses, self._views = addresses, [sample(t) for t in self.tensors]
            self._lasting = all(t.is_contiguous() for t in self.tensors)
            if len({t.device for t in self.tensors}) > 1:
                self._views, self._lasting = [view.cpu() for view in self._views], False
            plain = all(view.is_cpu and view.dtype == torch.float32 for view in self._views)
            self._arrays = [view.numpy() for view in self._views] if plain else []

    def _find(self) -> None:
        self._children: list[tuple[Slot, nn.Module]] = []
        self._lasting = False
        self.buffers: set[str] = set()
        self.slots = dict(pair for n, c in self._contents.items() for pair in self._walk(n, c))

    def _walk(self, path: str, module: dict[str, Any]) -> Iterator[tuple[str, Slot]]:
        prefix = f"{path}." if path else ""
        for kind in ("_parameters", "_buffers"):
            for key, tensor in module[kind].items():
                if nn.parameter.is_lazy(tensor):
                    raise UsageError(f"Run {self._role} once first: {prefix}{key} has no size yet.")
                if tensor is not None and tensor.is_floating_point() and tensor.numel():
                    if kind == "_buffers":
                        self.buffers.add(prefix + key)
                    yield prefix + key, (module[kind], key)
        for key, child in module["_modules"].items():
            if child is not None:
                self._children.append(((module["_modules"], key), child))
                # torch.compile wraps a network, and is often applied to one side alone.
                yield from self._walk(path if key == "_orig_mod" else prefix + key, vars(child))


class Snapshot(NamedTuple):
    """A pair at one moment. The samples are tensors on their device, until they are fetched."""

    online: Any
    target: Any
    shared: np.ndarray
    eps: np.ndarray
    dropped: list[str]

    @property
    def devices(self) -> tuple[torch.device, torch.device]:
        return self.online.device, self.target.device


class Pair:
    """The target's N tensors and their online twins. Every array here is [N]."""

    def __init__(self, online: Source, target: Source) -> None:
        self.online, self.target = Side(online, "online"), Side(target, "target")
        self.names = list(self.target.slots)
        self.is_weight = np.array([name not in self.target.buffers for name in self.names])
        if not self.is_weight.any():
            raise UsageError("target has no weights. Give the module that holds them.")
        if odd := [name for name in self.names if name not in self.online.slots]:
            raise UsageError(
                f"target has {odd[0]!r} and online does not. Give two networks of the same "
                "build, or two dicts with the same names."
            )
        self._past: Snapshot | None = None
        self.shared: np.ndarray
        self.eps: np.ndarray
        self.snapshot()
        for name, a, b in zip(self.names, self.online.tensors, self.target.tensors, strict=True):
            if a.shape != b.shape:
                raise UsageError(f"{name} is {list(a.shape)} online, {list(b.shape)} in target.")
        self.sizes = np.array([tensor.numel() for tensor in self.target.tensors])
        self.counts = np.array([len(sample(tensor)) for tensor in self.target.tensors])
        self._starts = np.cumsum(self.counts) - self.counts

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """The online and the target samples."""
        if self._past:
            return self._past.online, self._past.target
        online, target = self.online.read(self.names), self.target.read(self.names)
        self._find_shared()
        return online, target

    def read_target(self) -> np.ndarray:
        return self._past.target if self._past else self.target.read(self.names)

    def dropped(self) -> list[str]:
        return self._past.dropped if self._past else self.target.dropped()

    def relive(self, snapshots: Sequence[Snapshot]) -> Iterator[None]:
        """Be as in each snapshot in turn. One transfer for each side fetches them all."""
        online, target, *rest = zip(*snapshots, strict=True)
        present = self.shared, self.eps
        try:
            for row in zip(
                fetch(torch.stack(online)), fetch(torch.stack(target)), *rest, strict=True
            ):
                self._past = past = Snapshot(*row)
                self.shared, self.eps = past.shared, past.eps
                yield
        finally:
            self._past, (self.shared, self.eps) = None, present

    def snapshot(self) -> Snapshot:
        """It waits for no device."""
        online, target = self.online.keep(self.names), self.target.keep(self.names)
        self._find_shared()
        return Snapshot(online, target, self.shared, self.eps, self.target.dropped())

    def _find_shared(self) -> None:
        """Bring `shared` and `eps` up to date."""
        if self.online.rehoused or self.target.rehoused:
            self.online.rehoused = self.target.rehoused = False
            sides = self.online.tensors, self.target.tensors
            self.eps = np.array([torch.finfo(tensor.dtype).eps for tensor in sides[1]])
            self.shared = np.zeros(len(self.names), bool)
            homes = [{tensor.untyped_storage().data_ptr() for tensor in side} for side in sides]
            if homes[0] & homes[1]:
                aliases = shared(*(dict(zip(self.names, side, strict=True)) for side in sides))
                self.shared = np.isin(self.names, [alias.b for alias in aliases])

    def sum(self, values: np.ndarray) -> np.ndarray:
        """For each tensor, the sum over its samples."""
        return np.add.reduceat(values, self._starts)

    def any(self, values: np.ndarray) -> np.ndarray:
        return np.logical_or.reduceat(values, self._starts)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """A value for each tensor, repeated for each of its samples."""
        return np.repeat(values, self.counts)


def fetch(samples: Tensor) -> np.ndarray:
    return samples.cpu().double().numpy()


def sample(tensor: Tensor) -> Tensor:
    """Evenly spaced entries, with a stride that does not keep to the same few columns."""
    stride = math.ceil(tensor.numel() / SAMPLE)
    while math.gcd(stride, tensor.numel()) > 1:
        stride += 1
    return tensor.detach().reshape(-1)[::stride]
