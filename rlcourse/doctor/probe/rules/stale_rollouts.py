"""stale-rollout: a policy gradient is taken of steps that an older policy played.

Methods that replay on purpose draw small batches from all that they keep, the newest included.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from numbers import Real
from typing import ClassVar

from rlcourse.doctor.probe.observers import graph, picks
from rlcourse.doctor.probe.observers.ledger import Visit
from rlcourse.doctor.probe.observers.loss import Loss
from rlcourse.doctor.probe.observers.ratios import ratios
from rlcourse.doctor.probe.observers.tape import Node
from rlcourse.doctor.probe.places import Place
from rlcourse.doctor.probe.rules.coverage import settle
from rlcourse.doctor.probe.rules.rule import Rule

KIND = "stale-rollout"
MAX_PICKS, MAX_UPDATES = 100, 200
FACTORS = 4  # so many different numbers are returns, and no coefficients


@dataclass
class Update:
    """The policy's losses between two env steps.

    Attributes:
        begun: The env call after which the policy had last moved.
        earlier: How many updates it has had, up to 16.
        steps: The env steps so far.
        visits: The steps in the losses.
        largest: The most rows of one loss.
        clipped: A loss has PPO's clipped ratio.
        signed: Some rows are weighed up and some down. Offline methods weigh none down.
    """

    place: Place
    clock: int
    begun: int
    earlier: int
    steps: int
    visits: set[Visit] = field(default_factory=set)
    largest: int = 0
    clipped: bool = False
    signed: bool = False

    @property
    def old(self) -> int:
        return sum(visit.call <= self.begun for visit in self.visits)

    @property
    def expected(self) -> float:
        """How many new steps a draw from all steps so far would hold."""
        return len(self.visits) * (1 - self.begun / self.clock)

    @property
    def oldest(self) -> int:
        return min(visit.call for visit in self.visits)


class StaleRollouts(Rule):
    KINDS: ClassVar = {KIND: "no policy gradient could be matched to env steps in a second update"}
    NEEDS = ("weights", "tape", "rows")

    def start(self) -> None:
        self._updates: dict[int, Update] = {}
        self._has_gradient = False
        self._factors: set[float] = set()

    def loss(self, loss: Loss) -> None:
        found = [pick for pick in picks.taken(loss) if not pick.greedy]
        found = found[:: len(found) // MAX_PICKS + 1]
        found = [pick for pick in found if picks.is_log_probability(pick, loss)]
        if not (found or loss.proposals):  # a distribution whose actions cannot be read
            self._has_gradient |= any(node.density == "log_prob" for node in loss.live)
        # With nothing to weigh its actions, it imitates.
        if not found or (picks.is_bare(found[0].node, loss) and not self._numbered(found, loss)):
            return
        self._has_gradient = True
        # A trunk may be moved by a critic's loss as well, so take what has stood still longest.
        bursts = ([c for c in w.bursts if c < loss.clock] for w in found[0].node.live if w.bursts)
        moves = min(bursts, key=lambda clocks: clocks[-1:], default=[])
        if not moves or len(self._updates) > MAX_UPDATES:
            return
        known = [rows for pick in found if (rows := loss.rows(pick.node))]
        visits = {v for rows in known for v in rows.visits if v and v.call and not v.repeated}
        if not visits or not self.ledger.distinct:
            return
        new = Update(loss.place, loss.clock, moves[-1], len(moves), self.ledger.steps)
        update = self._updates.setdefault(loss.clock, new)
        update.visits |= visits
        update.largest = max(update.largest, *(len(rows.keys) for rows in known))
        update.signed |= _is_signed(found[0].node, loss)
        update.clipped |= any(_is_clipped(ratio.node, loss) for ratio in ratios(loss))

    def _numbered(self, found: list[picks.Taken], loss: Loss) -> bool:
        """Whether single steps are each weighed by a Python number, as in -log_prob * R."""
        singles = [pick for pick in found[:8] if len(pick.actions) == 1]
        for pick in singles if len(self._factors) < FACTORS else []:
            near = loss.downstream(pick.node, lambda n: len(n.parents) == 1)
            products = (node for node in near if node.op == "mul")
            self._factors |= {float(x) for n in products for x in n.args if isinstance(x, Real)}
        return bool(singles) and len(self._factors) >= FACTORS

    def conclude(self, finished: bool) -> None:
        updates = [update for update in self._updates.values() if len(update.visits) >= 4]
        stale = [update for update in updates if update.old > 0.2 * len(update.visits)]
        if not self._has_gradient:
            settle(self, KIND, False, "no loss weighs the log-probability of a stored action")
        elif not self.ledger.distinct:
            self.say.unseen(KIND, "observations often repeat, so a row does not tell its step")
        elif stale and len(stale) > 0.7 * len(updates):
            self._judge(stale)
        elif stale:
            self.say.unseen(KIND, "some updates of the policy held old steps, and some did not")
        elif sum(len(update.visits) for update in self._updates.values()) >= 20:
            self.say.fine(KIND)

    def _judge(self, updates: list[Update]) -> None:
        last = updates[-1]
        words = (
            f"In the update after {last.steps:,} env steps, {last.old:,} of the "
            f"{len(last.visits):,} steps in the policy's loss were played before it last moved."
        )
        start = self.ledger.main.first_call if self.ledger.main else 0
        # They reach back to the very first steps, which no window of recent rollouts would.
        endless = last.earlier >= 2 and last.oldest - start < 0.1 * last.clock
        never_new = all(u.old == len(u.visits) for u in updates)
        never_new = never_new and sum(update.expected for update in updates) >= 12
        grows = last.largest > updates[0].largest and len(last.visits) >= 0.8 * last.steps
        if endless and never_new and (last.clipped or last.signed):
            self.say.bug(KIND, last.place, f"{words} No update held any of the new steps.")
        elif endless and (last.clipped or (grows and last.largest >= 0.9 * last.steps)):
            self.say.bug(KIND, last.place, f"{words} They go back to the first rollout.")
        else:
            meant = "That is right only in a method that replays on purpose, such as ACER or IQL."
            self.say.note(KIND, last.place, f"{words} {meant}")


def _is_signed(pick: Node, loss: Loss) -> bool:
    products = (node for node in loss.downstream(pick) if node.op == "mul" and not node.density)
    factors = (graph.values(p) for node in products for p in node.parents if not p.grad)
    return any(factor.min() < 0 < factor.max() for factor in factors)


def _is_clipped(ratio: Node, loss: Loss) -> bool:
    """From both sides, near 1. ACER and V-trace cut it off only above."""
    limits = (
        n for n in loss.downstream(ratio, lambda n: n.op in graph.RESHAPES) if n.op == "clamp"
    )
    return any(isinstance(low := n.argument(1, "min"), float) and low > 0.3 for n in limits)
