"""train-mode-noise: dropout or batch norm is live while acting, or in a target."""

from __future__ import annotations

from typing import Any, ClassVar

import torch

from rlcourse.doctor.probe.observers.graph import is_layer, walk
from rlcourse.doctor.probe.observers.ledger import Env
from rlcourse.doctor.probe.observers.loss import Loss
from rlcourse.doctor.probe.observers.tape import Node
from rlcourse.doctor.probe.places import Place
from rlcourse.doctor.probe.rules.coverage import settle
from rlcourse.doctor.probe.rules.rule import Rule

KIND = "train-mode-noise"
DELIBERATE = 0.02  # DroQ keeps dropout in its targets on purpose, at rates below this


class TrainMode(Rule):
    KINDS: ClassVar = {KIND: "no network was seen acting after an update"}

    def start(self) -> None:
        self._acting: tuple[Place, str] | None = None
        self._has_acted = self._has_learned = self._learns_through_it = False

    def acted(self, nodes: list[Node], env: Env, actions: list[Any]) -> None:
        # A script may call eval() at first, train() for its first update, and leave it so.
        self._has_acted = self._has_acted or (self._has_learned and any(map(is_layer, nodes)))
        most = sum(env.count for env in self.ledger.envs.values())
        for node in nodes:
            if (effect := _effect(node)) and (node.value.dim() == 1 or len(node.value) <= most):
                self._acting = node.place, effect

    def loss(self, loss: Loss) -> None:
        self._has_learned = True
        if any("dropout" in node.op and node.clock < loss.clock for node in loss.live):
            self._learns_through_it = True
        for _, prediction, target, reward in loss.regressions[-4:]:
            # CrossQ passes both sides through one batch norm on purpose.
            own = set(walk([target])) - set(walk([prediction])) if reward else set()
            for node in sorted(own, key=lambda node: node.order):
                if effect := _effect(node):
                    slight = "dropout" in node.op and node.argument(1, "p", 0.5) < DELIBERATE
                    say = self.say.note if slight else self.say.bug
                    say(KIND, node.place, f"While a target is computed, {effect}.")

    def conclude(self, finished: bool) -> None:
        settle(self, KIND, self._has_acted)
        if self._acting:
            place, effect = self._acting
            if self._learns_through_it:
                same = "The loss uses the same masks, so its gradient is still right."
                self.say.note(KIND, place, f"While the agent acts, {effect}. {same}")
            else:
                self.say.bug(KIND, place, f"While the agent acts, {effect}.")


def _effect(node: Node) -> str:
    if "dropout" in node.op and node.data and not torch.equal(node.value, node.parents[0].value):
        rate = node.argument(1, "p", 0.5)
        return f"dropout ({rate:g}) is live, so the same input gives a different output each time"
    if node.op == "batch_norm" and node.argument(5, "training", False):
        return "batch norm uses the batch's own statistics, so each row depends on the others"
    return ""
