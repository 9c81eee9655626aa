"""wrong-axis: something that belongs to each row's actions is taken over the batch."""

from __future__ import annotations

from typing import Any, ClassVar

from rlcourse.doctor.probe.observers import graph
from rlcourse.doctor.probe.observers.ledger import Env
from rlcourse.doctor.probe.observers.loss import Loss
from rlcourse.doctor.probe.observers.tape import Node
from rlcourse.doctor.probe.rules.coverage import settle
from rlcourse.doctor.probe.rules.rule import Rule
from rlcourse.doctor.probe.rules.suspects import Suspects

KIND = "wrong-axis"
REDUCTIONS = {"mean", "sum", "max", "amax", "min", "amin", "logsumexp"}


class Axes(Rule):
    KINDS: ClassVar = {KIND: "no loss over Discrete or Box actions was seen"}

    def start(self) -> None:
        self._suspects, self._checked = Suspects(KIND, self.say), False

    def acted(self, nodes: list[Node], env: Env, actions: list[Any]) -> None:
        self._suspects.acted(nodes, self.ledger)

    def conclude(self, finished: bool) -> None:
        settle(self, KIND, self._checked)

    def computed(self, nodes: list[Node]) -> None:
        choices = getattr(self.ledger.main and self.ledger.main.actions, "n", None)
        for node in nodes:
            if node.op not in ("softmax", "log_softmax", "gather") or not node.data:
                continue
            given, axis = node.parents[0], node.argument(1, "dim")
            rank = given.value.dim()
            if rank < 2 or not isinstance(axis, int) or axis % rank == rank - 1:
                continue
            whole_rows = node.op == "gather" and graph.width(node) == choices
            if graph.width(given) == choices and _is_output(given) and not whole_rows:
                self._suspects.add(
                    node,
                    f"{node.op} runs over axis {axis} of a network's output {graph.shape(given)}. "
                    f"That is the batch: the {choices} actions are the last axis.",
                )

    def loss(self, loss: Loss) -> None:
        self._suspects.loss(loss)
        self._checked = self._checked or bool(loss.choices or loss.action_width)
        for node in loss.outer:
            if node.op in REDUCTIONS and len(node.parents) == 1 and node.value.is_floating_point():
                given = node.parents[0]
                if _over_batch(node) and _per_action(given, loss) and _mixes_rows(node, loss):
                    self.say.bug(
                        KIND,
                        node.place,
                        f"{node.op} takes {graph.shape(given)} to {graph.shape(node)}, over the "
                        "batch, and the result goes back into every row. So each row's gradient "
                        "depends on the other rows.",
                    )


def _is_output(node: Node) -> bool:
    """Whether it has a row for each row of some last layer, and is no wider."""
    *rows, width = graph.shape(node)
    shapes = map(graph.shape, graph.heads(node))
    return any(shape[:-1] == rows and shape[-1] >= width for shape in shapes)


def _over_batch(node: Node) -> bool:
    shape, axes = graph.shape(node.parents[0]), node.argument(1, "dim", node.kwargs.get("axis"))
    axes = [0] if axes is None else [axes] if isinstance(axes, int) else list(axes)
    return len(shape) == 2 and shape[0] > 2 and any(axis in (0, -2) for axis in axes)


def _per_action(node: Node, loss: Loss) -> bool:
    """Values or logits of discrete actions, or a Gaussian's log-density for each dimension."""
    if graph.width(node) != (loss.choices or loss.action_width) or not _is_output(node):
        return False
    if loss.choices:
        return True
    of_values = any(p.weight and p.weight.is_head for h in graph.heads(node) for p in h.parents)
    return not of_values and any(map(graph.is_square, graph.after_networks(node)))


def _mixes_rows(node: Node, loss: Loss) -> bool:
    """Whether the reduced value comes back into the rows, and their gradient depends on it."""
    given = node.parents[0]
    rows = graph.shape(given)[:1]
    back = [
        n for n in loss.downstream(node, lambda n: graph.shape(n)[:1] != rows)
        if graph.shape(n)[:1] == rows
    ]  # fmt: skip
    # Standardising by the batch's statistics is a common choice.
    scaled = any(n.op in ("std", "var") for n in loss.children[given])
    if not back or scaled or (given.op != "exp" and all(n.op == "div" for n in back)):
        return False
    value = node.value.detach()
    real, *moved = (
        graph.slopes(loss.nodes, loss.root, loss.ends, {node: value + shift * (1 + value.abs())})
        for shift in (0, 0.5, -0.3)
    )
    return any(graph.differ(real, other) for other in moved)
