"""Bringing episodes to the time limit, which a young agent seldom lives to see.

A script may count steps up to the limit that it knows, so a shorter limit could make right code
look wrong. Some episodes are carried on to the real one instead: when the task ends, it is quietly
restarted. Only a limit that is too far off for that is shortened.
"""

from __future__ import annotations

import weakref
from dataclasses import dataclass
from typing import Any

from rlcourse.doctor.probe.adapters.libraries import when_imported
from rlcourse.doctor.probe.patches import Original, Patches

LONGEST, SHORTENED = 2000, 300
FIRST_ENDINGS = 4  # terminations that are let through before any episode is carried on


@dataclass
class _Tally:
    terminations: int = 0
    lead: int = 0  # steps in episodes that terminated, less steps in those that did not
    restarted: bool = False  # in this episode


class TimeLimits:
    """About half of all steps come to lie in episodes that run out of time."""

    def __init__(self, patches: Patches) -> None:
        self.longest, self.shortened = 0, False  # of the limits in this process
        self._tallies: weakref.WeakKeyDictionary[Any, _Tally] = weakref.WeakKeyDictionary()
        when_imported(patches, lambda library: patches.wrap(library.time_limit, "step", self._step))

    def _step(self, original: Original, limit: Any, *args: Any, **kwargs: Any) -> Any:
        if (limit._max_episode_steps or 0) > LONGEST:
            limit._max_episode_steps, self.shortened = SHORTENED, True
        steps = limit._max_episode_steps or 0
        self.longest = max(self.longest, steps)
        result = original(limit, *args, **kwargs)
        obs, reward, *flags, info = result
        tally, age = self._tallies.setdefault(limit, _Tally()), limit._elapsed_steps
        if age == 1:
            tally.restarted = False
        if tally.restarted:  # it earns no more, or a rule of the script's might call it solved
            reward = min(reward, 0 * reward)
            tally.lead -= 1
        if age == steps and not tally.restarted:
            tally.lead -= age
        elif flags[0] and age < steps:
            if tally.restarted or (tally.terminations >= FIRST_ENDINGS and tally.lead > 0):
                tally.restarted, flags[0], start = True, False, limit.env.reset()
                has_info = isinstance(start, tuple) and isinstance(start[-1], dict)
                obs = start[0] if has_info else start
            else:
                tally.terminations, tally.lead = tally.terminations + 1, tally.lead + age
        return (obs, reward, *flags, info) if tally.restarted else result
