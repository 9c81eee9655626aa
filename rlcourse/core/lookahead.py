"""Joining n steps into one transition, so that reward reaches back n steps with each update."""

import collections
from collections.abc import Sequence

import numpy as np
import torch

from rlcourse.core.devices import onto
from rlcourse.core.replay import Stretches, Transitions


class Lookahead:
    """Holds each step of N envs back until the next n - 1 have been seen.

    The later actions are not corrected for, so the values lean to those of the exploring policy.
    """

    def __init__(self, n: int, gamma: float) -> None:
        self._gamma = gamma
        self._window: collections.deque[tuple[Transitions, Sequence[int]]] = collections.deque(
            maxlen=n
        )

    def push(self, step: Transitions, ended: Sequence[int]) -> Stretches:
        """Take a step, and the numbers of the envs where it ended an episode, in either way.

        Returns the N stretches that start n - 1 steps back; at first, none.
        """
        self._window.append((step, ended))
        if len(self._window) != self._window.maxlen:
            return Stretches._make(field[:0] for field in (*step, step.reward.float()))
        steps, endings = zip(*self._window, strict=True)
        reward, next_obs, terminated = map(torch.stack, zip(*(s[2:] for s in steps), strict=True))

        # A stretch stops with its episode. After a time limit it is shorter, and still bootstraps.
        n, count = reward.shape
        length = np.full(count, n)
        for t in reversed(range(n)):
            length[list(endings[t])] = t + 1
        ahead = np.arange(n)[:, None]
        weights = np.vstack([self._gamma**ahead * (ahead < length), self._gamma**length])
        weight = onto(reward.device, weights.astype(np.float32))  # [n + 1, N]
        last = onto(reward.device, (length - 1) * count + np.arange(count))
        final = (field.flatten(0, 1).index_select(0, last) for field in (next_obs, terminated))
        return Stretches._make((*steps[0][:2], (weight[:n] * reward).sum(dim=0), *final, weight[n]))
