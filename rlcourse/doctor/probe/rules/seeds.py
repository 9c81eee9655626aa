"""identical-seeds: one seed makes parallel envs, or all episodes, start alike."""

import itertools
from collections import Counter
from typing import ClassVar

from gymnasium.spaces import Box

from rlcourse.doctor.probe.observers.ledger import Env, Lane
from rlcourse.doctor.probe.observers.loss import Loss
from rlcourse.doctor.probe.rules.rule import Rule

KIND = "identical-seeds"


class Seeds(Rule):
    KINDS: ClassVar = {
        KIND: "fewer than four episodes were seen to start in an env that is trained on"
    }

    def loss(self, loss: Loss) -> None:
        """Tell training envs from those for evaluation, whose seeds may well be fixed."""
        for end in loss.ends[:: len(loss.ends) // 8 + 1]:
            rows = loss.rows(end)
            for visit in rows.visits if rows else []:
                if visit and not visit.repeated:
                    visit.lane.trained = True

    def conclude(self, finished: bool) -> None:
        stepped = [env for env in self.ledger.envs.values() if env.last_call]
        alone = len(stepped) == 1
        envs = [e for e in stepped if alone or any(lane.trained for lane in e.lanes)]
        lanes = [(env, lane) for env in envs for lane in env.lanes if lane.starts]
        starts = [start for _, lane in lanes for start in lane.starts]
        # An env with Discrete observations may draw its start from a single state.
        drawn = any(env.random_start and isinstance(env.observations, Box) for env in envs)
        varies = drawn or len({obs for obs, _ in starts}) > 1
        if not varies:
            if len(starts) >= 4:
                self.say.unseen(KIND, "all episodes start alike, but this env may have one start")
            return
        if len(starts) >= 4:
            self.say.fine(KIND)
        for env, lane in lanes:
            (start, count), *_ = Counter(lane.starts).most_common()
            if start[1] is not None and count >= max(4, 0.9 * len(lane.starts)):
                words = f"{count} of the first {len(lane.starts)} episodes were reset with the seed"
                self.say.bug(KIND, env.seed_place, f"{words} {start[1]}, and started alike.")
        for (env, lane), (other, twin) in itertools.combinations(lanes[:64], 2):
            if _same_seeds(lane, twin) and _overlap(env, other):
                self.say.bug(
                    KIND,
                    env.seed_place,
                    f"{sum(_same_seeds(lane, each) for _, each in lanes)} envs that run side by "
                    f"side were given the seed {lane.starts[0][1]}, and started alike.",
                )


def _same_seeds(a: Lane, b: Lane) -> bool:
    return a.starts[0][1] is not None and a.starts[0] == b.starts[0]


def _overlap(a: Env, b: Env) -> bool:
    """Two runs, one after the other, may share a seed."""
    return a.first_call <= b.last_call and b.first_call <= a.last_call
