"""probs-as-logits: a softmax is given rows that are positive and already sum to 1."""

from __future__ import annotations

from collections import Counter
from typing import Any, ClassVar

import numpy as np

from rlcourse.doctor.probe.observers import graph
from rlcourse.doctor.probe.observers.ledger import Env
from rlcourse.doctor.probe.observers.loss import Loss
from rlcourse.doctor.probe.observers.tape import Node
from rlcourse.doctor.probe.places import Place
from rlcourse.doctor.probe.rules.coverage import settle
from rlcourse.doctor.probe.rules.rule import Rule
from rlcourse.doctor.probe.rules.suspects import Suspects

KIND = "probs-as-logits"
SOFTMAXES = {"softmax", "log_softmax", "logsumexp", "cross_entropy", "gumbel_softmax"}


class Logits(Rule):
    KINDS: ClassVar = {KIND: "no softmax of a network's output was seen"}

    def start(self) -> None:
        self._looks, self._suspects = Counter[Place](), Suspects(KIND, self.say)

    def acted(self, nodes: list[Node], env: Env, actions: list[Any]) -> None:
        self._suspects.acted(nodes, self.ledger)

    def loss(self, loss: Loss) -> None:
        self._suspects.loss(loss)

    def conclude(self, finished: bool) -> None:
        settle(self, KIND, bool(self._looks), "no softmax is taken of a network's output")

    def computed(self, nodes: list[Node]) -> None:
        for node in [node for node in nodes if node.op in SOFTMAXES and node.data][-16:]:
            given = node.parents[0]
            if graph.width(given) < 2 or not given.data or self._looks[node.place] > 256:
                continue
            self._looks[node.place] += 1
            rows = graph.values(given)
            sums_to_one = np.allclose(rows.sum(axis=-1), 1, rtol=0, atol=1e-5) and rows.min() >= 0
            if sums_to_one and not graph.is_layer(graph.plain(given)):
                count, source = graph.width(given), graph.plain(given)
                apart = source.place[0] == node.place[0] and source.place != node.place
                made = (
                    f"{source.op} at line {source.place[1]}" if apart else f"an earlier {source.op}"
                )
                self._suspects.add(
                    node,
                    f"The logits here are positive, and each row sums to 1: they were made by "
                    f"{made}. Of {count} actions, none can get a probability "
                    f"above {np.e / (np.e + count - 1):.2f}.",
                )
