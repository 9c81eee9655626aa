"""How hard a loss pulls at each row of its batch.

At a log-probability that is the row's advantage, and at a value its error. Nothing says which
operation is the log-probability, so the slope is read at all that hold one number for each row.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from rlcourse.doctor.probe.observers import graph
from rlcourse.doctor.probe.observers.loss import Loss, Rows
from rlcourse.doctor.probe.observers.tape import Node
from rlcourse.doctor.probe.observers.weights import Weights

MAX_ENDS, MAX_NEAR = 2000, 24
_REORDERS = {"t", "T", "permute", "transpose", "flip", "roll", "index_select", "take", "sort"}
_JOINS = {"stack", "cat", "setitem"}


class RowSlopes(NamedTuple):
    """`slopes` holds [B] for each operation after one last layer, by a name that twins share."""

    end: Node
    layer: str
    rows: Rows
    slopes: dict[str, np.ndarray]


def row_slopes(loss: Loss, weights: Weights) -> Iterator[RowSlopes]:
    """For each last layer that an optimizer trains. The name "wide" is that of a mix of columns."""
    ends, layers = {}, {}
    for end in loss.ends[:MAX_ENDS]:
        layers[end] = next((p.weight for p in end.parents if p.weight and p.grad), None)
    trained = {weight for weight in layers.values() if weight and weight.optimizer}
    if not trained:  # a worker's copy may hand its gradients over
        used = filter(None, set(layers.values()))
        trained = {w for w in used if any(other.optimizer for other in weights.twins(w))}
    for end, weight in layers.items():
        rows = loss.rows(end) if weight in trained and not end.weight else None
        if weight and rows and end.value.numel() == len(rows.keys) * graph.width(end):
            ends[end] = weight, rows, _one_for_each_row(loss, end, len(rows.keys))
    wanted = list(dict.fromkeys(n for end, (*_, near) in ends.items() for n in (end, *near)))
    with torch.enable_grad():
        leaves = {end: end.value.detach().clone().requires_grad_() for end in ends}
        new = graph.replay(sorted(loss.outer, key=lambda node: node.order), leaves)
        wanted = [node for node in wanted if node in new and new[node].requires_grad]
        if loss.root not in new or not new[loss.root].requires_grad:
            return
        inputs = [new[node] for node in wanted]
        grads = torch.autograd.grad(new[loss.root].sum(), inputs, allow_unused=True)
    found = {n: g.cpu().double().numpy() for n, g in zip(wanted, grads) if g is not None}
    for end, (weight, rows, near) in ends.items():
        slopes = {f"{i} {n.op}": found[n].ravel() for i, n in enumerate(near) if n in found}
        if end in found and graph.width(end) > 1:
            mix = np.sin(2.4 * np.arange(1, graph.width(end) + 1))
            slopes["wide"] = (found[end].reshape(len(rows.keys), -1) * mix).sum(axis=1)
        yield RowSlopes(end, f"{loss.place[1]} {weight.name} {weight.first[0]}", rows, slopes)


def _one_for_each_row(loss: Loss, end: Node, rows: int) -> list[Node]:
    """`end` and what is made of it, as far as the rows surely keep their order."""
    near = [end]
    for node in near:
        for child in loss.children[node]:
            size = child.value.numel()
            kept = child.grad and size >= rows and not size % rows and child not in near
            picks_rows = child.op == "getitem" and not size == rows < node.value.numel()
            if kept and not (picks_rows or child.op in _REORDERS | _JOINS) and len(near) < MAX_NEAR:
                near.append(child)
    return [node for node in near if node.value.numel() == rows]
