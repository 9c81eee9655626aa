"""missing-tanh-correction, and the sample-mismatch in which a critic judges another draw."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from rlcourse.doctor.probe.observers import graph
from rlcourse.doctor.probe.observers.graph import RESHAPES, draws
from rlcourse.doctor.probe.observers.loss import Loss
from rlcourse.doctor.probe.observers.tape import DRAWS, Node
from rlcourse.doctor.probe.rules.rule import Rule

KIND = "missing-tanh-correction"
LOGARITHMS = {"log", "log1p", "softplus", "log_sigmoid", "logsigmoid", "logaddexp"}


class Squashing(Rule):
    KINDS: ClassVar = {KIND: "no loss held the log-probability of an action squashed by tanh"}

    def loss(self, loss: Loss) -> None:
        drawn = {action: made for action in loss.proposals if (made := draws(action))}
        if not drawn:
            return
        densities = {n: made for n in loss.outer if _is_gaussian(n) and (made := draws(n))}
        for action, made in drawn.items():
            own = [node for node in densities if densities[node] & made]
            squashes = (n for n in graph.after_networks(action) if n.op == "tanh" and draws(n))
            if own and (squash := next(squashes, None)):
                self._judge(loss, squash, own)
        judged = set[Node]().union(*drawn.values())
        for node, made in densities.items():
            # In a likelihood ratio, the gradient passes through the log-probability alone.
            ratio = node.grad and not loss.regressions and not any(a.grad for a in drawn)
            self._compare_draws(node, bool(made & judged), ratio)

    def _judge(self, loss: Loss, squash: Node, squares: list[Node]) -> None:
        u, made = squash.parents[0], draws(squash)
        slopes = [n for n in loss.outer if n.op in LOGARITHMS and draws(n) & made]
        if not slopes:
            self.say.bug(
                KIND,
                squares[0].place,
                f"The critic gets tanh(u), from line {squash.place[1]}, but the log-probability is "
                "that of u alone. So the entropy bonus pays for pushing tanh into saturation.",
            )
            return
        self.say.fine(KIND)
        if u.grad and slopes[0].grad and not loss.regressions:
            # With the critic and the Gaussian held fixed, the loss must grow with |u|.
            fixed = [n for n in [*loss.ends, *squares] if n is not u]
            slope = graph.slopes(loss.nodes, loss.root, [u, *fixed])[0] * graph.values(squash)
            if np.mean(slope < 0) > 0.9:
                words = "The correction has the wrong sign: the log-probability falls"
                self.say.bug(KIND, slopes[0].place, f"{words} as tanh saturates, and should rise.")

    def _compare_draws(self, density: Node, same: bool, likelihood_ratio: bool) -> None:
        words = "This log-probability is of one draw, and the critic judged another."
        if same:
            self.say.fine("sample-mismatch")
        elif not likelihood_ratio:
            unbiased = "The two are only added, so the estimate is still unbiased, but noisier."
            self.say.note("sample-mismatch", density.place, f"{words} {unbiased}")
        else:
            effect = "The two are independent, so the critic adds only noise to the gradient."
            self.say.bug("sample-mismatch", density.place, f"{words} {effect}")


def _is_gaussian(node: Node) -> bool:
    """Whether it squares a draw, or a draw's distance from a mean."""
    if not graph.is_square(node):
        return False
    inner = node.parents[0]
    while inner.op in RESHAPES or inner.op == "div":
        inner = inner.parents[0]
    if inner.op != "sub" or len(inner.parents) != 2:
        return inner.op in DRAWS
    drawn, mean = inner.parents
    return bool(drawn.data and mean.data) and bool(draws(drawn)) != bool(draws(mean))
