"""What the paths of logs say of their runs, where the files themselves say nothing."""

import dataclasses
import re
from collections.abc import Callable

import gymnasium as gym

from rlcourse.runs.curves import Curve

_ALGO = r"(?<![a-z])(reinforce|vpg|a2c|a3c|trpo|ppo|dqn|ddpg|td3|sac)(?![a-z])"
_FINDERS: dict[str, Callable[[str], list[str]]] = {
    "algo": lambda name: re.findall(_ALGO, name.lower()),
    "env": lambda name: [x for x in re.findall(r"[A-Za-z0-9]+-v\d+", name) if x in gym.registry],
    "seed": lambda name: re.findall(r"seed[_=-]?0*(\d+)", name.lower()),
}


def told_apart(curves: list[Curve]) -> list[Curve]:
    """So that ppo/seed0.csv and dqn/seed0.csv do not pass for two seeds of one experiment.

    A name counts only where it differs from another's: a project's folder may be called anything.
    """
    for field, find in _FINDERS.items():
        named = {c: found[-1] for c in curves if not getattr(c, field) and (found := find(c.name))}
        if len(set(named.values())) > 1:
            curves = [
                dataclasses.replace(c, **{field: named[c]}) if c in named else c  # type: ignore[arg-type]
                for c in curves
            ]
    return curves
