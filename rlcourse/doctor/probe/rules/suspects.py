"""A wrong operation is a bug once it reaches a loss or an action. It may only feed a log."""

from __future__ import annotations

from collections import deque

from rlcourse.doctor.probe.observers import graph
from rlcourse.doctor.probe.observers.ledger import Ledger
from rlcourse.doctor.probe.observers.loss import Loss
from rlcourse.doctor.probe.observers.tape import Node
from rlcourse.doctor.probe.verdicts import Verdicts


class Suspects:
    def __init__(self, kind: str, say: Verdicts) -> None:
        self._kind, self._say = kind, say
        self._latest: deque[tuple[Node, str]] = deque(maxlen=16)

    def add(self, node: Node, evidence: str) -> None:
        self._latest.append((node, evidence))
        unused = "The result was not seen to reach a loss or an action."
        self._say.note(self._kind, node.place, f"{evidence} {unused}")

    def acted(self, nodes: list[Node], ledger: Ledger) -> None:
        lanes = sum(env.count for env in ledger.envs.values())
        for node, evidence in self._latest:
            if node in nodes and node.parents[0].value.numel() <= lanes * graph.width(
                node.parents[0]
            ):
                self._say.bug(self._kind, node.place, evidence)

    def loss(self, loss: Loss) -> None:
        for node, evidence in self._latest:
            if node in loss.children:
                self._say.bug(self._kind, node.place, evidence)
