"""target-grad-leak: gradient passes through a target or an advantage, and is applied."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import ClassVar

from rlcourse.doctor.probe.observers import graph
from rlcourse.doctor.probe.observers.loss import POOLS, Loss
from rlcourse.doctor.probe.observers.tape import Node
from rlcourse.doctor.probe.observers.weights import Weight, listed
from rlcourse.doctor.probe.places import Place
from rlcourse.doctor.probe.rules.coverage import settle
from rlcourse.doctor.probe.rules.rule import Rule

KIND = "target-grad-leak"
LINEAR = {"add", "sub", "rsub", "neg", "mul", "div", "getitem", "setitem", "min"} | POOLS
_OF_LOG_PROBABILITY = {"log_softmax", "logsumexp", "log", "cross_entropy"}


class Leaks(Rule):
    KINDS: ClassVar = {KIND: "no value was seen being fitted to a target"}

    def start(self) -> None:
        self._suspects: deque[tuple[set[Weight], frozenset[Weight], Place, str]] = deque(maxlen=200)
        self._fitted = self._may_fit = False

    def loss(self, loss: Loss) -> None:
        self._fitted = self._fitted or bool(loss.regressions)
        self._may_fit = self._may_fit or not all(_is_policy(end, loss) for end in loss.ends[:8])
        for _, _, target, reward in loss.regressions:
            if reward and target.live:
                what = "This target is not detached, so the value loss also pulls it towards the "
                self._suspects.append(
                    (loss.applied, target.live, reward.place, f"{what}prediction")
                )
        for node, value_weights in _live_advantages(loss):
            what = "This advantage is not detached, so the policy's loss also trains the critic"
            self._suspects.append((loss.applied, value_weights, node.place, what))

    def conclude(self, finished: bool) -> None:
        for applied, weights, place, what in self._suspects:
            if reached := applied & weights:
                self.say.bug(KIND, place, f"{what}. That gradient is applied to {listed(reached)}.")
        if self._suspects and not any(applied for applied, *_ in self._suspects):
            why = "a target has a gradient, and no optimizer showed whether that is applied"
            self.say.incomplete(KIND, why)
        settle(self, KIND, self._fitted, "" if self._may_fit else "no value is learned")


def _is_policy(end: Node, loss: Loss) -> bool:
    """Whether this last layer gives a distribution over the actions."""
    fits = graph.width(end) in (loss.choices, loss.action_width)
    return fits and any(n.density or n.op in _OF_LOG_PROBABILITY for n in loss.downstream(end))


def _live_advantages(loss: Loss) -> Iterator[tuple[Node, frozenset[Weight]]]:
    """Products of a log-probability with something that is linear in a critic's output."""
    products = [n for n in loss.live if n.op == "mul" and sum(p.grad for p in n.parents) == 2]
    for node in products[:16]:
        for policy, advantage in (node.parents, node.parents[::-1]):
            near = [n for n in graph.after_networks(policy) if n.grad]
            if not any(n.density == "log_prob" or n.op in _OF_LOG_PROBABILITY for n in near):
                continue
            ends = graph.walk([advantage], lambda n: n.grad and n.op in LINEAR)
            last = {p.weight for end in ends if end.grad for p in end.parents if p.weight}
            if values := frozenset(w for w in last - policy.live if w.is_head):
                yield node, values
