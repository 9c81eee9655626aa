"""Several copies of an env, stepped together."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rlcourse._system.errors import NonFiniteError
from rlcourse.core.spaces import flatten_batch


class Step(NamedTuple):
    """What N envs answered. `next_obs` is the real one, also where an episode ended."""

    next_obs: np.ndarray  # [N, obs_dim]
    reward: np.ndarray  # [N]
    terminated: np.ndarray  # [N]
    truncated: np.ndarray  # [N]


class EnvBatch:
    """N envs, and the count of what they did. Its subclasses say how they are stepped.

    Attributes:
        obs: [N, obs_dim], what each env shows now. A step makes a new array, so that whoever
            stored the old one keeps the old values.
        ended: [N], whether an env's last step ended an episode, in either way.
        resetting: [N], whether an env will spend its next step on a reset. That is no transition.
        steps: Transitions so far, over all copies.
        episodes: (step, return, length) of each finished episode.
    """

    observation_space: gym.Space
    action_space: gym.Space
    obs: np.ndarray

    def __init__(self, count: int) -> None:
        self.steps = 0
        self.episodes: list[tuple[int, float, int]] = []
        self.ended, self.resetting = np.zeros(count, bool), np.zeros(count, bool)
        self._returns, self._lengths = np.zeros(count), np.zeros(count, int)

    def __len__(self) -> int:
        return len(self.ended)

    def step(self, actions: Sequence[Any] | np.ndarray, only: np.ndarray | None = None) -> Step:
        """Take one action in each env, or in each of the envs numbered in `only`."""
        raise NotImplementedError

    def close(self) -> None:
        """Release the envs."""

    def count(self, which: np.ndarray, reward: np.ndarray, ended: np.ndarray) -> None:
        """Book one transition of each env numbered in `which` [B]. The others are [B] too."""
        self.steps += len(which)
        self._returns[which] += finite("a reward", reward, self.steps)
        self._lengths[which] += 1
        self.ended = np.zeros(len(self), bool)
        for i in which[ended]:
            self.episodes.append((self.steps, float(self._returns[i]), int(self._lengths[i])))
            self.ended[i], self._returns[i], self._lengths[i] = True, 0.0, 0

    def flat(self, observations: Any) -> np.ndarray:
        """B observations as a new array [B, obs_dim]."""
        obs = flatten_batch(self.observation_space, observations)
        return finite("an observation", obs, self.steps)


class EnvList(EnvBatch):
    """Ordinary envs, stepped in turn. One that ends is reset at once, so every step is real.

    Unlike Gymnasium's vector envs it can leave some copies waiting, as whole episodes need.
    """

    def __init__(self, make_env: Callable[[], gym.Env], count: int, seed: int | list[int]):
        super().__init__(count)
        self.envs = [make_env() for _ in range(count)]
        self.observation_space = self.envs[0].observation_space
        self.action_space = self.envs[0].action_space
        seeds = env_seeds(seed, count)
        first = [env.reset(seed=s)[0] for env, s in zip(self.envs, seeds, strict=True)]
        self.obs = self.flat(first)

    def step(self, actions: Sequence[Any] | np.ndarray, only: np.ndarray | None = None) -> Step:
        which = np.arange(len(self)) if only is None else np.asarray(only)
        answers = [self.envs[i].step(action) for i, action in zip(which, actions, strict=True)]
        observations, rewards, terminations, truncations, _ = zip(*answers, strict=True)
        reward = np.array(rewards, np.float64).reshape(len(which))
        terminated, truncated = np.array(terminations, bool), np.array(truncations, bool)
        self.count(which, reward, terminated | truncated)
        next_obs = self.flat(observations)  # a copy, as a reset may overwrite the env's array

        self.obs = self.obs.copy()
        self.obs[which] = next_obs
        if self.ended.any():
            first = [self.envs[i].reset()[0] for i in np.flatnonzero(self.ended)]
            self.obs[self.ended] = self.flat(first)
        return Step(next_obs, reward.astype(np.float32), terminated, truncated)

    def close(self) -> None:
        for env in self.envs:
            env.close()


class VectorEnvBatch(EnvBatch):
    """An env's native vector form, which steps all copies in a few array operations.

    It resets on the step after an ending: the action is ignored, and the observation jumps to a
    new episode's first. Whoever learns from it must leave out the rows that were `resetting`.
    """

    def __init__(self, envs: gym.vector.VectorEnv, seed: int | list[int]) -> None:
        super().__init__(envs.num_envs)
        self.envs = envs
        self.observation_space = envs.single_observation_space
        self.action_space = envs.single_action_space
        self.obs = self.flat(envs.reset(seed=env_seeds(seed, 1)[0])[0])

    def step(self, actions: Sequence[Any] | np.ndarray, only: np.ndarray | None = None) -> Step:
        assert only is None, "a vector env cannot leave a copy waiting"
        observations, reward, terminated, truncated, _ = self.envs.step(np.asarray(actions))
        which = np.flatnonzero(~self.resetting)
        self.count(which, reward[which], (terminated | truncated)[which])
        next_obs = self.flat(observations)

        self.obs, self.resetting = next_obs.copy(), self.ended
        if self.resetting.all():  # reset now, so that no step is without a transition
            self.obs, self.resetting = self.flat(self.envs.reset()[0]), ~self.ended
        return Step(next_obs, reward.astype(np.float32), terminated.copy(), truncated.copy())

    def close(self) -> None:
        self.envs.close()


def env_seeds(seed: int | list[int], count: int) -> list[int]:
    """With seed, seed + 1, ..., runs 0 and 1 would share all their envs but one."""
    return np.random.SeedSequence(seed).generate_state(count).tolist()


def finite(what: str, values: np.ndarray, step: int) -> np.ndarray:
    if not np.isfinite(values).all():
        raise NonFiniteError(f"At step {step} the env gave {what} that is not finite.")
    return values
