"""Finding the probability ratios in a loss."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from rlcourse.doctor.probe.observers import graph
from rlcourse.doctor.probe.observers.graph import RESHAPES
from rlcourse.doctor.probe.observers.loss import Loss
from rlcourse.doctor.probe.observers.tape import Node

LIMITS = {"clamp", "clamp_min", "clamp_max", "min", "max", "where"}
_KEEPS_RATIO = RESHAPES | {"clamp", "sum", "mean", "neg", "mul", "stack", "cat", "getitem"}
_OF_PROBABILITY = {"softmax", "log_softmax", "logsumexp", "log", "sigmoid", "cross_entropy"}


class Ratio(NamedTuple):
    """`node` is exp(new - old), exp(old - new) of negated logarithms, or new / old.

    Attributes:
        pair: The difference, or the quotient.
        products: Where it meets an advantage, each with that advantage.
    """

    node: Node
    pair: Node
    new: Node
    old: Node
    products: list[tuple[Node, Node]]


def ratios(loss: Loss) -> Iterator[Ratio]:
    for node, pair in _quotients(loss):
        new, old = pair.parents[:: 1 if pair.parents[0].live or pair.op == "div" else -1]
        if not new.live or new.value.shape != old.value.shape or graph.values(node).min() < 0:
            continue
        uses = loss.downstream(node, lambda n: n.op in RESHAPES or n.op in LIMITS or n.op == "neg")
        products = [
            (use, factor)
            for use in sorted(uses, key=lambda use: use.order)
            if use.op == "mul"
            for factor in use.parents
            if not factor.live >= new.live and factor.value.numel() >= min(2, node.value.numel())
        ]
        if products:
            yield Ratio(node, pair, new, old, products)


def may_hold_ratio(loss: Loss) -> bool:
    """Whether some part of `loss` could be a ratio, also in a form that `ratios` does not know."""
    return any(node.op in ("exp", "div") and _compares(node) for node in loss.live)


def _quotients(loss: Loss) -> Iterator[tuple[Node, Node]]:
    for node in loss.live:
        if node.op not in ("exp", "div") or node.density:
            continue
        pair = node
        if node.op == "exp":
            pair = node.parents[0]
            while pair.op in RESHAPES or pair.op in ("clamp", "sum"):
                pair = pair.parents[0]
        is_pair = pair.op == ("sub" if node.op == "exp" else "div") and len(pair.parents) == 2
        if is_pair and any(p.live and _of_probability(p) for p in pair.parents):
            yield node, pair


def _compares(node: Node) -> bool:
    """Whether it sets a probability against as many other numbers."""
    if node.density or not _of_probability(node):
        return False
    near = graph.walk([node], lambda n: n is node or n.op in _KEEPS_RATIO)
    return any(
        n.op in ("sub", "add", "div")
        and len(n.parents) == 2
        and n.parents[0].value.numel() == n.parents[1].value.numel()
        and not n.density
        and any(p.live and _of_probability(p) for p in n.parents)
        for n in near
    )


def _of_probability(node: Node) -> bool:
    near = graph.after_networks(node)
    return any(n.density or n.op in _OF_PROBABILITY or graph.is_square(n) for n in near)
