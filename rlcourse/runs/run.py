"""The record that training returns."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces

from rlcourse.core.agent import Agent
from rlcourse.core.errors import UsageError, unknown
from rlcourse.core.nav_agent import NavAgent
from rlcourse.core.nav_settings import NAVIGATION, TASK_FIELDS, NavSettings
from rlcourse.core.settings import EnvSource
from rlcourse.core.spaces import flatten_batch
from rlcourse.core.teams import Team
from rlcourse.envs.navigation.tasks import Tasks
from rlcourse.runs import storage
from rlcourse.runs.evaluation import evaluate
from rlcourse.runs.scores import Score
from rlcourse.runs.tables import Table

FINISHED = ("steps", "until")  # the values of `stopped` for a run that was not cut short


@dataclass(repr=False, eq=False)
class Run:
    """A trained agent and how it got there.

    Attributes:
        config: Every setting, presets filled in. "env" is None if it was a factory.
        tables: Columns by name. "episodes" has step, return and length of each training
            episode; "updates" has step and the algorithm's losses. A team's return is the mean
            over its agents, and return_0, return_1, ... are their own.
        stopped: "steps", "until", "interrupted", or "failed" if a worker did.
        train_seconds: Leaves out imports and evaluation.
        versions: Of Python and the libraries, when it was trained.
        factory: Names the factory, if the env came from one.
    """

    algo: str
    config: dict[str, Any]
    agent: Agent | Team
    tables: dict[str, Table]
    steps: int
    train_seconds: float
    stopped: str
    device: str
    versions: dict[str, str] = field(default_factory=storage.library_versions)
    factory: str | None = None
    _env: EnvSource | None = None

    def act(self, obs: Any) -> Any:
        """The greedy action for one observation, ready for `env.step`. A team's are dicts."""
        if isinstance(self.agent, Agent):
            return self.agent.act(_flat(self.agent, obs))[0]
        places, flat = _team_rows(self.agent, obs)
        actions = self.agent.act(flat)
        return {name: actions[k][0] for name, k in places.items()}

    def value(self, obs: Any) -> Any:
        """The discounted return that the critic expects from one observation, as a float.

        It is V(obs), or Q(obs, the greedy action). A team takes a dict, and gives one.
        """
        with torch.no_grad():
            if isinstance(self.agent, Agent):
                return self.agent.value(self.agent.prepare(_flat(self.agent, obs))).item()
            team = self.agent
            places, flat = _team_rows(team, obs)
            present = [[k in places.values()] for k in range(len(flat))]
            seen = [agent.prepare(row) for agent, row in zip(team.agents, flat, strict=True)]
            values = team.values(seen, torch.tensor(present, device=team.device))
            return {name: values[k].item() for name, k in places.items()}

    def evaluate(
        self, episodes: int | None = None, *, seed: int | None = None, env: EnvSource | None = None
    ) -> Score:
        """The greedy policy's mean return on fresh episodes (by default 20), with its interval.

        A navigator samples its actions, and by default plays from every start of each trained
        target. Its score also has `success`, `spl`, `length` and `collisions`.
        """
        seed = self.config["seed"] if seed is None else seed
        own = self.tasks if isinstance(self.agent, NavAgent) else None
        return evaluate(self.agent, env or own or self.env, episodes, seed)

    @property
    def env(self) -> EnvSource:
        """The id or the factory that it was trained on."""
        if isinstance(self.agent, NavAgent):
            return partial(gym.make, NAVIGATION, render_mode="rgb_array", **self._task)
        source = self._env or self.config["env"]
        if source is None:
            raise UsageError("This run's env came from a factory, which is not saved: give an env.")
        return source

    @property
    def tasks(self) -> Tasks:
        """A navigation run's `scenes`, and its `trained` and `held_out` (scene, goal) pairs."""
        if not isinstance(self.agent, NavAgent):
            raise UsageError(f"Only a navigation run has tasks, and this is {self!r}.")
        return Tasks(NavSettings(**self._task))

    @property
    def _task(self) -> dict[str, Any]:
        return {name: self.config[name] for name in TASK_FIELDS if name in self.config}

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write the run to a new or empty folder, all of it or nothing."""
        facts = {name: getattr(self, name) for name in storage.FACTS}
        return storage.write_run(Path(folder).expanduser(), facts, self.agent, self.tables)

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """Read a saved run, onto the CPU. Nothing is unpickled."""
        facts, agent, tables = storage.read_run(Path(folder).expanduser())
        return cls(**facts, agent=agent, tables=tables)

    def __repr__(self) -> str:
        env, seed = self.config["env"] or "a custom env", self.config["seed"]
        return f"<Run: {self.algo} on {env}, seed {seed}, {self.steps:,} steps>"


def _flat(agent: Agent, obs: Any) -> np.ndarray:
    space = agent.observation_space
    if isinstance(space, spaces.Box) and np.shape(obs) != space.shape:
        raise UsageError(f"Give one observation of shape {space.shape}, not {np.shape(obs)}.")
    return flatten_batch(space, [obs])


def _team_rows(team: Team, obs: Any) -> tuple[dict[Any, int], list[np.ndarray]]:
    """Each given agent's place in the team, and a row [1, obs_dim] for every member."""
    if not isinstance(obs, Mapping):
        raise UsageError(f"Give a dict of observations by agent, not {type(obs).__name__}.")
    # PettingZoo lets an env add keys that are no agents.
    places = {name: team.names.index(str(name)) for name in obs if str(name) in team.names}
    if obs and not places:
        raise unknown("agent", str(next(iter(obs))), team.names)
    rows = [np.zeros((1, agent.obs_dim), np.float32) for agent in team.agents]
    for name, k in places.items():
        rows[k] = _flat(team.agents[k], obs[name])
    return places, rows
