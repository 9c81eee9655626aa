"""broadcast-loss: [B] meets [B, 1], and the gradient is not that of the aligned vectors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from rlcourse.doctor.probe.observers import graph
from rlcourse.doctor.probe.observers.loss import DISTANCES, Loss
from rlcourse.doctor.probe.observers.tape import Node
from rlcourse.doctor.probe.rules.coverage import settle
from rlcourse.doctor.probe.rules.rule import Rule

KIND = "broadcast-loss"
PAIRWISE = {"add", "sub", "rsub", "mul", "div", "min", "max", "where", "addcmul", "lerp"}
PAIRWISE |= {"broadcast_tensors", "getitem", "masked_fill"} | DISTANCES


class Broadcasts(Rule):
    KINDS: ClassVar = {KIND: "no loss was seen"}

    def start(self) -> None:
        self._losses = self._unclear = 0

    def conclude(self, finished: bool) -> None:
        if 2 * self._unclear > self._losses:
            self.say.incomplete(KIND, "its batches have too few rows to tell rows from actions")
        settle(self, KIND, bool(self._losses))

    def loss(self, loss: Loss) -> None:
        if self.say.proven(KIND):
            return
        nodes = sorted((n for n in loss.outer if n.op in PAIRWISE), key=lambda n: n.order)
        sides = {node: size for node in nodes if (size := _square_side(node))}
        # With as many rows as actions, a table of values is square too.
        sizes = {
            n: size for n, size in sides.items() if size not in (2, loss.choices, loss.action_width)
        }
        if sides and not sizes:
            self._unclear += 1
        self._losses += 1
        if not sizes:
            return
        first, size = next(iter(sizes.items()))
        spoilt = {n for origin in sizes for n in [origin, *loss.downstream(origin)]}

        def aligned(node: Node, compute: Callable[..., Tensor], args: Any, kwargs: Any) -> Tensor:
            if node in spoilt and node.op in DISTANCES:
                args[:2] = [_diagonal(t, size) for t in torch.broadcast_tensors(*args[:2])]
            result = compute(*args, **kwargs)
            return _diagonal(result, size) if node in spoilt else result

        # Giving the operands, where no last layer leads to them, has every origin computed again.
        given = {p: p.value.detach() for node in sizes for p in node.parents if not p.grad}
        given = {p: value for p, value in given.items() if p not in spoilt}
        older = [node for node in loss.outer if node.grad and not (node.op or node.weight)]
        real = graph.slopes(loss.nodes, loss.root, loss.ends + older)
        right = graph.slopes(loss.nodes, loss.root, loss.ends + older, given, aligned)
        operands = _operands(first)
        met = " and ".join(str(graph.shape(operand)) for operand in operands)
        words = f"Shapes {met} make [{size}, {size}], which pairs every row with every other."
        if not graph.differ(real, right):
            self.say.note(KIND, first.place, f"{words} The gradient's direction is still right.")
        elif len({operand.value.dim() for operand in operands}) == 1 and first.op != "getitem":
            self.say.note(KIND, first.place, f"{words} That is right only in a pairwise loss.")
        else:
            self.say.bug(KIND, first.place, f"{words} With rows aligned, the gradient differs.")


def _operands(node: Node) -> list[Node]:
    flat = (a for arg in node.args for a in (arg if type(arg) in (list, tuple) else [arg]))
    return [a for a in flat if isinstance(a, Node) and a.value.numel() > 1]


def _square_side(node: Node) -> int:
    """B, if `node` makes [B, B, ...] out of operands that each have one axis of B. Else 0."""
    if node.value.dim() < 2 and node.op not in DISTANCES:  # true of most, and quick to see
        return 0
    operands = _operands(node)
    if len(operands) < 2:
        return 0
    shapes = [operand.value.shape for operand in operands]
    shape = torch.broadcast_shapes(*shapes) if node.op in DISTANCES else node.value.shape
    if len(shape) < 2 or shape[0] != shape[1] or shape[0] == 1:
        return 0
    size = shape[0]
    if any(own.count(size) != 1 for own in shapes):
        return 0
    sources = [graph.plain(operand) for operand in operands]
    sources = [s.parents[0] if s.op == "getitem" and len(s.parents) == 1 else s for s in sources]
    if len(set(sources)) < len(sources) or any(s.weight for s in sources):
        return 0  # a vector against itself is pairwise on purpose
    return 0 if any(map(_is_grid, operands)) and node.op != "getitem" else size


def _is_grid(node: Node) -> bool:
    """Atoms and quantiles are evenly spaced, and may be as many as the batch has rows."""
    steps = np.diff(graph.values(node).ravel())
    return not (node.data or node.past) and bool(steps[0]) and np.allclose(steps, steps[0], 1e-3)


def _diagonal(tensor: Tensor, size: int) -> Tensor:
    """[B, B, ...], with every entry of row i replaced by entry (i, i)."""
    if tensor.shape[:2] != (size, size):
        return tensor
    return tensor.diagonal().movedim(-1, 0).unsqueeze(1).expand_as(tensor).contiguous()
