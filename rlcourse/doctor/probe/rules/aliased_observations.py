"""obs-aliased: a batch's rows are all alike, or are observations that nobody acted on."""

from __future__ import annotations

from collections import Counter
from typing import ClassVar

from rlcourse.doctor.probe.observers import graph
from rlcourse.doctor.probe.observers.loss import Loss, Rows
from rlcourse.doctor.probe.places import Place
from rlcourse.doctor.probe.rules import early_observations
from rlcourse.doctor.probe.rules.rule import Rule

KIND = "obs-aliased"
ENOUGH = 10  # distinct rows, for a verdict of fine
REPEATS = {"repeat", "repeat_interleave", "tile", "expand"}


class AliasedObservations(Rule):
    KINDS: ClassVar = {KIND: "no batch could be matched to distinct observations of the env"}
    NEEDS = ("weights", "tape", "rows")

    def start(self) -> None:
        self._batches = Counter[bool]()
        self._evidence: tuple[Place, str] | None = None
        self._same_inputs: Counter[bool] = Counter()
        self._target_place: Place | None = None
        self._sound: set[bytes] = set()  # the rows of batches with nothing odd

    def loss(self, loss: Loss) -> None:
        ledger = self.ledger
        if not ledger.distinct:
            return
        rescaled = not self.network_inputs.raw and self.network_inputs.transforms.followed
        sides = [loss.rows(end, known=not rescaled) for end in loss.ends[:2]]
        for _, prediction, target, reward in loss.regressions[-4:]:
            now, later = loss.rows(prediction), loss.rows(target) if reward else None
            if reward and target.data:
                # A target made of other networks' values of the same state is no next state.
                copied = any(w.optimizer is None for w in target.data - prediction.data)
                # Some targets, such as Munchausen's, look at both observations.
                same = now and later and all(now.keys == r.keys for r in loss.all_rows(target))
                # More rows than values: a tensor that both were cut from, and not the batch.
                whole = now and len(now.keys) > prediction.value.numel()
                self._same_inputs[bool(copied and same and not whole)] += 1
                self._target_place = reward.place
                sides += [later] * copied
        batches = [rows for rows in sides if rows and 4 <= len(rows.keys) <= ledger.steps]
        if batches:
            oddities = [words for rows in batches if (words := self._oddity(rows))]
            self._batches[bool(oddities)] += 1
            if oddities:
                self._evidence = loss.place, oddities[0]
            elif len(self._sound) < ENOUGH:
                self._sound.update(*(rows.keys for rows in batches))
        else:  # single steps, each of which was acted on
            for rows in filter(None, map(loss.rows, loss.ends[:ENOUGH])):
                if len(self._sound) < ENOUGH and all(
                    v and v.action is not None for v in rows.visits
                ):
                    self._sound.update(rows.keys)

    def conclude(self, finished: bool) -> None:
        overwritten = self.ledger.overwritten
        changed = " An array that this call returned was overwritten later." if overwritten else ""
        if self._evidence and self._batches[True] >= max(2, self._batches[False]):
            place, words = self._evidence
            sites = self.network_inputs.sites.values()
            acts_freshly = (
                sum(sum(site.fresh.values()) - sum(site.alone.values()) for site in sites) > 0
            )
            if overwritten or acts_freshly or not self.network_inputs.raw:
                self.say.bug(KIND, overwritten or place, words + changed)
            else:  # an observation that is never replaced fills a batch in the same way
                self.say.symptom(
                    KIND, place, "a batch's observations are alike", words, ["obs-stale"]
                )
        elif self._target_place and self._same_inputs[True] > 2 and not self._same_inputs[False]:
            early_observations.accuse(
                self,
                self._target_place,
                "the next observation is the same as the observation",
                "In every row of the batch, this target and its prediction have the same input.",
                "the observation is passed where the next one belongs",
            )
        elif self._evidence and self._batches[True] > 0.2 * self._batches[False]:
            self.say.unseen(KIND, "some batches had rows alike, but too few to be sure")
        elif len(self._sound) >= ENOUGH:
            self.say.fine(KIND)
        elif not self.ledger.distinct:
            self.say.unseen(KIND, "the env's own observations often repeat")

    def _oddity(self, rows: Rows) -> str:
        if any(node.op in REPEATS for node in graph.walk([rows.node])):
            return ""
        # Rows that were never written are alike too. Windows [B, T, D] overlap one another.
        blank = not graph.values(rows.node).reshape(len(rows.keys), -1).any(axis=1).all()
        windows = rows.node.value.dim() == 3 and len(rows.keys) > len(rows.node.value)
        size = max(graph.shape(rows.node)[:2]) if windows else len(rows.keys)
        distinct = len(set(rows.keys))
        endings = self.ledger.events["terminated"] + self.ledger.events["truncated"]
        known = [visit for visit in rows.visits if visit and visit.lane.followed]
        unused = sum(visit.final or visit.action is None for visit in known)
        if unused > max(3, 0.7 * len(known)) and self.ledger.steps > 5 * endings:
            last = "the last observation of an episode, or the newest"
            return f"{unused} of a batch's {len(rows.keys)} observations are {last}."
        if distinct <= size / 4 and size >= 8 and not blank:
            return (
                f"A batch's {size} observations take only {distinct} values. The env's all differ."
            )
        return ""
