"""probs-as-logits: a softmax is given rows that are positive and already sum to 1."""

from __future__ import annotations

from collections import Counter
from typing import ClassVar

import numpy as np

from rlcourse.doctor.probe.observers import graph
from rlcourse.doctor.probe.observers.tape import Node
from rlcourse.doctor.probe.places import Place
from rlcourse.doctor.probe.rules.rule import Rule

KIND = "probs-as-logits"
SOFTMAXES = {"softmax", "log_softmax", "logsumexp", "cross_entropy", "gumbel_softmax"}


class Logits(Rule):
    KINDS: ClassVar = {KIND: "no softmax of a network's output was seen"}

    def start(self) -> None:
        self._looks = Counter[Place]()

    def computed(self, nodes: list[Node]) -> None:
        for node in [node for node in nodes if node.op in SOFTMAXES and node.data][-16:]:
            given = node.parents[0]
            self._looks[node.place] += 1
            if graph.width(given) < 2 or not given.data or self._looks[node.place] > 64:
                continue
            self.say.fine(KIND)
            rows = graph.values(given)
            sums_to_one = np.allclose(rows.sum(axis=-1), 1, rtol=0, atol=1e-5) and rows.min() >= 0
            if sums_to_one and not graph.is_layer(graph.plain(given)):
                count = graph.width(given)
                self.say.bug(
                    KIND,
                    node.place,
                    f"The logits here are positive, and each row sums to 1: they were made by "
                    f"{graph.plain(given).op}. Of {count} actions, none can get a probability "
                    f"above {np.e / (np.e + count - 1):.2f}.",
                )
