"""sample-mismatch and max-for-taken-action: the loss is about the action that the env was given."""

import itertools
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from rlcourse.doctor.probe.observers import graph
from rlcourse.doctor.probe.observers.loss import DISTANCES, Loss
from rlcourse.doctor.probe.observers.tape import DRAWS, Node
from rlcourse.doctor.probe.places import Place
from rlcourse.doctor.probe.rules.rule import Rule

MISMATCH, MAX = "sample-mismatch", "max-for-taken-action"
PICKS = {"gather", "getitem", "cross_entropy", "nll_loss", "mul", "max", "amax", "masked_select"}
MAX_NODES = 100  # a loss made of single steps has a node for each
# How much disagreement proves another action. A residual controller adds a little to a Gaussian's.
LIMITS = {"discrete": 0.1, "gaussian": 0.25, "critic": 0.02}


class TakenActions(Rule):
    KINDS: ClassVar = {
        MISMATCH: "no action in a loss could be matched to an env step",
        MAX: "no regression of the values of discrete actions was seen",
    }

    def start(self) -> None:
        # (the loss's action, the env's, the one before the env's)
        self._pairs: dict[tuple[str, Place], deque[tuple[Any, Any, Any]]] = defaultdict(
            lambda: deque(maxlen=1000)
        )
        self._has_critic = False
        self._imitating: set[Place] = set()  # where nothing weighs the actions in the loss

    def loss(self, loss: Loss) -> None:
        self._has_critic = self._has_critic or bool(loss.proposals)
        found = self._discrete(loss) if loss.choices else self._continuous(loss)
        for number, (role, node, place, actions) in enumerate(found):
            rows = loss.rows(node) if number < MAX_NODES else None
            if rows and len(rows.visits) == len(actions):
                for visit, action in zip(rows.visits[:256], actions.tolist(), strict=False):
                    if visit and not (visit.repeated or visit.final) and visit.action is not None:
                        self._pairs[role, place].append((action, visit.action, visit.arrived_by))
        for role, limit in LIMITS.items():
            self._judge(role, limit)
        if not loss.proposals and (draw := _unplayed_draw(loss)):
            words = "The loss weighs the log-probability of an action that is drawn here, after the"
            self.say.bug(
                MISMATCH, draw.place, f"{words} last env step, by what another one earned."
            )

    def _judge(self, role: str, limit: float) -> None:
        sites = {at: p for (r, at), p in self._pairs.items() if r == role and len(p) >= 20}
        if not sites or self.say.proven(MISMATCH):
            return
        measure = _off_the_map if role == "discrete" else _out_of_order
        off = {at: measure([(own, taken) for own, taken, _ in p]) for at, p in sites.items()}
        place = min(off, key=off.__getitem__)  # other places may compare with something else
        if off[place] <= limit:
            self.say.fine(MISMATCH)
        if off[place] <= max(limit, 4 / len(sites[place])):
            return
        earlier = [(own, before) for own, _, before in sites[place] if before is not None]
        if len(earlier) > 15 and measure(earlier) < off[place] / 5:
            overwritten = self.ledger.overwritten
            self.say.bug(
                "obs-aliased" if overwritten else "obs-stale",
                overwritten or place,
                "Each action is learned together with the observation that followed it, and not "
                "with the one that it was chosen for.",
            )
            return
        how = "the two differ in" if role == "discrete" else "the two rank rows differently in"
        env_line = self.ledger.main.step_place[1] if self.ledger.main else 0
        words = f"The action in the loss is not the one that the env got at line {env_line} for the"
        words += f" same observation: {how} {off[place]:.0%} of {len(sites[place])} cases."
        if place in self._imitating:
            self.say.note(MISMATCH, place, f"{words} That is right if it is an expert's label.")
        else:
            self.say.bug(MISMATCH, place, words)

    def _discrete(self, loss: Loss) -> Iterator[tuple[str, Node, Place, np.ndarray]]:
        targets = {regression.target for regression in loss.regressions}
        live = graph.walk([loss.root], lambda n: n.grad and n not in targets)
        picks = {n: pick for n in live if n.grad and (pick := _pick(n, loss))}
        for node, prediction, target, _ in loss.regressions[-4:]:
            own = [(*picks[n], n) for n in graph.after_networks(prediction) if n in picks]
            if not own and (pick := _overwritten_column(prediction, target, loss)):
                picks[node], own = pick, [(*pick, node)]
            if own and all(greedy for _, greedy, _ in own):
                self._greedy(loss, own[0][2], own[0][0])
            elif own or (graph.width(prediction) == loss.choices and picks):
                self.say.fine(MAX)
        for node, (actions, greedy) in picks.items():
            if not greedy:
                if len(actions) > 1 and node.place not in self._imitating and _bare(node, loss):
                    self._imitating.add(node.place)
                yield "discrete", node, node.place, actions

    def _greedy(self, loss: Loss, node: Node, best: np.ndarray) -> None:
        words = "The value that is fitted is the largest in its row, whichever action was taken."
        rows = loss.rows(node)
        if rows and len(rows.visits) == len(best):
            taken = [(v.action, b) for v, b in zip(rows.visits, best, strict=True) if v]
            if not (other := sum(action != b for action, b in taken)):
                return
            words += f" In {other} of this batch's {len(taken)} steps the env got another action."
        elif node.op in DISTANCES or node.op == "sub":
            return  # the agent may really have been greedy in all these rows
        self.say.bug(MAX, node.place, words)

    def _continuous(self, loss: Loss) -> Iterator[tuple[str, Node, Place, np.ndarray]]:
        size = loss.action_width
        fitted = {regression.node for regression in loss.regressions}
        for node in loss.live if size else []:
            if node.op == "sub" and node not in fitted and _in_gaussian(node, loss):
                for given in node.parents:
                    stored = not given.grad and (not given.data or given.clock < loss.clock)
                    if (
                        stored
                        and given.value.numel() == node.value.numel()
                        and graph.width(node) == size
                    ):
                        yield "gaussian", node, node.place, graph.values(given).reshape(-1, size)
        for _, prediction, _, _ in loss.regressions[-4:] if self._has_critic else []:
            if stored_action := loss.stored_action(prediction):
                yield "critic", prediction, prediction.place, graph.values(stored_action)


def _bare(pick: Node, loss: Loss) -> bool:
    """Whether `pick` reaches the loss with no advantage to weigh it and no target to meet."""
    after = loss.downstream(pick)
    fitted = any(node.op in DISTANCES for node in (pick, *after))
    return not fitted and all(parent.grad for node in after for parent in node.parents)


def _pick(node: Node, loss: Loss) -> tuple[np.ndarray, bool] | None:
    """If `node` takes one column from each row: the columns [B], and whether they are greedy."""
    if pick := _pick_distribution(node, loss):
        return pick
    tables = [p for p in node.parents if p.grad and graph.width(p) == loss.choices]
    if node.op not in PICKS or len(tables) != 1:
        return None
    table = tables[0]
    rows = table.value.numel() // loss.choices
    if node.op in ("max", "amax") and len(node.parents) == 1:
        best = graph.values(table).reshape(rows, -1).argmax(axis=1)
        return (best, True) if node.value.numel() == rows else None
    if len(node.parents) == 1:  # a single row, indexed by a Python number
        index = node.args[1] if node.op == "getitem" else None
        index = index[-1] if isinstance(index, tuple) else index
        single = rows == node.value.numel() == 1 and isinstance(index, int | np.integer)
        return (np.array([index]), False) if single else None
    index = [p for p in node.parents if p is not table][-1]
    columns = graph.values(index).ravel()
    if node.op in ("mul", "masked_select"):
        if len(columns) != rows * loss.choices or not np.isin(columns, (0, 1)).all():
            return None
        if (columns.reshape(rows, -1).sum(axis=1) != 1).any():
            return None
        columns = columns.reshape(rows, -1).argmax(axis=1)
    elif len(columns) != rows or (node.op == "getitem" and node.value.numel() != rows):
        return None
    if index.data and index.clock == loss.clock:  # just chosen by a network, and never played
        best = graph.values(table).reshape(rows, -1).argmax(axis=1)
        return (best, True) if np.array_equal(best, columns) else None
    return columns, False


def _pick_distribution(node: Node, loss: Loss) -> tuple[np.ndarray, bool] | None:
    """The same for [B, A, atoms]."""
    if node.op not in ("getitem", "gather") or len(node.parents) < 2:
        return None
    shape, index = graph.shape(node.parents[0]), node.parents[-1]
    if len(shape) != 3 or shape[1] != loss.choices or node.value.numel() != shape[0] * shape[2]:
        return None
    if index.value.numel() % shape[0] or shape[2] == loss.choices:
        return None
    return graph.values(index).reshape(shape[0], -1)[:, 0], bool(index.data & node.parents[0].data)


def _overwritten_column(
    prediction: Node, target: Node, loss: Loss
) -> tuple[np.ndarray, bool] | None:
    """The same, where the target is a copy of all the values with one column replaced."""
    if graph.width(prediction) != loss.choices or prediction.value.shape != target.value.shape:
        return None
    q = graph.values(prediction).reshape(-1, loss.choices)
    gap = np.abs(q - graph.values(target).reshape(q.shape))
    if ((gap > 1e-5 * (1 + np.abs(q))).sum(axis=1) != 1).mean() > 0.1:
        return None
    return gap.argmax(axis=1), bool((gap.argmax(axis=1) == q.argmax(axis=1)).all())


def _unplayed_draw(loss: Loss) -> Node | None:
    """A fresh draw from the policy, in a product with an advantage that does not depend on it."""
    fresh = (n for n in loss.outer if n.op in DRAWS and n.data and n.clock == loss.clock)
    for draw in itertools.islice(fresh, 4):
        after = set(loss.downstream(draw))
        for node in (node for node in after if node.op == "mul" and node.grad and not node.density):
            for other in (p for p in node.parents if p not in after and not p.grad):
                if len(np.unique(graph.values(other))) > 2 and other.value.numel() > max(
                    3, loss.action_width
                ):
                    return draw
    return None


def _in_gaussian(difference: Node, loss: Loss) -> bool:
    """Whether it is the x - mean of a Gaussian's density."""
    if difference.density:
        return difference.density == "log_prob"
    after = loss.downstream(difference, lambda n: n.op == "div" or graph.is_square(n))
    return any(map(graph.is_square, after)) and any(
        n.op == "div" and len(n.parents) == 2 for n in after
    )


def _off_the_map(pairs: list[tuple[Any, Any]]) -> float:
    """The share of pairs that break the best map from the env's action to the loss's."""
    most: dict[Any, int] = {}
    for (_, taken), count in Counter(pairs).items():
        most[taken] = max(count, most.get(taken, 0))
    return 1 - sum(most.values()) / len(pairs)


def _out_of_order(pairs: list[tuple[Any, Any]]) -> float:
    """How often two actions are in one order in the loss and in the other in the env.

    Clipping, squashing and stretching all keep the order.
    """
    own, taken = (np.diff(np.array(column), axis=0) for column in zip(*pairs, strict=True))
    clear = (np.abs(own) > 1e-4) & (np.abs(taken) > 1e-4)
    share = float(((own * taken < 0) & clear).sum() / max(clear.sum(), 30))
    return min(share, 1 - share)
