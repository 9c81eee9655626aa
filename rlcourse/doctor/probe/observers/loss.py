"""One loss on the tape, taken apart: its terms, its regressions, and the env steps in its batch."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rlcourse.doctor.probe.observers import graph
from rlcourse.doctor.probe.observers.graph import RESHAPES, after_networks, is_layer, plain, walk
from rlcourse.doctor.probe.observers.ledger import Ledger, Visit
from rlcourse.doctor.probe.observers.network_inputs import NetworkInputs
from rlcourse.doctor.probe.observers.tape import Node
from rlcourse.doctor.probe.observers.weights import Weight
from rlcourse.doctor.probe.places import Place, here

DISTANCES = {"mse_loss", "smooth_l1_loss", "huber_loss", "l1_loss"}
POOLS = {"mean", "sum", "stack", "cat"} | RESHAPES
MAX_REGRESSIONS = 24  # a loop over single steps makes one for each


class Regression(NamedTuple):
    """The loss pulls `prediction` towards `target`. `reward` is where that adds a reward, if so."""

    node: Node
    prediction: Node
    target: Node
    reward: Node | None


class Rows(NamedTuple):
    """The observations that went into a network, and the env step of each, where it is known."""

    node: Node
    keys: list[bytes]
    visits: list[Visit | None]


class Loss:
    """`applied` fills later: it holds the weights that an optimizer moved by this gradient."""

    def __init__(
        self, root: Node, clock: int, ledger: Ledger, network_inputs: NetworkInputs
    ) -> None:
        self.root, self.clock, self.place = root, clock, here()
        self.applied: set[Weight] = set()
        self.nodes = sorted(walk([root]), key=lambda node: node.order)
        self.live = [node for node in walk([root], lambda node: node.grad) if node.grad]
        self._ledger, self._network_inputs = ledger, network_inputs
        self._rows: dict[Node, Rows] = {}
        self.choices = ledger.main.choices if ledger.main else 0
        self.action_width = ledger.main.action_width if ledger.main else 0

    @cached_property
    def children(self) -> dict[Node, list[Node]]:
        found: dict[Node, list[Node]] = {node: [] for node in self.nodes}
        for node in self.nodes:
            for parent in node.parents:
                found[parent].append(node)
        return found

    def downstream(self, start: Node, through: Callable[[Node], bool] | None = None) -> list[Node]:
        """What the loss makes of `start`, passing only `through` nodes."""
        found = dict.fromkeys(self.children[start])
        waiting = list(found)
        while waiting:
            node = waiting.pop()
            if through is None or through(node):
                waiting += (new := [child for child in self.children[node] if child not in found])
                found |= dict.fromkeys(new)
        return list(found)

    def terms(self, weighted: bool) -> Iterator[tuple[Node, int]]:
        """What the loss adds up, with the sign of each, or 0 if rows differ in sign.

        With `weighted`, it also looks behind weights on rows and behind a choice among branches.
        """
        waiting, seen = [(self.root, 1)], set[Node]()
        while waiting:
            node, sign = waiting.pop()
            if node not in seen:
                seen.add(node)
                parts = _parts(node, weighted) if node.grad else []
                waiting += [(part, sign * factor) for part, factor in parts]
                if not parts:
                    yield node, sign

    @cached_property
    def regressions(self) -> list[Regression]:
        pairs: dict[Node, tuple[Node, Node]] = {}
        for term, sign in self.terms(weighted=True):
            if sign > 0 and term.grad and not term.density:
                pairs |= _differences(term)
        found = []
        for node in sorted(pairs, key=lambda n: n.order)[-MAX_REGRESSIONS:]:
            a, b = pairs[node]
            rewards = {a: _addends(a), b: _addends(b)}
            likely = {
                side: (side.grad, any(w.optimizer for w in side.live), -len(rewards[side]))
                for side in (a, b)
            }
            if likely[b] > likely[a]:
                a, b = b, a
            more = rewards[b] if not b.grad or len(rewards[b]) > len(rewards[a]) else []
            if a.live:
                found.append(Regression(node, a, b, more[0] if more else None))
        return found + list(self._cross_entropies())

    def _cross_entropies(self) -> Iterator[Regression]:
        """A distribution over returns is fitted to another, as in C51."""
        for node in self.live[:50]:
            if node.op in ("mul", "kl_div", "cross_entropy") and len(node.parents) == 2:
                target, prediction = sorted(node.parents, key=lambda parent: parent.grad)
                alike = target.value.shape == prediction.value.shape and not target.grad
                if alike and target.value.dim() == 2 and graph.width(target) > self.choices + 4:
                    shares = graph.values(target)
                    if shares.min() >= 0 and np.allclose(shares.sum(axis=1), 1, atol=0.01):
                        yield Regression(node, prediction, target, target)

    @cached_property
    def outer(self) -> list[Node]:
        """All that comes after the last networks, with their last layers."""
        return after_networks(self.root)

    @cached_property
    def ends(self) -> list[Node]:
        """Where the gradient enters the networks: their last layers, and free parameters."""
        return [node for node in self.outer if node.grad and (is_layer(node) or node.weight)]

    @cached_property
    def proposals(self) -> list[Node]:
        """Continuous actions that a policy has just made for a critic."""

        def joins(node: Node) -> bool:  # critics that are stacked get the joined rows expanded
            wider = node.op in RESHAPES and graph.width(node) > self.action_width
            return bool(node.data) and (node.op == "cat" or wider)

        found: list[Node] = []
        for layer in filter(is_layer, self.nodes if self.action_width else []):
            for node in walk(layer.parents, joins):
                fresh = node.data and node.clock == self.clock and not plain(node).weight
                if fresh and graph.width(node) == self.action_width and node not in found:
                    found.append(node)
        return found

    def mark_roles(self) -> None:
        """Tell each weight what part it plays."""
        targets = {regression.target for regression in self.regressions}
        for node in walk([self.root], lambda node: node not in targets):
            if node.weight or (node.past and not node.parents):
                for weight in node.data | node.past:
                    weight.in_loss = True
        for parent in (parent for end in self.ends for parent in end.parents):
            if parent.weight:
                parent.weight.ends_loss = True
        for _, prediction, target, reward in self.regressions:
            for weight in prediction.live:
                weight.predicts = True
            for weight in target.data:
                weight.bootstraps |= reward is not None
                weight.imitated |= reward is None
            for head in graph.heads(prediction):
                for parent in head.parents:
                    if parent.weight and parent.grad:
                        parent.weight.is_head = True

    def rows(self, node: Node, known: bool = True) -> Rows | None:
        """The observations behind `node`. With `known`, only if the ledger has some of them."""
        unknown = None
        for rows in self._inputs(node):
            if any(rows.visits):
                return rows
            unknown = unknown or (rows if rows.keys else None)
        return None if known else unknown

    def all_rows(self, node: Node) -> Iterator[Rows]:
        """Every batch of known observations behind `node`."""
        return (rows for rows in self._inputs(node) if any(rows.visits))

    def _inputs(self, node: Node) -> Iterator[Rows]:
        for source in graph.inputs(node):
            if source not in self._rows:
                self._rows[source] = Rows(source, *self._network_inputs.visits(source.value))
            yield self._rows[source]

    def origin(self, rows: Rows) -> Place:
        """The first line at which torch saw this batch."""
        places = [n.place for n in walk([rows.node]) if n.op and n.clock == self.clock]
        return places[-1] if places else self.children[rows.node][0].place

    def mark_lanes(self) -> None:
        """Tell the envs that are trained on from those for evaluation."""
        for end in self.ends[:: len(self.ends) // 8 + 1]:
            rows = self.rows(end)
            self._ledger.in_batches |= rows is not None
            for visit in rows.visits if rows else []:
                if visit and not visit.repeated:
                    visit.lane.trained = True

    def stored_action(self, prediction: Node) -> Node | None:
        """The continuous actions [B, A] that a critic was given for `prediction`."""
        rows = self.rows(prediction, known=False)
        if rows is None or graph.width(rows.node) == self.action_width:
            return None
        shape = [len(rows.keys), self.action_width]
        return next((n for n in graph.inputs(prediction) if graph.shape(n) == shape), None)


def _parts(node: Node, weighted: bool) -> list[tuple[Node, int]]:
    """What `node` is a sum or a multiple of, with signs."""
    parents = node.parents
    if node.op in POOLS or node.op == "add" or (weighted and node.op == "getitem"):
        return [(parent, 1) for parent in (parents[:1] if node.op == "getitem" else parents)]
    if node.op in ("neg", "rsub"):
        return [(parent, 1 if number else -1) for number, parent in enumerate(parents)]
    if node.op == "sub":
        return [(parent, 1 if parent is node.args[0] else -1) for parent in parents]
    if weighted and node.op in ("max", "where"):
        return [(parent, 1) for parent in parents if parent.grad]
    if node.op in ("mul", "div") and len(node.args) == 2:
        for part, factor in (node.args, node.args[::-1])[: 1 + (node.op == "mul")]:
            if isinstance(part, Node) and part.grad and not getattr(factor, "grad", False):
                numbers = graph.values(factor) if isinstance(factor, Node) else np.array(factor)
                if weighted or numbers.size == 1 or np.isin(numbers, (0, 1)).all():
                    return [(part, int(numbers.min() >= 0) - int(numbers.max() <= 0))]
    return []


def _differences(term: Node) -> dict[Node, tuple[Node, Node]]:
    """The pairs whose distance `term` measures."""
    if term.op in DISTANCES and len(term.parents) > 1:
        a, b = term.parents[:2]
        if b.data or b.value.any() or not (inner := _subtractions(a)):
            return {term: (a, b)}
        return inner
    return _subtractions(term.parents[0]) if graph.is_square(term) or term.op == "abs" else {}


def _subtractions(error: Node) -> dict[Node, tuple[Node, Node]]:
    def keeps(node: Node) -> bool:
        masked = node.op == "mul" and sum(parent.grad for parent in node.parents) == 1
        return node.grad and (masked or node.op in POOLS or node.op in ("getitem", "gather", "neg"))

    found = (node for node in walk([error], keeps) if node.grad and node.op == "sub")
    return {node: (node.parents[0], node.parents[1]) for node in found if len(node.parents) == 2}


def _addends(side: Node) -> list[Node]:
    """The places where a constant, such as a reward, is added to what a network computed."""

    def mixes(node: Node) -> bool:
        counts = sum(bool(p.data) for p in node.parents), sum(p.grad for p in node.parents)
        return node.op in ("add", "sub", "addcmul") and 1 in counts and not node.density

    return [node for node in after_networks(plain(side)) if mixes(node)]
