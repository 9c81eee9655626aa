"""obs-destroyed: the env's outputs vary, but a cast or a scale flattens the network's inputs."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from rlcourse.doctor.probe.adapters.spaces import box_width
from rlcourse.doctor.probe.observers import graph, picks
from rlcourse.doctor.probe.observers.keys import MAX_WIDTH, keys_of
from rlcourse.doctor.probe.observers.ledger import Env
from rlcourse.doctor.probe.observers.loss import Loss, Rows
from rlcourse.doctor.probe.observers.tape import Node
from rlcourse.doctor.probe.places import NOWHERE, Place
from rlcourse.doctor.probe.rules.rule import Rule

KIND = "obs-destroyed"
ENOUGH, KEPT = 50, 1000  # rows
TINY, SHRUNK = 0.02, 200  # inputs that stay below the one, after a division by the other


class DestroyedObservations(Rule):
    """It looks inside the wrappers, at the acting network's input, and at the first layer's."""

    KINDS: ClassVar = {KIND: "too few observations could be followed to a network's first layer"}
    NEEDS = ("weights", "tape", "rows")

    def start(self) -> None:
        self._origin = self._place = NOWHERE  # of a batch, and of the first layer's input
        self._count = self._known = self._whole = 0  # rows: all, matched, and of whole numbers
        self._observed, self._entered = set[bytes](), set[bytes]()
        self._largest = 0.0
        self._pairs: list[tuple[np.ndarray, np.ndarray]] = []
        self._actions: set[bytes] = set()

    def loss(self, loss: Loss) -> None:
        if self._count > KEPT:
            return
        for end in loss.ends[: 1 if len(loss.ends) < 8 else ENOUGH]:
            rows = loss.rows(end, known=False)
            if rows and (entry := _entry(rows, loss)):
                self._note(rows, entry, loss)
        if self._whole:
            for pick in picks.taken(loss):
                self._actions |= {
                    action.tobytes() for action in pick.actions[:8] if not pick.greedy
                }

    def _note(self, rows: Rows, entry: Node, loss: Loss) -> None:
        given, entered = (graph.values(n).reshape(len(rows.keys), -1) for n in (rows.node, entry))
        self._place = entry.place if entry.op else loss.children[entry][0].place
        self._origin = loss.origin(rows)
        self._count += len(given)
        self._known += sum(map(bool, rows.visits))
        self._whole += int((given == np.rint(given)).all(axis=1).sum())
        self._observed.update(rows.keys)
        self._entered.update(keys_of(entered))
        self._largest = max(self._largest, float(np.nan_to_num(np.abs(entered), nan=0).max()))
        if (
            any(rows.visits)
            and self.ledger.main
            and self.ledger.main.width == given.shape[1] <= MAX_WIDTH
        ):
            self._pairs += zip(given, entered)

    def conclude(self, finished: bool) -> None:
        env, seen = self.ledger.main, self.network_inputs
        if env is None:
            return
        acting = seen.acting_place if seen.acting_place is not NOWHERE else self._place
        if len(env.unwrapped) >= ENOUGH:
            inside = "In the wrappers or the vector env around this env,"
            obs, shown = map(np.array, zip(*env.unwrapped))
            self._compare(obs, shown, env.reset_place, inside)
        if not seen.raw and len(seen.transforms.steps) >= ENOUGH:
            self._acting(env, acting)
        if len(self._pairs) >= ENOUGH:
            given, entered = map(np.array, zip(*self._pairs))
            self._compare(given, entered, self._place, "On their way to the first layer,")
        if self._count >= ENOUGH:
            self._batches(env)

    def _acting(self, env: Env, place: Place) -> None:
        transforms = self.network_inputs.transforms
        steps = transforms.steps
        if transforms.featurewise:
            shown, obs, _ = transforms.table()
            self._compare(obs, shown, place, "On their way to the acting network,")
        varied = len({step.obs for step in steps})
        flat = all(
            step.level and (step.unchanged or step.obs == step.previous)
            for step in list(steps)[20:]
        )
        if flat and varied >= ENOUGH / 2 and np.prod(transforms.shape) > 1:
            words = f"For {varied:,} different observations, the acting network got one input,"
            self.say.bug(KIND, place, f"{words} whose numbers are all the same.")

    def _compare(self, obs: np.ndarray, shown: np.ndarray, place: Place, where: str) -> None:
        """Both are [S, D], row for row."""
        varies = np.array([len(np.unique(column)) >= 20 for column in obs.T])
        cast = np.any([(shown - whole(obs)) % 256 == 0 for whole in (np.trunc, np.rint)], axis=0)
        if cast.all(axis=1).mean() > 0.9 and (obs != np.rint(obs)).any():
            if lost := int(
                (varies & ((shown == np.median(shown, axis=0)).mean(axis=0) > 0.97)).sum()
            ):
                words = f"{where} observations are cast to whole numbers. That leaves {lost} of the"
                self.say.bug(
                    KIND, place, f"{words} {obs.shape[1]} features the same at nearly every step."
                )
        elif lost := int((varies & _vanished(shown) & ~_vanished(obs)).sum()):
            words = f"{where} {lost} of the {obs.shape[1]} features are scaled to below 1e-12, as"
            self.say.bug(KIND, place, f"{words} by dividing by a bound that stands for infinity.")

    def _batches(self, env: Env) -> None:
        samples = np.array(env.samples)
        fractions = (
            len(samples) >= ENOUGH and (samples != np.rint(samples)).any(axis=1).mean() > 0.9
        )
        fractions = fractions or self.network_inputs.layouts.scaled
        as_given = self.network_inputs.raw and self.network_inputs.matched >= 5
        stored = len(self._observed) > 1 or len(self._actions) > 1  # not only unwritten rows
        if fractions and as_given and stored and self._whole == self._count and not self._known:
            self.say.bug(
                KIND,
                self._origin,
                f"The acting network gets observations with fractions. In "
                f"the batches they are whole numbers: {self._count:,} rows take "
                f"{len(self._observed):,} values. So they are stored as integers.",
            )
        elif 0 < self._largest < TINY and env.largest > SHRUNK * self._largest:
            self._tiny(env)
        elif len(self._entered) >= max(0.9 * len(self._observed), 4) and self._largest >= TINY:
            # Unmatched rows that repeat may have been flattened before torch saw them.
            if self._known >= 0.9 * self._count or len(self._entered) >= ENOUGH > self._whole:
                self.say.fine(KIND)
        elif self._whole == self._count and not (self._known or stored) and as_given:
            self.say.unseen(KIND, "the batches held only zeros")

    def _tiny(self, env: Env) -> None:
        words = (
            f"The env's observations reach {env.largest:.3g}, and the first layer's inputs only "
            f"{self._largest:.2g}, as after a division by 255 too many."
        )
        highs = np.abs(env.observations.high) if box_width(env.observations) else np.zeros(0)
        high = highs[highs < 1e30].max(initial=0)
        # Early observations may fill little of a range that is scaled rightly.
        if high and high / env.largest * self._largest < 0.1:
            self.say.bug(KIND, self._place, words)
        else:
            self.say.note(
                KIND, self._place, f"{words} That is right if they grow far larger later."
            )


def _entry(rows: Rows, loss: Loss) -> Node | None:
    """What a layer is given for these rows, after all that is done to them without weights."""
    later = [rows.node, *loss.downstream(rows.node, lambda node: not node.data)]
    fed = (n for n in later if not n.data and any(map(_takes_in, loss.children[n])))
    size = rows.node.value.numel()
    return max((n for n in fed if n.value.numel() == size), key=lambda n: n.order, default=None)


def _takes_in(node: Node) -> bool:
    """Whether it is a layer, or joins observations to something else for one."""
    return graph.is_layer(node) or (node.op == "cat" and len(node.parents) > 1)


def _vanished(table: np.ndarray) -> np.ndarray:
    """[D]: features that are next to zero. A script may hide one on purpose, with exactly zero."""
    largest = np.abs(table).max(axis=0)
    return (largest > 0) & (largest < 1e-12)
