"""Training a navigator, perhaps from the shared layers of a saved run, and scoring it."""

from functools import partial
from typing import Any

import gymnasium as gym

from rlcourse._system.errors import UsageError
from rlcourse.core.settings import EnvSource, Settings
from rlcourse.envs.ids import NAVIGATION
from rlcourse.envs.make import make_env
from rlcourse.navigation.agent import NavAgent
from rlcourse.navigation.batch import NavBatch
from rlcourse.navigation.scores import score
from rlcourse.navigation.settings import MAX_SIDE, MIN_SIDE, TASK_FIELDS, NavSettings
from rlcourse.navigation.tasks import Tasks
from rlcourse.runs.run import Run
from rlcourse.runs.scores import Score
from rlcourse.runs.training import Training


class NavRun(Run):
    agent: NavAgent

    def env_for(self, env: EnvSource | None, env_kwargs: dict[str, Any] | None = None) -> EnvSource:
        task = self._task | (env_kwargs or {})
        return env or partial(gym.make, NAVIGATION, render_mode="rgb_array", **task)

    @property
    def tasks(self) -> Tasks:
        return Tasks(NavSettings(**self._task))

    @property
    def _task(self) -> dict[str, Any]:
        return {name: self.config[name] for name in TASK_FIELDS if name in self.config}

    def _evaluate(self, env: EnvSource | Tasks, episodes: int | None, seed: int) -> Score:
        tasks: Any = env
        if not isinstance(tasks, Tasks):
            tasks = getattr(make_env(tasks).unwrapped, "tasks", None)
        if not isinstance(tasks, Tasks):
            raise UsageError("A navigation run is scored on a navigation env. Give one, or none.")
        self.check_fit(tasks)
        return score(self.agent, tasks, episodes=episodes, seed=seed)


class NavTraining(Training[NavAgent]):
    RUN = NavRun

    def __init__(self, algo: str, config: NavSettings, progress: bool, **options: Any) -> None:
        super().__init__(algo, config, progress, partial(new_navigator, config), **options)

    @classmethod
    def make_envs(
        cls, config: Settings, seed: int | list[int], vectorize: bool = False
    ) -> NavBatch:
        assert isinstance(config, NavSettings)
        return NavBatch(Tasks(config), config.num_envs, seed)

    def evaluate(self) -> Score:
        return score(self.agent, self.envs.tasks, seed=self.config.seed)


def new_navigator(config: NavSettings, *args: Any, **options: Any) -> NavAgent:
    """`NavAgent(*args, **options)`, after `start_from` and `freeze`. Its heads are always new."""
    agent = NavAgent(*args, **options)
    if agent.picture and not all(MIN_SIDE <= side <= MAX_SIDE for side in agent.picture[:2]):
        raise UsageError(
            f"The scenes' pictures are {_sees(agent)}, and training takes {MIN_SIDE} to {MAX_SIDE} "
            "a side. Set picture_size, to 60 80 for instance."
        )
    if config.start_from:
        source = Run.load(config.start_from).agent
        if not isinstance(source, NavAgent):
            raise UsageError(f"{config.start_from} is no navigation run. Give one as start_from.")
        if source.picture != agent.picture:
            raise UsageError(
                f"{config.start_from} sees {_sees(source)}, and this run {_sees(agent)}. "
                "Use the same pixels and picture_size."
            )
        widths = [(a.features, *a.spec["hidden"][:2]) for a in (source, agent)]
        if widths[0] != widths[1]:
            raise UsageError(
                f"The features and shared layers of {config.start_from} are {widths[0]} wide, and "
                f"this run's {widths[1]}. Use the same hidden, and the same kind of scene."
            )
        agent.trunk.load_state_dict(source.trunk.state_dict())
    agent.trunk.requires_grad_(not config.freeze)
    return agent


def _sees(agent: NavAgent) -> str:
    return "{} x {} pixels".format(*agent.picture) if agent.picture else "fixed features"
