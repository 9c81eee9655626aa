"""sample-mismatch and max-for-taken-action: the loss is about the action that the env was given."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from typing import Any, ClassVar, NamedTuple

import numpy as np

from rlcourse.doctor.probe.observers import graph, picks
from rlcourse.doctor.probe.observers.ledger import Visit
from rlcourse.doctor.probe.observers.loss import DISTANCES, Loss
from rlcourse.doctor.probe.observers.picks import Taken
from rlcourse.doctor.probe.observers.tape import DRAWS, Node
from rlcourse.doctor.probe.places import Place
from rlcourse.doctor.probe.rules import early_observations
from rlcourse.doctor.probe.rules.coverage import settle
from rlcourse.doctor.probe.rules.rule import Rule

MISMATCH, MAX = "sample-mismatch", "max-for-taken-action"
MAX_NODES = 100  # a loss made of single steps has a node for each
ENOUGH, KEPT = 20, 1000  # steps
# How much disagreement proves another action. A residual controller adds a little to a Gaussian's.
LIMITS = {"discrete": 0.1, "density": 0.25, "critic": 0.02}


class Pair(NamedTuple):
    """A step, and the action that a loss had for it."""

    visit: Visit
    own: Any


class TakenActions(Rule):
    KINDS: ClassVar = {
        MISMATCH: "too few actions in a loss could be matched to env steps",
        MAX: "no regression of the value of a discrete action could be followed",
    }
    NEEDS = ("weights", "tape", "rows")

    def start(self) -> None:
        self._pairs: dict[tuple[str, Place], dict[Visit, Any]] = defaultdict(dict)
        self._has_critic = self._warms_up = self._fits_taken = self._fits_tables = False
        self._imitating: set[Place] = set()  # where nothing weighs the actions in the loss

    def loss(self, loss: Loss) -> None:
        self._has_critic = self._has_critic or bool(loss.proposals)
        found = picks.taken(loss)
        if loss.choices:
            self._fitted_values(loss, {taken.node: taken for taken in found})
        for pick in [taken for taken in found if not taken.greedy][:MAX_NODES]:
            if pick.role == "discrete" and len(pick.actions) > 1 and picks.is_bare(pick.node, loss):
                self._imitating.add(pick.node.place)
            if pick.node.live:  # or else it was made before the tape began
                self._warms_up |= not picks.is_log_probability(pick, loss)
            for visit, action in zip(picks.steps(pick, loss), pick.actions.tolist()):
                if visit and visit.action is not None and not (visit.repeated or visit.final):
                    pairs = self._pairs[pick.role, pick.node.place]
                    if len(pairs) < KEPT * (1 + visit.chosen):
                        pairs[visit] = action
        if not loss.proposals and (draw := _unplayed_draw(loss)):
            words = "The loss weighs the log-probability of an action that is drawn here, after the"
            self.say.bug(
                MISMATCH, draw.place, f"{words} last env step, by what another one earned."
            )

    def conclude(self, finished: bool) -> None:
        env = self.ledger.main
        if env and env.action_width:
            self.say.cannot_apply(MAX, "the actions are continuous")
        elif env and env.choices:
            tables = self._fits_tables or self._warms_up or not self._pairs
            settle(
                self, MAX, self._fits_taken, "" if tables else "no value is fitted for each action"
            )
        if not self.ledger.distinct:
            self.say.unseen(MISMATCH, "observations often repeat, so a row does not tell its step")
        for role in LIMITS:
            if role == "critic" and not self._has_critic:
                continue
            sites = {
                place: [Pair(*pair) for pair in pairs.items()]
                for (own_role, place), pairs in self._pairs.items()
                if own_role == role
            }
            # Random actions of a warm-up may well be stored rightly, and the network's not.
            chosen = {at: [p for p in pairs if p.visit.chosen] for at, pairs in sites.items()}
            agree = self._agree(role, sites), self._agree(role, chosen)
            played = {str(pair.visit.action) for pairs in sites.values() for pair in pairs}
            if agree[0] and len(played) == 1:
                self.say.unseen(MISMATCH, "all the steps in its batches had the same action")
            elif agree[self._warms_up] and False not in agree:
                self.say.fine(MISMATCH)
            elif agree == (True, None):
                why = "too few of the actions in its batches were chosen after the warm-up"
                self.say.unseen(MISMATCH, why)

    def _agree(self, role: str, sites: dict[Place, list[Pair]]) -> bool | None:
        """Whether the loss has the actions that the env got. It says so if not."""
        sites = {place: pairs for place, pairs in sites.items() if len(pairs) >= ENOUGH}
        if not sites:
            return None
        measure = _off_the_map if role == "discrete" else _out_of_order
        off = {at: measure([(p.own, p.visit.action) for p in pairs]) for at, pairs in sites.items()}
        place = min(off, key=off.__getitem__)  # other places may compare with something else
        pairs = sites[place]
        if off[place] <= max(LIMITS[role], 4 / len(pairs)):
            return True if off[place] <= LIMITS[role] / 2 else None
        earlier = [(p.own, p.visit.arrived_by) for p in pairs if p.visit.arrived_by is not None]
        if len(earlier) > 15 and measure(earlier) < off[place] / 5:
            if place in self._imitating:  # an inverse model, as for curiosity
                return None
            early_observations.accuse(
                self,
                place,
                "each step holds the observation that came after it",
                "Each action is learned together with the observation that followed it, and not "
                "with the one that it was chosen for.",
            )
            return False
        how = "the two differ in" if role == "discrete" else "the two rank rows differently in"
        env_line = self.ledger.main.step_place[1] if self.ledger.main else 0
        words = f"The action in the loss is not the one that the env got at line {env_line} for the"
        words += f" same observation: {how} {off[place]:.0%} of {len(pairs)} cases."
        if place in self._imitating:
            self.say.note(MISMATCH, place, f"{words} That is right if it is an expert's label.")
        else:
            self.say.bug(MISMATCH, place, words)
        return False

    def _fitted_values(self, loss: Loss, found: dict[Node, Taken]) -> None:
        for node, prediction, _, _ in loss.regressions[-4:]:
            own = [found[n] for n in (*graph.after_networks(prediction), node) if n in found]
            self._fits_tables |= any(graph.width(head) > 1 for head in graph.heads(prediction))
            if own and all(taken.greedy for taken in own):
                self._greedy(loss, own[0].node, own[0].actions)
            elif own or (graph.width(prediction) == loss.choices and found):
                self._fits_taken = True

    def _greedy(self, loss: Loss, node: Node, best: np.ndarray) -> None:
        words = "The value that is fitted is the largest in its row, whichever action was taken."
        rows = loss.rows(node)
        if rows and len(rows.visits) == len(best):
            taken = [(v.action, b) for v, b in zip(rows.visits, best) if v]
            if not (other := sum(action != b for action, b in taken)):
                return
            words += f" In {other} of this batch's {len(taken)} steps the env got another action."
        elif node.op in DISTANCES or node.op == "sub":
            return  # the agent may really have been greedy in all these rows
        self.say.bug(MAX, node.place, words)


def _unplayed_draw(loss: Loss) -> Node | None:
    """A fresh draw from the policy, in a product with an advantage that does not depend on it."""
    fresh = (n for n in loss.outer if n.op in DRAWS and n.data and n.clock == loss.clock)
    for draw in itertools.islice(fresh, 4):
        if not loss.rows(draw):  # it may have been played in an env that is not seen
            continue
        after = set(loss.downstream(draw))
        for node in (node for node in after if node.op == "mul" and node.grad and not node.density):
            for other in (p for p in node.parents if p not in after and not p.grad):
                if len(np.unique(graph.values(other))) > 2 and other.value.numel() > max(
                    3, loss.action_width
                ):
                    return draw
    return None


def _off_the_map(pairs: list[tuple[Any, Any]]) -> float:
    """The share of pairs that break the best map between the actions, in its worse direction."""
    kept = []
    for side in (0, 1):
        most: dict[Any, int] = {}
        for pair, count in Counter(pairs).items():
            most[pair[side]] = max(count, most.get(pair[side], 0))
        kept.append(sum(most.values()))
    return 1 - min(kept) / len(pairs)


def _out_of_order(pairs: list[tuple[Any, Any]]) -> float:
    """How often two actions are in one order in the loss and in the other in the env.

    Clipping, squashing and stretching all keep the order.
    """
    own, taken = (np.diff(np.array(column), axis=0) for column in zip(*pairs))
    clear = (np.abs(own) > 1e-4) & (np.abs(taken) > 1e-4)
    share = float(((own * taken < 0) & clear).sum() / max(clear.sum(), 30))
    return min(share, 1 - share)
