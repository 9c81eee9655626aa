"""Many navigation episodes at once. A step is a table look-up, so there is no loop over envs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rlcourse.core.env_batch import EnvBatch, Step
from rlcourse.navigation.settings import HISTORY
from rlcourse.navigation.tasks import Task, Tasks


class NavBatch(EnvBatch):
    """N walkers that answer as an `EnvList` of `NavigationEnv`s does.

    Each episode draws one of `pool`, by default the trained tasks, and a start.

    Attributes:
        scene, goal: [N], each walker's task.
        history: [N, 4], its last states, oldest first. These are for the oracle and for scores.
            A policy gets `obs`, which holds no state.
    """

    def __init__(
        self, tasks: Tasks, count: int, seed: int | list[int], pool: Sequence[Task] | None = None
    ) -> None:
        super().__init__(count)
        self.tasks, self.pool = tasks, list(pool or tasks.trained)
        self.observation_space, self.action_space = tasks.observation_space, tasks.action_space
        self._rng = np.random.default_rng(seed)
        self._starts = {task: tasks.scenes[task.scene].starts(task.goal) for task in self.pool}
        self.scene, self.goal = np.zeros(count, int), np.zeros(count, int)
        self.history = np.zeros((count, HISTORY), int)
        self._frames = tasks.frames(self.scene[:, None], self.history)
        self._goals = tasks.frames(self.scene, self.goal)
        self._restart(np.arange(count))

    @property
    def state(self) -> np.ndarray:
        return self.history[:, -1]

    @property
    def obs(self) -> np.ndarray:  # type: ignore[override]
        """[N, obs_dim]. After an ending, the new episode's start."""
        return self.tasks.flat(self.scene, self._frames, self._goals)

    def step(self, actions: Sequence[Any] | np.ndarray, only: np.ndarray | None = None) -> Step:
        """Take one action with each walker, or with each of those numbered in `only`."""
        who = np.arange(len(self)) if only is None else np.asarray(only)
        scene, before = self.scene[who], self.state[who]
        state = self.tasks.move(scene, before, np.asarray(actions))
        # New arrays, so that whoever stored the old ones keeps the old values.
        self.history = self.history.copy()
        self.history[who] = np.column_stack([self.history[who, 1:], state])
        self._frames[who, :-1] = self._frames[who, 1:]
        self._frames[who, -1] = self.tasks.frames(scene, state, self._rng)
        next_obs = self.tasks.flat(scene, self._frames[who], self._goals[who])

        arrived = state == self.goal[who]
        reward = self.tasks.reward(arrived, state == before)
        truncated = ~arrived & (self._lengths[who] + 1 >= self.tasks.settings.max_steps)
        self.count(who, reward, arrived | truncated)
        if self.ended.any():
            self._restart(who[arrived | truncated])
        return Step(next_obs, reward.astype(np.float32), arrived, truncated)

    def start_far(self, count: int) -> None:
        """Begin afresh, and from now on only at the `count` states farthest from each goal."""
        for task in self.pool:
            scene = self.tasks.scenes[task.scene]
            starts = scene.starts(task.goal)
            order = np.argsort(-scene.distance[starts, task.goal], kind="stable")
            self._starts[task] = starts[order[:count]]
        self._restart(np.arange(len(self)))

    def _restart(self, who: np.ndarray) -> None:
        self.scene, self.goal = self.scene.copy(), self.goal.copy()
        for i, (first, second) in zip(who, self._rng.random((len(who), 2)).tolist(), strict=True):
            task = self.pool[int(first * len(self.pool))]
            self.scene[i], self.goal[i] = task
            self.history[i] = self._starts[task][int(second * len(self._starts[task]))]
        self._returns[who], self._lengths[who] = 0.0, 0
        scene = self.scene[who]
        self._frames[who] = self.tasks.frames(scene, self.state[who], self._rng)[:, None]
        self._goals[who] = self.tasks.frames(scene, self.goal[who], self._rng)
