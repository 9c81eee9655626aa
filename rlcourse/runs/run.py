"""The record that training returns."""

import os
import pkgutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from rlcourse._system.errors import UsageError
from rlcourse.core.agent import Agent
from rlcourse.core.settings import EnvSource
from rlcourse.core.spaces import flatten_batch
from rlcourse.envs.make import make_env
from rlcourse.runs import storage
from rlcourse.runs.evaluation import check_episodes, check_fit, check_seed, evaluate
from rlcourse.runs.scores import Score
from rlcourse.runs.tables import Table
from rlcourse.runs.weights import KINDS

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
    agent: Any  # an `Agent`, or in a `TeamRun` a `Team`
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
        return self.agent.act(one_row(self.agent, obs))[0]

    @torch.no_grad()
    def value(self, obs: Any) -> Any:
        """The discounted return that the critic expects from one observation, as a float.

        It is V(obs), or Q(obs, the greedy action). A team takes a dict, and gives one.
        """
        return self.agent.value(self.agent.prepare(one_row(self.agent, obs))).item()

    def evaluate(
        self, episodes: int | None = None, *, seed: int | None = None, env: EnvSource | None = None
    ) -> Score:
        """The greedy policy's mean return on fresh episodes (by default 20), with its interval.

        A navigator samples its actions, and by default plays from every start of each trained
        target. Its score also has `success`, `spl`, `length` and `collisions`.
        """
        seed = self.config["seed"] if seed is None else seed
        check_episodes(episodes)
        check_seed(seed)
        return self._evaluate(env, episodes, seed)

    def _evaluate(self, env: EnvSource | None, episodes: int | None, seed: int) -> Score:
        return evaluate(self.agent, env or self.env, episodes, seed)

    @property
    def env(self) -> EnvSource:
        """The id or the factory that it was trained on."""
        source = self._env or self.config["env"]
        if source is None:
            raise UsageError("This run's env came from a factory, which is not saved: give an env.")
        return source

    @property
    def tasks(self) -> Any:
        """A navigation run's `scenes`, and its `trained` and `held_out` (scene, goal) pairs."""
        raise UsageError(f"Only a navigation run has tasks, and this is {self!r}.")

    make_env = staticmethod(make_env)

    def check_fit(self, env: Any) -> None:
        """Refuse an env that the agent cannot play."""
        check_fit(self.agent, env)

    def play(self, env: Any, obs: Any) -> tuple[Any, float, bool]:
        """Take one greedy step: the next observation, the reward, and whether the episode ended."""
        obs, reward, terminated, truncated, _ = env.step(self.act(obs))
        return obs, float(reward), terminated or truncated

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write the run to a new or empty folder, all of it or nothing."""
        facts = {name: getattr(self, name) for name in storage.FACTS}
        return storage.write_run(Path(folder).expanduser(), facts, self.agent, self.tables)

    @staticmethod
    def load(folder: str | os.PathLike[str]) -> "Run":
        """Read a saved run, onto the CPU. Nothing is unpickled."""
        facts, agent, tables = storage.read_run(Path(folder).expanduser())
        return pkgutil.resolve_name(KINDS[agent.KIND][1])(**facts, agent=agent, tables=tables)

    def __repr__(self) -> str:
        env, seed = self.config["env"] or "a custom env", self.config["seed"]
        return f"<Run: {self.algo} on {env}, seed {seed}, {self.steps:,} steps>"


def one_row(agent: Agent, obs: Any) -> np.ndarray:
    """One observation as a batch [1, obs_dim]."""
    space = agent.observation_space
    if isinstance(space, spaces.Box) and np.shape(obs) != space.shape:
        raise UsageError(f"Give one observation of shape {space.shape}, not {np.shape(obs)}.")
    return flatten_batch(space, [obs])
