"""Several copies of an env, stepped together."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rlcourse.core.errors import NonFiniteError
from rlcourse.core.spaces import flatten_batch


class Step(NamedTuple):
    """What N envs answered. `next_obs` is the real one, also where an episode ended."""

    next_obs: np.ndarray  # [N, obs_dim]
    reward: np.ndarray  # [N]
    terminated: np.ndarray  # [N]
    truncated: np.ndarray  # [N]


class EnvBatch:
    """Envs that restart as soon as they end, so that every step is a real transition.

    Gymnasium's vector envs cannot leave some copies waiting, which collecting whole episodes
    needs, and by default they spend a step on each reset.

    Attributes:
        obs: [N, obs_dim], what each env shows now: after an ending, the new episode's start.
        steps: Env steps so far, over all copies.
        episodes: (step, return, length) of each finished episode.
    """

    def __init__(self, make_env: Callable[[], gym.Env], count: int, seed: int | list[int]):
        self.envs = [make_env() for _ in range(count)]
        self.observation_space = self.envs[0].observation_space
        self.action_space = self.envs[0].action_space
        seeds = env_seeds(seed, count)
        first = [env.reset(seed=s)[0] for env, s in zip(self.envs, seeds, strict=True)]
        self.steps = 0
        self.obs = finite("an observation", flatten_batch(self.observation_space, first), 0)
        self.episodes: list[tuple[int, float, int]] = []
        self._returns, self._lengths = [0.0] * count, [0] * count

    def __len__(self) -> int:
        return len(self.envs)

    @property
    def starting(self) -> list[int]:
        """The numbers of the envs whose episodes have had no step yet."""
        return [i for i, length in enumerate(self._lengths) if not length]

    def step(self, actions: Sequence[Any], only: Sequence[int] | None = None) -> Step:
        """Take one action in each env, or in each of the envs numbered in `only`."""
        which = range(len(self)) if only is None else list(only)
        answers = [self.envs[i].step(action) for i, action in zip(which, actions, strict=True)]
        observations, rewards, terminated, truncated, _ = zip(*answers, strict=True)
        self.steps += len(which)
        # Copied before any reset, because an env may reuse one array for its observations.
        next_obs = flatten_batch(self.observation_space, list(observations))
        finite("an observation", next_obs, self.steps)
        reward = np.array(rewards, dtype=np.float64).reshape(len(which))
        exact = reward.tolist()
        if not math.isfinite(sum(exact)):
            finite("a reward", reward, self.steps)

        # A new array, so that whoever stored the old one keeps the old values.
        self.obs = (next_obs if only is None else self.obs).copy()
        if only is not None:
            self.obs[which] = next_obs
        returns, lengths, ended = self._returns, self._lengths, []
        for row, i in enumerate(which):
            returns[i] += exact[row]
            lengths[i] += 1
            if terminated[row] or truncated[row]:
                ended.append(i)
        if ended:
            self._restart(ended)
        flags = np.array(terminated, dtype=bool), np.array(truncated, dtype=bool)
        return Step(next_obs, reward.astype(np.float32), *flags)

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _restart(self, which: list[int]) -> None:
        for i in which:
            self.episodes.append((self.steps, self._returns[i], self._lengths[i]))
            self._returns[i], self._lengths[i] = 0.0, 0
        first = flatten_batch(self.observation_space, [self.envs[i].reset()[0] for i in which])
        for i, obs in zip(which, finite("an observation", first, self.steps), strict=True):
            self.obs[i] = obs


def env_seeds(seed: int | list[int], count: int) -> list[int]:
    """With seed, seed + 1, ..., runs 0 and 1 would share all their envs but one."""
    return np.random.SeedSequence(seed).generate_state(count).tolist()


def finite(what: str, values: np.ndarray, step: int) -> np.ndarray:
    if np.count_nonzero(np.isfinite(values)) < values.size:
        raise NonFiniteError(f"At step {step} the env gave {what} that is not finite.")
    return values
