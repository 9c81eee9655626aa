"""Reading the tape: walking it, and running a stretch of it again with something changed."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlcourse.doctor.probe.observers.tape import DRAWS, Node
from rlcourse.doctor.probe.observers.weights import Weight

# Operations that keep every value, in order.
RESHAPES = {"view", "reshape", "squeeze", "unsqueeze", "flatten", "unflatten", "contiguous"}
RESHAPES |= {"clone", "float", "double", "to", "type", "type_as", "view_as", "cpu", "ravel"}
RESHAPES |= {"detach", "data", "as_tensor", "long", "broadcast_tensors", "expand", "expand_as"}


def walk(roots: Iterable[Node], through: Callable[[Node], bool] | None = None) -> Iterator[Node]:
    """The roots and what they were made from, nearest first. It passes only `through` nodes."""
    waiting = deque(dict.fromkeys(roots))
    seen = set(waiting)
    while waiting:
        node = waiting.popleft()
        yield node
        if through is None or through(node):
            for parent in node.parents:
                if parent not in seen:
                    seen.add(parent)
                    waiting.append(parent)


def is_layer(node: Node) -> bool:
    """Whether it is the output of a matrix of weights."""
    if len(node.parents) > 1:
        for parent in node.parents:
            source = parent.parents[0] if parent.op in ("t", "T") else parent
            if source.weight and source.value.dim() > 1:
                return True
    return False


def after_networks(node: Node) -> list[Node]:
    """`node`, and all that lies between it and the last layers of networks, those included."""
    return list(walk([node], lambda n: not is_layer(n)))


def heads(node: Node) -> list[Node]:
    """The last layers that `node` was computed from."""
    return [n for n in after_networks(node) if is_layer(n)]


def inputs(node: Node) -> Iterator[Node]:
    """The data that the networks behind `node` were given, nearest first."""
    # Only weighted paths, so that a target or a mask is not taken for an input.
    for layer in itertools.islice(filter(is_layer, walk([node], lambda n: bool(n.data))), 40):
        sources = walk(layer.parents, lambda n: n.op == "cat" or n.op in RESHAPES or not n.data)
        yield from (n for n in itertools.islice(sources, 12) if not n.data)


def multiple_of(node: Node) -> Weight | None:
    """The weight that `node` is, apart from a constant factor."""
    while node.op in ("mul", "data", "detach", "clone") and len(node.parents) == 1:
        node = node.parents[0]
    return node.weight


def blends(nodes: Iterable[Node]) -> Iterator[tuple[Node, Weight, Weight]]:
    """Soft updates, whether or not their result is kept, with the two weights that they mix."""
    for node in nodes:
        if node.op in ("add", "lerp", "foreach_lerp") and len(node.parents) == 2:
            a, b = map(multiple_of, node.parents)
            if a and b and a.shape == b.shape:
                yield node, a, b


def draws(node: Node) -> set[Node]:
    """The random draws that went into `node` after the networks."""
    return {n for n in after_networks(node) if n.op in DRAWS}


def plain(node: Node) -> Node:
    """The node that holds the same values, before any reshaping or detaching."""
    while node.op in RESHAPES and node.parents:
        node = node.parents[0]
    return node


def is_square(node: Node) -> bool:
    if node.op == "pow":
        power = node.argument(1, "exponent")
        return isinstance(power, (int, float)) and power == 2
    return node.op == "square" or (
        node.op == "mul" and len(node.parents) - len({*node.parents}) > 0
    )


def differ(a: Sequence[np.ndarray], b: Sequence[np.ndarray]) -> bool:
    """Whether two gradients point different ways, as a whole or in any of their parts."""

    def unit(part: np.ndarray) -> np.ndarray:
        return part / max(float(np.linalg.norm(part)), 1e-6)

    wholes = [np.concatenate([np.zeros(0), *map(np.ravel, parts)]) for parts in (a, b)]
    pairs = [*zip(a, b), wholes]
    return any(np.linalg.norm(unit(x) - unit(y)) > 0.02 for x, y in pairs)


def values(node: Node) -> np.ndarray:
    return node.value.detach().to("cpu", torch.float32, copy=True).numpy()


def shape(node: Node) -> list[int]:
    return list(node.value.shape)


def width(node: Node) -> int:
    return node.value.shape[-1] if node.value.dim() else 1


Change = Callable[[Node, Callable[..., Tensor], list[Any], dict[str, Any]], Tensor]


def replay(
    nodes: Sequence[Node], given: Mapping[Node, Tensor], change: Change | None = None
) -> dict[Node, Tensor]:
    """Recompute what follows from the `given` values, on copies, so the script notices nothing.

    `nodes` are in the tape's order. Random draws keep their values, and dropout is left out.
    `change` may compute a node in its own way.
    """
    new = dict(given)

    def filled(value: Any, copy: bool) -> Any:
        if isinstance(value, Node):
            tensor = new[value] if value in new else value.value.detach()
            return tensor.clone() if copy or tensor.is_inference() else tensor
        if type(value) in (list, tuple):
            return type(value)(filled(item, copy) for item in value)
        return value

    for node in nodes:
        if node in new or node.op in DRAWS or not any(parent in new for parent in node.parents):
            continue
        writes = node.in_place or "norm" in node.op or "out" in node.kwargs
        args = [filled(value, writes) for value in node.args]
        kwargs = {name: filled(value, writes) for name, value in node.kwargs.items()}

        def compute(*args: Any, _node: Node = node, **kwargs: Any) -> Tensor:
            if "dropout" in _node.op:
                return args[0]
            result = _node.func(*args, **kwargs)
            result = args[0] if _node.in_place else result
            return result if _node.pick is None else result[_node.pick]

        result = change(node, compute, args, kwargs) if change else compute(*args, **kwargs)
        new[node] = result if node.grad else result.detach()
    return new


def slopes(
    nodes: Sequence[Node],
    root: Node,
    inputs: Sequence[Node],
    given: Mapping[Node, Tensor] | None = None,
    change: Change | None = None,
) -> list[np.ndarray]:
    """The gradient of the sum of `root` in each of `inputs`, the others being held fixed."""
    with torch.enable_grad():
        leaves = {node: node.value.detach().clone().requires_grad_() for node in inputs}
        result = replay(nodes, {**leaves, **(given or {})}, change).get(root)
        found: Sequence[Tensor | None] = [None] * len(leaves)
        if result is not None and result.requires_grad:
            found = torch.autograd.grad(result.sum(), list(leaves.values()), allow_unused=True)
    return [
        np.zeros(shape(node)) if slope is None else slope.cpu().double().numpy()
        for node, slope in zip(leaves, found)
    ]
