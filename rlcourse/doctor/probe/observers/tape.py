"""A tape of torch operations, with their values and lines.

Autograd's graph ends at a detach or a no_grad, which is where many bugs sit. This one goes on.
Recording costs several times a small operation, so the tape runs only for short windows.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from rlcourse.doctor.probe import torch_internals
from rlcourse.doctor.probe.observers.weights import Weight, Weights
from rlcourse.doctor.probe.places import NOWHERE, Place, here

MAX_NODES, MAX_NUMBERS = 40_000, 50_000_000
MAX_SLIDES = 12  # times that the older half of one graph is dropped, to get to its loss
NONE: frozenset[Weight] = frozenset()

DRAWS = {"normal", "multinomial", "bernoulli", "randn", "rand", "randn_like", "rand_like"}
DRAWS |= {"uniform", "gumbel_softmax", "standard_gamma", "sample_dirichlet"}
# These take a shape or a type from a tensor, and no values.
_FRESH = {"zeros_like", "ones_like", "empty_like", "full_like", "randn_like", "rand_like", "new"}
_FRESH |= {"new_zeros", "new_ones", "new_empty", "new_full", "grad", "zero", "fill"}
_VALIDATION = {"torch.distributions.constraints", "torch.distributions.distribution"}
_FIRST_ONLY = {"expand_as", "view_as", "reshape_as", "type_as", "to"}
_ALIASES = {"radd": "add", "iadd": "add", "isub": "sub", "subtract": "sub", "rmul": "mul"}
_ALIASES |= {"imul": "mul", "multiply": "mul", "truediv": "div", "true_divide": "div"}
_ALIASES |= {"clip": "clamp", "concat": "cat", "concatenate": "cat", "hstack": "cat"}
_ALIASES |= {"minimum": "min", "maximum": "max", "negative": "neg", "take_along_dim": "gather"}


class Node:
    """One tensor, as one operation left it.

    Attributes:
        op: The operation's name without underscores, or "" for a tensor from outside the tape.
        parents: The nodes whose values went into it.
        data: The weights that its value depends on.
        live: Those of them that its gradient reaches.
        past: Weights that it depends on through values stored before the last env step.
        clock: How many env calls came before it.
        density: The function of torch.distributions that computed it, if one did.
    """

    __slots__ = (
        *("op", "func", "args", "kwargs", "pick", "parents", "value", "grad", "weight"),
        *("data", "live", "past", "place", "order", "clock", "density", "in_place"),
    )

    def __init__(self, value: Tensor, order: int, clock: int) -> None:
        self.value, self.order, self.clock, self.grad = value, order, clock, value.requires_grad
        self.op, self.in_place, self.density = "", False, ""
        self.func: Any = None
        self.args: tuple[Any, ...] = ()
        self.kwargs: dict[str, Any] = {}
        self.pick: int | None = None  # its position, if the operation returned several
        self.parents: list[Node] = []
        self.weight: Weight | None = None
        self.data = self.live = self.past = NONE
        self.place: Place = NOWHERE

    def argument(self, position: int, name: str, default: Any = None) -> Any:
        return self.args[position] if position < len(self.args) else self.kwargs.get(name, default)


class Tape(TorchFunctionMode):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self._weights, self.order, self._numbers = weights, 0, 0
        # By id. Each entry holds its tensor, so the id cannot pass to another.
        self._nodes: dict[int, Node] = {}
        self._stored: dict[int, tuple[Tensor, frozenset[Weight]]] = {}
        self._passing: list[int] = []
        self.recent: list[Node] = []  # since the last call of `take`
        self._slides = 0
        self.error: Exception | None = None  # of its own, after which it records no more
        self.clock, self.running, self.overflowed, self.inside = 0, False, False, False

    def run(self, wanted: bool) -> None:
        """Join or leave torch's stack of modes, below any that the script has entered."""
        if wanted == self.running or self.inside:
            return
        stack = torch_internals.mode_stack()
        for _ in stack:
            torch_internals.pop_mode()
        others = [mode for mode in stack if mode is not self]
        # torch insists that its default device stays at the very bottom.
        floor = int(bool(others) and torch_internals.sets_default_device(others[0]))
        for mode in others[:floor] + [self] * wanted + others[floor:]:
            torch_internals.push_mode(mode)
        self.running = wanted

    def take(self) -> list[Node]:
        taken, self.recent = self.recent, []
        return taken

    def next_step(self, clock: int) -> None:
        """After an env step, what has no gradient is stored data, however it was made."""
        self.clock = clock
        for key in self._passing:
            node = self._nodes.get(key)
            if node and not node.grad:
                del self._nodes[key]
                if node.data or node.past:
                    self._stored[key] = node.value, node.data | node.past
        self._passing.clear()

    def clear(self) -> None:
        self._nodes, self._stored, self._passing, self.recent = {}, {}, [], []
        self._numbers = self._slides = 0

    def node(self, tensor: Tensor) -> Node:
        node = self._nodes.get(id(tensor))
        # A critic is often frozen for the actor's step, and thawed after it.
        if node is None or (node.weight and node.grad != tensor.requires_grad):
            return self._leaf(tensor)
        return node

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if self.error or sys._getframe(1).f_globals.get("__name__") in _VALIDATION:
            return func(*args, **kwargs)
        name = getattr(func, "__name__", "")
        op, in_place = _operation(func.__self__.__name__ if name == "__get__" else name)  # type: ignore[attr-defined]
        in_place = in_place or kwargs.get("inplace") is True
        if in_place and args and isinstance(args[0], Tensor) and op != "setitem":
            self._preserve(args[0])
        self.inside = True
        try:
            result = func(*args, **kwargs)
        finally:
            self.inside = False
        try:
            self._note(op, func, args, kwargs, result, in_place)
        except Exception as error:  # which must not reach the script
            self.error = error
        return result

    def _note(
        self, op: str, func: Any, args: Any, kwargs: Any, result: Any, in_place: bool
    ) -> None:
        if op in ("getitem", "setitem"):
            args = (args[0], _as_tensors(args[1]), *args[2:])
        made = args[0] if in_place and args else result
        if isinstance(made, Tensor):
            # to(), float() and the like often return the tensor itself.
            if in_place or not (args and made is args[0]):
                self._record(op, func, args, kwargs, [made], in_place, several=False)
            base = torch_internals.base_of_view(made) if in_place else None
            if base is not None and not made.requires_grad:
                self._record("setitem", _whole, (base, made), {}, [base], True, False)
        elif isinstance(made, (tuple, list)) and made and isinstance(made[0], Tensor):
            self._record(op, func, args, kwargs, made, in_place, several=True)

    def _preserve(self, tensor: Tensor) -> None:
        """Keep the value that an operation in place is about to overwrite."""
        node = self.node(tensor)
        if not node.weight and tensor.numel() < 100_000:
            node.value = tensor.detach().clone()
            self._stored.setdefault(id(tensor), (tensor, NONE))

    def _leaf(self, tensor: Tensor) -> Node:
        self.order += 1
        node = self._nodes[id(tensor)] = Node(tensor, self.order, self.clock)
        node.weight = self._weights.find(tensor)
        if node.weight is None and isinstance(tensor, nn.Parameter):
            node.weight = self._weights.add(tensor, "a parameter")
        if node.weight:
            node.data = frozenset([node.weight])
            node.live = node.data if node.grad else NONE
        else:
            node.past = self._stored.get(id(tensor), (tensor, NONE))[1]
            self._passing.append(id(tensor))
        return node

    def _nodes_in(self, value: Any, found: list[Node]) -> Any:
        if isinstance(value, Tensor):
            found.append(self.node(value))
            return found[-1]
        kind = type(value)
        if kind in (list, tuple) and value and (len(value) < 9 or isinstance(value[0], Tensor)):
            return kind(self._nodes_in(item, found) for item in value)
        return value

    def _slide(self) -> None:
        """Drop the older half. The end of a long rollout and its loss still show how it learns."""
        self._slides += 1
        nodes = sorted(self._nodes.items(), key=lambda item: item[1].order)
        older, newer = nodes[: len(nodes) // 2], nodes[len(nodes) // 2 :]
        self._nodes = dict([item for item in older if item[1].weight] + newer)
        self._stored = dict(list(self._stored.items())[len(self._stored) // 2 :])

    def _record(
        self, op: str, func: Any, args: Any, kwargs: Any, made: Any, in_place: bool, several: bool
    ) -> None:
        if len(self._nodes) + len(self._stored) > MAX_NODES:
            self._slide()
        if self._slides > MAX_SLIDES or self._numbers > MAX_NUMBERS:
            self.clear()
            self.overflowed = True
        inputs: list[Node] = []
        args = tuple([self._nodes_in(value, inputs) for value in args])
        kwargs = {name: self._nodes_in(value, inputs) for name, value in kwargs.items()}
        inputs = [] if op in _FRESH else inputs[:1] if op in _FIRST_ONLY else inputs
        place, caller = here(), _outside_dispatch(sys._getframe(3))
        in_module = caller.f_globals.get("__name__", "").startswith("torch.distributions")
        density = caller.f_code.co_name if in_module else ""
        for position, tensor in enumerate(made):
            if not isinstance(tensor, Tensor):
                continue
            self.order += 1
            node = Node(tensor, self.order, self.clock)
            node.op, node.func, node.args, node.kwargs = op, func, args, kwargs
            node.place, node.density, node.in_place = place, density, in_place
            node.pick = position if several else None
            node.parents = inputs[position : position + 1] if op == "broadcast_tensors" else inputs
            for parent in node.parents:
                node.data, node.past = _both(node.data, parent.data), _both(node.past, parent.past)
                if node.grad:
                    node.live = _both(node.live, parent.live)
            self.recent.append(node)
            if self._weights.find(tensor) is None:  # a weight stays a leaf, whatever is done to it
                self._nodes[id(tensor)] = node
                self._passing.append(id(tensor))
            if not in_place and not tensor.is_nested:
                self._numbers += tensor.numel()
        if len(self.recent) > MAX_NODES:
            del self.recent[: MAX_NODES // 2]


@functools.cache
def _operation(name: str) -> tuple[str, bool]:
    """One name for all spellings of an operation, and whether this one works in place."""
    op = name.strip("_")
    in_place = name.endswith("_") and not name.endswith("__") and op != "requires_grad"
    return _ALIASES.get(op, op), in_place or op in ("setitem", "iadd", "isub", "imul")


def _as_tensors(index: Any, inner: bool = False) -> Any:
    """An index, with its NumPy arrays, ranges and lists of numbers turned into tensors."""
    if type(index) is tuple and not inner:
        return tuple([_as_tensors(part, True) for part in index])
    if isinstance(index, np.ndarray) or (inner and isinstance(index, (list, tuple, range))):
        numbers = isinstance(index, np.ndarray) or all(map(np.isscalar, index))
        if numbers and (array := np.array(index)).dtype.kind in "ib":
            return torch.from_numpy(array if array.dtype == bool else array.astype(np.int64))
    return index


def _whole(whole: Tensor, part: Tensor) -> Tensor:
    """Stands for a write through a view, which changes the tensor behind it too."""
    return whole


def _outside_dispatch(frame: FrameType) -> FrameType:
    """Operators that torch writes in Python, such as **, reach the tape through a few calls."""
    while frame.f_back and frame.f_globals.get("__name__") in torch_internals.DISPATCH_MODULES:
        frame = frame.f_back
    return frame


def _both(a: frozenset[Weight], b: frozenset[Weight]) -> frozenset[Weight]:
    return a if a is b or not b else a | b if a else b
