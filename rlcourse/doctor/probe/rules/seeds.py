"""identical-seeds: one seed makes parallel envs, or all episodes, start alike."""

from __future__ import annotations

import itertools
from collections import Counter
from typing import ClassVar

from rlcourse.doctor.probe.adapters.spaces import box_width
from rlcourse.doctor.probe.observers.ledger import Env, Lane
from rlcourse.doctor.probe.places import NOWHERE
from rlcourse.doctor.probe.rules.rule import Rule

KIND = "identical-seeds"


class Seeds(Rule):
    KINDS: ClassVar = {
        KIND: "fewer than four episodes were seen to start in an env that is trained on"
    }
    NEEDS = ("rows",)

    def conclude(self, finished: bool) -> None:
        stepped = [env for env in self.ledger.envs.values() if env.last_call]
        alone = len(stepped) == 1 and not self.ledger.trains_elsewhere
        envs = [e for e in stepped if alone or any(lane.trained for lane in e.lanes)]
        if stepped and not any(env.form for env in stepped):
            self.say.unseen(KIND, "the observations are not arrays of numbers")
        elif stepped and not envs:
            self.say.unseen(KIND, "it could not be told which of the envs are trained on")
        lanes = [(env, lane) for env in envs for lane in env.lanes if lane.starts]
        starts = [start for _, lane in lanes for start in lane.starts]
        # An env with Discrete observations may draw its start from a single state.
        drawn = any(env.random_start and box_width(env.observations) for env in envs)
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
            elif self.ledger.distinct and _same_starts(lane, twin) and _overlap(env, other):
                place = env.reset_place if env.seed_place is NOWHERE else env.seed_place
                words = (
                    "Two envs that run side by side began their first episodes alike, one for one"
                )
                self.say.bug(KIND, place, f"{words}, though each episode began otherwise.")


def _same_seeds(a: Lane, b: Lane) -> bool:
    return a.starts[0][1] is not None and a.starts[0] == b.starts[0]


def _same_starts(a: Lane, b: Lane) -> bool:
    """Seeds that are given inside a vector env's workers are not seen, but their effect is."""
    own, other = ([obs for obs, _ in lane.starts] for lane in (a, b))
    shared = min(len(own), len(other))
    return shared >= 4 and own[:shared] == other[:shared] and len(set(own)) == len(own)


def _overlap(a: Env, b: Env) -> bool:
    """Two runs, one after the other, may share a seed."""
    return a.first_call <= b.last_call and b.first_call <= a.last_call
