"""Navigation as a Gymnasium env. `NavBatch` plays by the same rules, many episodes at once."""

import os
from typing import Any

import gymnasium as gym
import numpy as np

from rlcourse._system.errors import UsageError, unknown
from rlcourse.navigation.drawing import frame
from rlcourse.navigation.scene import ACTIONS, Scene
from rlcourse.navigation.settings import HISTORY, TASK_FIELDS, NavSettings
from rlcourse.navigation.tasks import Task, Tasks

GIF = {"width": 600, "colors": 128}  # three panels, and walls that differ by colour alone
OPTIONS = ("scene", "goal", "start")


class NavigationEnv(gym.Env):
    """Walk to where the goal's picture was taken, and face the same way.

    The keywords are the task's settings, and `scenes` may also be a list of your own `Scene`s.
    An observation holds the `goal`, a `history` of four views, oldest first, and the number of the
    `scene`. Views are features, or with `pixels` the pictures themselves.

    Attributes:
        scene, goal, path: the episode's `Scene`, its goal, and its states so far. Like `info`, they
            are for oracles, scores and drawing, and not for a policy.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4, "gif": GIF}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None, pixels: bool = False, **task: Any) -> None:
        if render_mode not in (None, "rgb_array"):
            raise UsageError(f'render_mode must be "rgb_array" or None, not {render_mode!r}.')
        self.render_mode, self.pixels = render_mode, pixels
        self.tasks = _tasks(task | {"pixels": pixels})
        self.action_space = self.tasks.action_space
        self.observation_space = self.tasks.observation_space
        self._number, self.goal = self.tasks.trained[0]
        self.path: list[int] = []
        self._over = True

    @property
    def scene(self) -> Scene:
        return self.tasks.scenes[self._number]

    @property
    def state(self) -> int:
        if not self.path:
            raise gym.error.ResetNeeded("No episode has begun. Call reset().")
        return self.path[-1]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Draw a trained task and a start, or take `scene`, `goal` and `start` from `options`."""
        super().reset(seed=seed)
        options = {name: value for name, value in (options or {}).items() if value is not None}
        pool = self._pool(options)
        first, second = self.np_random.random(2)
        self._number, self.goal = pool[int(first * len(pool))]
        starts = self.scene.starts(self.goal)
        self.path = [int(options.get("start", starts[int(second * len(starts))]))]
        self._history = [self._look(self.state)] * HISTORY
        self._goal, self._over = self._look(self.goal), False
        return self._observe(collision=False)

    def step(self, action: Any) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        if self._over:
            raise gym.error.ResetNeeded("The episode is over, or has not begun. Call reset().")
        choice = np.asarray(action)
        if choice.shape or choice.dtype.kind not in "iu" or not 0 <= choice < len(ACTIONS):
            named = ", ".join(f"{number} ({name})" for number, name in enumerate(ACTIONS))
            raise UsageError(f"An action is one of {named}, not {action!r}.")
        before = self.state
        self.path.append(int(self.tasks.move(np.array(self._number), np.array(before), choice)))
        self._history = [*self._history[1:], self._look(self.state)]
        arrived, collision = self.state == self.goal, self.state == before
        truncated = not arrived and len(self.path) > self.tasks.settings.max_steps
        self._over = arrived or truncated
        obs, info = self._observe(collision)
        reward = float(self.tasks.reward(np.array(arrived), np.array(collision)))
        return obs, reward, arrived, truncated, info

    def render(self) -> Any:
        """The view, the goal and the map side by side, as one RGB picture."""
        if self.render_mode is None:
            return None
        if not self.path:
            raise gym.error.ResetNeeded("No episode has begun. Call reset().")
        return frame(self.scene, self.path, self.goal)

    def _pool(self, options: dict[str, Any]) -> list[Task]:
        """The tasks that the options leave. A state's id with no scene is one of scene 0."""
        for name, value in options.items():
            if name not in OPTIONS:
                raise unknown("option", str(name), OPTIONS)
            if isinstance(value, bool) or not isinstance(value, int | np.integer):
                raise UsageError(f"The option {name} must be a whole number, not {value!r}.")
        if not options:
            return self.tasks.trained
        if not 0 <= (k := int(options.get("scene", 0))) < len(self.tasks.scenes):
            raise UsageError(f"The scenes are 0 to {len(self.tasks.scenes) - 1}, and not {k}.")
        scene, pool = self.tasks.scenes[k], [task for task in self.tasks.trained if task.scene == k]
        if "goal" in options:
            scene.starts(options["goal"])
            pool = [Task(k, int(options["goal"]))]
        if (start := options.get("start")) is not None:
            scene.check(start)
            if not (pool := [task for task in pool if scene.distance[start, task.goal] > 0]):
                raise UsageError(f"State {start} is the goal or cannot reach it. Start elsewhere.")
        return pool

    def _look(self, state: int) -> np.ndarray:
        if self.pixels:
            return self.tasks.view(self.scene, state)
        return self.tasks.frames(np.array([self._number]), np.array([state]), self.np_random)[0]

    def _observe(self, collision: bool) -> tuple[dict[str, Any], dict[str, Any]]:
        obs = {"goal": self._goal.copy(), "history": np.stack(self._history)}
        distance = int(self.scene.distance[self.state, self.goal])
        info = {"state": self.state, "goal": self.goal, "distance": distance}
        return {**obs, "scene": np.int64(self._number)}, {**info, "collision": collision}


def _tasks(task: dict[str, Any]) -> Tasks:
    for name in task:
        if name not in TASK_FIELDS:
            raise unknown("setting", name, (*TASK_FIELDS, "render_mode"))
    if isinstance(task.get("dumps"), os.PathLike):
        task["dumps"] = os.fspath(task["dumps"])
    if not isinstance(task.get("scenes"), list | tuple):
        return Tasks(NavSettings(**task))
    scenes = task.pop("scenes")
    if not scenes or not all(isinstance(scene, Scene) for scene in scenes):
        raise UsageError("scenes must be a number, or a list of one or more Scene objects.")
    if task.get("dumps"):
        raise UsageError("Give a list of scenes or dumps, and not both.")
    return Tasks(NavSettings(**task), scenes)
