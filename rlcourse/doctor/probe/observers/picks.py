"""Where a loss takes the action of each row: a column of a table, or an argument of a density."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rlcourse.doctor.probe.observers import graph
from rlcourse.doctor.probe.observers.ledger import Visit
from rlcourse.doctor.probe.observers.loss import DISTANCES, Loss
from rlcourse.doctor.probe.observers.tape import Node

PICKS = {"gather", "getitem", "cross_entropy", "nll_loss", "mul", "max", "amax", "masked_select"}
SOFTMAXES = {"softmax", "log_softmax", "logsumexp", "cross_entropy"}


class Taken(NamedTuple):
    """`node` is about these `actions`: [B] or [B, A].

    Attributes:
        role: "discrete", "density" (a Gaussian's or a Beta's x) or "critic" (beside observations).
        greedy: They are the best of each row, and were not stored.
    """

    role: str
    node: Node
    actions: np.ndarray
    greedy: bool = False


def taken(loss: Loss) -> list[Taken]:
    return list(_discrete(loss) if loss.choices else _continuous(loss))


def steps(pick: Taken, loss: Loss) -> list[Visit | None]:
    """The env step of each of its actions, or none if the rows cannot be lined up."""
    rows = loss.rows(pick.node)
    if rows is None or len(rows.visits) == len(pick.actions):
        return rows.visits if rows else []
    if graph.shape(rows.node)[:1] == [len(pick.actions)] and rows.node.value.dim() == 3:
        size = len(rows.visits) // len(pick.actions)  # windows [B, T, D], each for its newest step
        windows = (rows.visits[i : i + size] for i in range(0, len(rows.visits), size))
        return [max(filter(None, w), key=lambda v: v.number, default=None) for w in windows]
    # A loop takes one row after another, as q[i][a] or q[i, a].
    for node in (pick.node, *pick.node.parents[:1]) if len(pick.actions) == 1 else ():
        if node.op == "getitem" and graph.shape(node.parents[0])[:-1] == [len(rows.visits)]:
            row = node.args[1][0] if isinstance(node.args[1], tuple) else node.args[1]
            if isinstance(row, (int, np.integer)):
                return [rows.visits[row]]
    return []


def is_log_probability(pick: Taken, loss: Loss) -> bool:
    """Whether it is a policy's probability of the action, and not a value."""
    if pick.role != "discrete":
        return pick.role == "density"
    near = graph.after_networks(pick.node)
    atoms = (
        pick.node.parents[0].value.dim() == 3 and graph.width(pick.node.parents[0]) != loss.choices
    )
    return not atoms and any(n.grad and n.op in SOFTMAXES for n in near)


def _discrete(loss: Loss) -> Iterator[Taken]:
    targets = {regression.target for regression in loss.regressions}
    live = graph.walk([loss.root], lambda n: n.grad and n not in targets)
    picks = {n: pick for n in live if n.grad and (pick := _pick(n, loss))}
    for node, prediction, target, _ in loss.regressions[-4:]:
        own = any(n in picks for n in graph.after_networks(prediction))
        if not own and (pick := _overwritten_column(prediction, target, loss)):
            picks[node] = pick
    return (Taken("discrete", node, *pick) for node, pick in picks.items())


def _continuous(loss: Loss) -> Iterator[Taken]:
    size = loss.action_width
    fitted = {regression.node for regression in loss.regressions}
    for node in loss.live if size else []:
        if node.op == "sub" and node not in fitted and _in_gaussian(node, loss):
            for given in node.parents:
                stored = not given.grad and (not given.data or given.clock < loss.clock)
                alike = given.value.numel() == node.value.numel()
                if stored and alike and graph.width(node) == size:
                    yield Taken("density", node, graph.values(given).reshape(-1, size))
        elif node.op == "xlogy" and node.density and graph.shape(node)[-2:] == [size, 2]:
            given = node.parents[1]  # Beta's density holds x and 1 - x
            if not given.grad and given.value.shape == node.value.shape:
                yield Taken("density", node, graph.values(given)[..., 0].reshape(-1, size))
    for _, prediction, _, _ in loss.regressions[-4:] if size else []:
        if stored_action := loss.stored_action(prediction):
            yield Taken("critic", prediction, graph.values(stored_action))


def is_bare(pick: Node, loss: Loss) -> bool:
    """Whether `pick` reaches the loss with no advantage to weigh it and no target to meet."""
    after = loss.downstream(pick)
    fitted = any(node.op in DISTANCES for node in (pick, *after))
    return not fitted and all(parent.grad for node in after for parent in node.parents)


def _pick(node: Node, loss: Loss) -> tuple[np.ndarray, bool] | None:
    """If `node` takes one column from each row: the columns [B], and whether they are greedy."""
    if pick := _pick_distribution(node, loss):
        return pick
    tables = [p for p in node.parents if p.grad and graph.width(p) == loss.choices]
    if node.op not in PICKS or len(tables) != 1:
        return None
    table = tables[0]
    rows = table.value.numel() // loss.choices
    if node.op in ("max", "amax") and len(node.parents) == 1:
        best = graph.values(table).reshape(rows, -1).argmax(axis=1)
        return (best, True) if node.value.numel() == rows else None
    if len(node.parents) == 1:  # a single row, indexed by a Python number
        index = node.args[1] if node.op == "getitem" else None
        index = index[-1] if isinstance(index, tuple) else index
        single = node.value.numel() == 1 and isinstance(index, (int, np.integer))
        return (np.array([index]), False) if single else None
    index = [p for p in node.parents if p is not table][-1]
    columns = graph.values(index).ravel()
    if node.op in ("mul", "masked_select"):
        if len(columns) != rows * loss.choices or not np.isin(columns, (0, 1)).all():
            return None
        if (columns.reshape(rows, -1).sum(axis=1) != 1).any():
            return None
        columns = columns.reshape(rows, -1).argmax(axis=1)
    elif len(columns) != rows or (node.op == "getitem" and node.value.numel() != rows):
        return None
    if index.data and index.clock == loss.clock:  # just chosen by a network, and never played
        best = graph.values(table).reshape(rows, -1).argmax(axis=1)
        return (best, True) if np.array_equal(best, columns) else None
    return columns, False


def _pick_distribution(node: Node, loss: Loss) -> tuple[np.ndarray, bool] | None:
    """The same for [B, A, atoms]."""
    if node.op not in ("getitem", "gather") or len(node.parents) < 2:
        return None
    shape, index = graph.shape(node.parents[0]), node.parents[-1]
    if len(shape) != 3 or shape[1] != loss.choices or node.value.numel() != shape[0] * shape[2]:
        return None
    if index.value.numel() % shape[0] or shape[2] == loss.choices:
        return None
    return graph.values(index).reshape(shape[0], -1)[:, 0], bool(index.data & node.parents[0].data)


def _overwritten_column(
    prediction: Node, target: Node, loss: Loss
) -> tuple[np.ndarray, bool] | None:
    """The same, where the target is a copy of all the values with one column replaced."""
    if graph.width(prediction) != loss.choices or prediction.value.shape != target.value.shape:
        return None
    q = graph.values(prediction).reshape(-1, loss.choices)
    gap = np.abs(q - graph.values(target).reshape(q.shape))
    if ((gap > 1e-5 * (1 + np.abs(q))).sum(axis=1) != 1).mean() > 0.1:
        return None
    return gap.argmax(axis=1), bool((gap.argmax(axis=1) == q.argmax(axis=1)).all())


def _in_gaussian(difference: Node, loss: Loss) -> bool:
    """Whether it is the x - mean of a Gaussian's density."""
    if difference.density:
        return difference.density == "log_prob"
    after = loss.downstream(difference, lambda n: n.op == "div" or graph.is_square(n))
    return any(map(graph.is_square, after)) and any(
        n.op == "div" and len(n.parents) == 2 for n in after
    )
