"""replay-unwritten: a loss is trained on rows that match no step, and are zeros or garbage."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from rlcourse.doctor.probe.observers import graph, picks
from rlcourse.doctor.probe.observers.loss import Loss, Rows
from rlcourse.doctor.probe.observers.tape import Node
from rlcourse.doctor.probe.places import NOWHERE
from rlcourse.doctor.probe.rules.rule import Rule

KIND = "replay-unwritten"
ENOUGH = 100  # rows


class UnwrittenRows(Rule):
    KINDS: ClassVar = {KIND: "too few rows of its batches could be matched to env steps"}
    NEEDS = ("weights", "tape", "rows")

    def start(self) -> None:
        self._rows = self._known = self._blank = self._batches = self._single = 0
        self._place = NOWHERE
        self._actions: set[bytes] = set()  # that came with blank rows

    def loss(self, loss: Loss) -> None:
        # Not the targets' side: many scripts store zeros for the state after the last.
        targets = {regression.target for regression in loss.regressions}
        own = graph.walk(
            [loss.root], lambda n: n.grad and n not in targets and not graph.is_layer(n)
        )
        end = next((node for node in own if node.grad and graph.is_layer(node)), None)
        rows = loss.rows(end, known=False) if end else None
        # With more rows than outputs they are the frames of a history, which may begin with zeros.
        if not (end and rows) or len(rows.keys) > end.value.numel() // graph.width(end):
            return
        if len(rows.keys) == 1:
            self._single += bool(rows.visits[0])
            return
        blank = _blank(rows) & np.array([visit is None for visit in rows.visits])
        if blank.any() and _masks_rows(end, blank.mean(), loss):
            blank[:] = False  # padding
        self._rows, self._known = self._rows + len(blank), self._known + sum(map(bool, rows.visits))
        if blank.any():
            self._blank, self._batches = self._blank + int(blank.sum()), self._batches + 1
            self._place = loss.origin(rows)
            for pick in picks.taken(loss):
                if len(pick.actions) == len(blank) and not pick.greedy:
                    self._actions |= {action.tobytes() for action in pick.actions[blank][:64]}

    def conclude(self, finished: bool) -> None:
        # A normaliser turns its very first observation into zeros.
        least = 4 if self.network_inputs.raw else 0.2 * self._rows
        if self._batches >= 2 and self._blank >= least:
            words = (
                f"Of {self._rows:,} rows in the batches that were seen, {self._blank:,} match no "
                "env step and are all zeros or garbage. They count in the loss."
            )
            if len(self._actions) == 1 or (not self._actions and self._no_cast()):
                self.say.bug(KIND, self._place, words)
            elif self._known and len(self._actions) > 1:
                # The rest of such a row was written, or else is garbage too.
                self.say.note(KIND, self._place, f"{words} Their actions differ.")
            else:
                what = "batches hold rows of zeros"
                self.say.symptom(KIND, self._place, what, words, ["obs-destroyed"])
        elif self._blank:
            self.say.unseen(KIND, "a few rows were all zeros, but too few to be sure")
        elif self._rows >= ENOUGH and self._known >= 0.9 * self._rows:
            self.say.fine(KIND)
        elif self._single >= 2 and not self._rows:
            self.say.cannot_apply(KIND, "it learns from single steps, and draws no batches")

    def _no_cast(self) -> bool:
        """Whether a buffer of integers is ruled out, which turns small numbers into zeros too."""
        samples = self.ledger.main.samples if self.ledger.main else []
        small = np.mean([np.abs(obs).max() < 1 for obs in samples]) if samples else 1
        return self._known > 0 or (
            self.network_inputs.raw and self._blank / self._rows > small + 0.3
        )


def _blank(rows: Rows) -> np.ndarray:
    """[B]: zeros, or what an empty array holds."""
    sizes = np.abs(graph.values(rows.node).reshape(len(rows.keys), -1))
    return (sizes < 1e-30).all(axis=1) | ~(sizes < 1e15).all(axis=1)


def _masks_rows(end: Node, share: float, loss: Loss) -> bool:
    """Whether this share of the rows has no gradient. Their order may have changed on the way."""
    slope = graph.slopes(loss.nodes, loss.root, [end])[0].reshape(-1, graph.width(end))
    return bool((slope == 0).all(axis=1).mean() >= 0.7 * share)
