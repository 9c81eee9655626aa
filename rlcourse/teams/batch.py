"""Several copies of a PettingZoo parallel env, stepped together."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rlcourse._system.errors import UsageError
from rlcourse.core.env_batch import env_seeds, finite
from rlcourse.core.spaces import describe_space, flatten_batch

_RESET = "observations", "infos"
_STEP = "observations", "rewards", "terminations", "truncations", "infos"


class TeamStep(NamedTuple):
    """What N envs answered to K agents. An absent agent has zeros."""

    next_obs: list[np.ndarray]  # for each agent [N, obs_dim], the real one also at an ending
    reward: np.ndarray  # [K, N]
    next_present: np.ndarray  # [K, N]: not terminated. One that was only truncated still counts
    over: np.ndarray  # [N]: the episode ended, and the env was reset


class TeamBatch:
    """Envs that restart when their last agent has left. Agents may leave early, or join late.

    Attributes:
        names: The K possible agents.
        obs: For each agent [N, obs_dim], what it sees now.
        present: [K, N], who must act now.
        steps: Team steps so far, over all copies.
        episodes: (step, mean return of the agents, length, each agent's return ...).
    """

    def __init__(
        self, make_env: Callable[[], Any], count: int, seed: int | list[int], time_limit: int
    ) -> None:
        self.envs = [make_env() for _ in range(count)]
        self.names = list(self.envs[0].possible_agents)
        self.observation_space = {n: self.envs[0].observation_space(n) for n in self.names}
        self.action_space = {n: self.envs[0].action_space(n) for n in self.names}
        self._spaces = list(self.observation_space.values())
        for space in self._spaces:
            describe_space(space)  # refuses one of no fixed size
        self.obs = [np.zeros((count, spaces.flatdim(s)), np.float32) for s in self._spaces]
        self.present = np.zeros((len(self.names), count), bool)
        self.steps, self._time_limit = 0, time_limit
        self.episodes: list[tuple[float, ...]] = []
        self._returns, self._took_part = np.zeros(self.present.shape), self.present.copy()
        self._lengths = [0] * count
        for i, env_seed in enumerate(env_seeds(seed, count)):
            self._start(i, env_seed)

    def __len__(self) -> int:
        return len(self.envs)

    def step(self, actions: Sequence[Any], only: Sequence[int] | None = None) -> TeamStep:
        """`actions[k][row]` is agent k's in each env, or in each of those numbered in `only`."""
        which = list(range(len(self)) if only is None else only)
        shape = len(self.names), len(which)
        next_obs = [np.zeros((len(which), obs.shape[1]), np.float32) for obs in self.obs]
        reward, next_present = np.zeros(shape), np.zeros(shape, bool)
        over = np.zeros(len(which), bool)
        # Whoever stored the old arrays keeps the old values.
        self.obs, self.present = [obs.copy() for obs in self.obs], self.present.copy()
        self.steps += len(which)

        for row, i in enumerate(which):
            acting = {n: actions[k][row] for k, n in enumerate(self.names) if self.present[k, i]}
            seen, rewards, terminated, truncated = _dicts(self.envs[i].step(acting), _STEP)
            listed = self.envs[i].agents
            for k, name in enumerate(self.names):
                stays = name in listed and not (terminated.get(name) or truncated.get(name))
                timed_out = name in acting and truncated.get(name) and not terminated.get(name)
                if stays or timed_out:
                    next_present[k, row], next_obs[k][row] = True, self._flat(k, seen)
                if name in acting:
                    reward[k, row] = _reward(rewards, name)
                self.present[k, i], self.obs[k][i] = stays, next_obs[k][row] if stays else 0
            self._returns[:, i] += finite("a reward", reward[:, row], self.steps)
            self._took_part[:, i] |= self.present[:, i]
            self._lengths[i] += 1
            over[row] = not self.present[:, i].any() or self._lengths[i] >= self._time_limit
            if over[row]:
                each, mean = self._returns[:, i], self._returns[self._took_part[:, i], i].mean()
                self.episodes.append((self.steps, mean, self._lengths[i], *each))
                self._start(i)
        return TeamStep(next_obs, reward.astype(np.float32), next_present, over)

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _start(self, i: int, seed: int | None = None) -> None:
        (seen,) = _dicts(self.envs[i].reset(seed=seed), _RESET)
        for k, name in enumerate(self.names):
            self.present[k, i] = name in self.envs[i].agents
            self.obs[k][i] = self._flat(k, seen) if self.present[k, i] else 0
        if not self.present[:, i].any():
            raise UsageError("After reset, env.agents must list at least one of possible_agents.")
        self._returns[:, i], self._took_part[:, i], self._lengths[i] = 0, self.present[:, i], 0

    def _flat(self, k: int, seen: Mapping[Any, Any]) -> np.ndarray:
        if self.names[k] not in seen:
            raise UsageError(
                f"The env gave no observation for {self.names[k]!r}, which has not terminated. "
                "A truncated agent needs its last one too."
            )
        flat = flatten_batch(self._spaces[k], [seen[self.names[k]]])[0]
        return finite("an observation", flat, self.steps)


def _dicts(answer: Any, parts: tuple[str, ...]) -> Sequence[Mapping[Any, Any]]:
    """All of an env's answer but its infos."""
    whole = isinstance(answer, tuple | list) and len(answer) == len(parts)
    if not (whole and all(isinstance(part, Mapping) for part in answer[:-1])):
        method = "step" if parts is _STEP else "reset"
        raise UsageError(f"The env's {method} must return dicts by agent: {', '.join(parts)}.")
    return answer[:-1]


def _reward(rewards: Mapping[Any, Any], name: Any) -> float:
    if name not in rewards or np.size(rewards[name]) != 1:
        raise UsageError(f"{name!r} acted, so the env's rewards must hold one number for it.")
    return np.asarray(rewards[name]).item()
