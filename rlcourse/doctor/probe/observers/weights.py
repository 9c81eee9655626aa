"""Every weight that the script uses, and how it moves: in an optimizer's step, or between two."""

from __future__ import annotations

import weakref
import zlib
from collections import deque
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from rlcourse._system.words import counted
from rlcourse.doctor.probe.places import NOWHERE, Place, here

SAMPLE = 16  # numbers read from each tensor. `.data` bypasses version counters, so values it is.
MAX_WEIGHTS, MAX_PULLS = 2000, 8


class Weight:
    """One parameter tensor, held weakly.

    Attributes:
        trained, moves: How often it changed in an optimizer's step, and how often outside one.
        steps, graded: The steps of its optimizer, and whether it had a gradient in any.
        received: Backward passes after which it held a gradient, until it first changed.
        pulls: (source, share) for moves that took it a share of the way to another weight.
        predicts, bootstraps, imitated: Whether it was seen computing the prediction of a
            regression, a target with a reward added, or a target with none.
    """

    def __init__(self, tensor: Tensor, name: str, born: int) -> None:
        self.tensor, self.name, self.born = weakref.ref(tensor), name, born
        self.shape, self.address, self.view = tuple(tensor.shape), tensor.data_ptr(), _view(tensor)
        self.first = self.now = self.view.to("cpu", torch.float32, copy=True).numpy()
        self.layer: object = id(tensor)
        self.network: Network | None = None
        self.optimizer: Place | None = None  # where the optimizer that holds it was made
        self.used: Place = NOWHERE
        self.written: Place = NOWHERE
        self.trained = self.moves = self.steps = self.received = 0
        self.graded = self.predicts = self.bootstraps = self.imitated = self.is_head = False
        self.in_loss = self.loaded = self.ends_loss = self.handed_over = self.frozen = False
        self.stepped = (-1, 0)  # the tape's clock and order when an optimizer last moved it
        self.bursts: deque[int] = deque(maxlen=16)  # the last env calls after which that happened
        self.pulls: list[tuple[Weight, float]] = []
        self.rewrites: list[int] = []  # updates at which it was written with its own values

    @property
    def moved(self) -> bool:
        return bool(self.trained or self.moves)

    @property
    def label(self) -> str:
        return f"{self.name} {list(self.shape)}"


class Network:
    """A module that the script called directly."""

    def __init__(self, module: nn.Module, weights: list[Weight]) -> None:
        self.module, self.weights, self.place = weakref.ref(module), weights, here()
        self.kind = type(module)
        self.last_call, self.width = 0, 0  # the update, and the width of its last layer
        for weight in weights:
            weight.network, weight.used = weight.network or self, self.place
            self.width = weight.shape[0] if len(weight.shape) == 2 else self.width


class Weights:
    def __init__(self) -> None:
        self.all: list[Weight] = []
        self.networks: dict[int, Network] = {}
        self.updates = 0
        self._by_id: dict[int, Weight] = {}
        self._loaded: set[int] = set()
        self._last = np.zeros((0, SAMPLE), np.float32)

    def find(self, tensor: Tensor) -> Weight | None:
        weight = self._by_id.get(id(tensor))
        return weight if weight and weight.tensor() is tensor else None

    def add(self, tensor: Tensor, name: str) -> Weight | None:
        if (known := self.find(tensor)) or nn.parameter.is_lazy(tensor):
            return known
        usable = tensor.is_floating_point() and tensor.numel() and not tensor.is_meta
        if not usable or len(self.all) >= MAX_WEIGHTS:
            return None
        weight = self._by_id[id(tensor)] = Weight(tensor, name, self.updates)
        weight.loaded = weight.address in self._loaded
        self.all.append(weight)
        self._last = np.concatenate([self._last, weight.first[None]])
        return weight

    def meet(self, module: nn.Module) -> None:
        found = []
        for path, part in module.named_modules():
            for name, tensor in part.named_parameters(path, recurse=False):
                if weight := self.add(tensor, name):
                    weight.layer = id(part)
                    if weight.network is None:
                        weight.name = f"{type(module).__name__}.{name}"
                    found.append(weight)
        if len(self.networks) > MAX_WEIGHTS:
            self.networks = {k: n for k, n in self.networks.items() if n.module() is not None}
        self.networks[id(module)] = Network(module, found)

    def of(self, optimizer: torch.optim.Optimizer) -> list[Weight]:
        tensors = (tensor for group in optimizer.param_groups for tensor in group["params"])
        return [w for t in tensors if (w := self.find(t) or self.add(t, "a parameter"))]

    def twins(self, weight: Weight) -> list[Weight]:
        """What `weight` may be a copy of: the weights that began alike, or else its namesakes."""
        alike = [w for w in self.all if w.shape == weight.shape and w is not weight]
        copies = [w for w in alike if np.array_equal(w.first, weight.first)]
        return (
            copies if copies and weight.first.any() else [w for w in alike if w.name == weight.name]
        )

    def copied(self, into: Tensor, source: Tensor) -> None:
        """Hear of `into.copy_(source)`, which is what load_state_dict calls."""
        address = into.data_ptr()
        if isinstance(into, nn.Parameter) and len(self._loaded) < MAX_WEIGHTS:
            self._loaded.add(address)
        for weight in self.all:
            if weight.address == address and weight.shape == into.shape:
                if weight.written is NOWHERE:
                    weight.written = here()
                if source.data_ptr() == address:
                    self.rewritten(weight, here())

    def rewritten(self, weight: Weight, place: Place) -> None:
        if len(weight.rewrites) < MAX_PULLS and self.updates not in weight.rewrites:
            weight.rewrites.append(self.updates)
            weight.written = place

    def backward_done(self) -> None:
        if not self.updates:  # a script may have no optimizer to prompt a reading
            self.read()
        for weight in self.all:
            if not weight.moved:
                weight.received += _has_gradient(weight, surely=not weight.received)

    def stepping(self, optimizer: torch.optim.Optimizer) -> list[Weight]:
        weights = self.of(optimizer)
        self.read()
        for weight in weights:
            weight.steps += 1
            if not weight.graded:
                weight.graded = _has_gradient(weight, surely=True)
                weight.frozen = not getattr(weight.tensor(), "requires_grad", False)
        return weights

    def step_done(self, weights: list[Weight], when: tuple[int, int]) -> None:
        self.read(when)
        for weight in weights:  # a closure computes its gradient inside the step
            weight.graded = weight.graded or (weight.steps < 4 and _has_gradient(weight, True))

    def read(self, step: tuple[int, int] | None = None) -> None:
        """Count what has moved since the last reading. `step` dates an optimizer's step."""
        tensors = [weight.tensor() for weight in self.all]
        if any(tensor is None for tensor in tensors):
            self._last = self._last[[tensor is not None for tensor in tensors]]
            self.all = [w for w, t in zip(self.all, tensors) if t is not None]
            self._by_id = {id(weight.tensor()): weight for weight in self.all}
            self.networks = {
                key: network
                for key, network in self.networks.items()
                if all(weight.tensor() is not None for weight in network.weights)
            }
        for weight, tensor in zip(self.all, (t for t in tensors if t is not None)):
            if tensor.data_ptr() != weight.address:
                weight.address, weight.view = tensor.data_ptr(), _view(tensor)
        if not self.all:
            return
        views = [weight.view for weight in self.all]
        if len({view.device for view in views}) > 1:
            views = [view.cpu() for view in views]
        now = torch.cat(views).to("cpu", torch.float32).numpy().reshape(-1, SAMPLE)
        before, self._last = self._last, now
        for row in np.flatnonzero((now != before).any(axis=1)).tolist():
            weight = self.all[row]
            weight.now = now[row]
            if step:
                weight.trained, weight.stepped = weight.trained + 1, step
                if not weight.bursts or weight.bursts[-1] != step[0]:
                    weight.bursts.append(step[0])
                continue
            weight.moves += 1
            if len(weight.pulls) < MAX_PULLS and weight.moves <= 50:
                self._explain(weight, before[row], now)

    def _explain(self, weight: Weight, before: np.ndarray, now: np.ndarray) -> None:
        """Find the weight that `weight` has moved straight towards, if there is one."""
        move = weight.now.astype(float) - before
        if np.ptp(move) == 0:  # a single number moves straight towards anything
            return
        for other, sample in zip(self.all, now):
            gap = sample.astype(float) - before
            if other.shape == weight.shape and other is not weight and gap.any():
                share = float(move @ gap / (gap @ gap))
                if 0 < share < 1.001 and np.linalg.norm(move - share * gap) < 0.02 * _norm(move):
                    weight.pulls.append((other, share))
                    return


def fingerprint(weights: list[Weight]) -> bytes:
    """A checksum of their samples in four bytes, and then a few of the numbers themselves."""
    samples = [weight.now.tobytes() for weight in weights]
    few = (sample[28:36] for sample in samples[:: len(samples) // 32 + 1])
    return b"".join([zlib.crc32(b"".join(samples)).to_bytes(4, "big"), *few])


def listed(weights: Iterable[Weight]) -> str:
    """Some weights, named for a sentence."""
    first, *others = sorted(weights, key=lambda weight: (-len(weight.shape), weight.name))
    more = f" and {counted(len(others), 'more tensor')}" if others else ""
    return first.label + more


def _has_gradient(weight: Weight, surely: bool) -> bool:
    """Whether it has one, and with `surely` whether that is not zero either."""
    grad = getattr(weight.tensor(), "grad", None)
    return grad is not None and (not surely or grad.is_sparse or bool(grad.any()))


def _view(tensor: Tensor) -> Tensor:
    return tensor.detach().as_strided((SAMPLE,), ((tensor.numel() - 1) // (SAMPLE - 1),))


def _norm(vector: np.ndarray) -> float:
    return float(np.linalg.norm(vector))
