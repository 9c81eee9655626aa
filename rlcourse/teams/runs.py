"""Training, scoring and asking a team. Its envs and its answers go by agent."""

import contextlib
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from gymnasium import Space

from rlcourse._system.errors import UsageError, unknown
from rlcourse.core.settings import EnvSource, Settings
from rlcourse.envs.make import FALLBACK_TIME_LIMIT
from rlcourse.runs.evaluation import EPISODES, check_fit
from rlcourse.runs.run import Run, one_row
from rlcourse.runs.scores import Score
from rlcourse.runs.training import Learner, Training
from rlcourse.teams.agents import Team
from rlcourse.teams.batch import TeamBatch
from rlcourse.teams.envs import make_team_env


def evaluate(team: Team, env: EnvSource, episodes: int | None = None, seed: int = 0) -> Score:
    """One greedy episode in each of `episodes` envs. A return is the mean over the agents."""
    with contextlib.closing(_batch(env, episodes or EPISODES, [seed, 1])) as envs:
        _check_fit(team, envs.envs[0])
        running = np.arange(len(envs))
        while len(running):
            step = envs.step(team.act([obs[running] for obs in envs.obs]), running.tolist())
            running = running[~step.over]
    return Score.of([episode[1] for episode in envs.episodes])


class TeamRun(Run):
    agent: Team
    make_env = staticmethod(make_team_env)

    def act(self, obs: Any) -> dict[Any, Any]:
        places, flat = _team_rows(self.agent, obs)
        actions = self.agent.act(flat)
        return {name: actions[k][0] for name, k in places.items()}

    @torch.no_grad()
    def value(self, obs: Any) -> dict[Any, float]:
        team = self.agent
        places, flat = _team_rows(team, obs)
        present = [[k in places.values()] for k in range(len(flat))]
        seen = [agent.prepare(row) for agent, row in zip(team.agents, flat, strict=True)]
        values = team.values(seen, torch.tensor(present, device=team.device))
        return {name: values[k].item() for name, k in places.items()}

    def _evaluate(self, env: EnvSource | None, episodes: int | None, seed: int) -> Score:
        return evaluate(self.agent, env or self.env, episodes, seed)

    def check_fit(self, env: Any) -> None:
        _check_fit(self.agent, env)

    def play(self, env: Any, obs: Any) -> tuple[Any, float, bool]:
        obs, rewards, *_ = env.step(self.act({name: obs[name] for name in env.agents}))
        return obs, float(sum(rewards.values())) / len(env.possible_agents), not env.agents


class TeamTraining(Training[Learner]):
    RUN = TeamRun

    @staticmethod
    def make_envs(config: Settings, seed: int | list[int], vectorize: bool = False) -> TeamBatch:
        return _batch(config.env, config.num_envs, seed)

    @staticmethod
    def action_spaces(envs: Any) -> list[Space]:
        return list(envs.action_space.values())

    def evaluate(self) -> Score:
        agent: Any = self.agent
        return evaluate(agent, self.config.env, seed=self.config.seed)

    def episode_columns(self) -> list[str]:
        return super().episode_columns() + [f"return_{k}" for k in range(len(self.envs.names))]


def _batch(env: EnvSource, count: int, seed: int | list[int]) -> TeamBatch:
    return TeamBatch(lambda: make_team_env(env), count, seed, FALLBACK_TIME_LIMIT)


def _check_fit(team: Team, env: Any) -> None:
    if list(map(str, env.possible_agents)) != team.names:
        raise UsageError(f"This env's agents are not the run's: {', '.join(team.names)[:200]}.")
    for agent, name in zip(team.agents, env.possible_agents, strict=True):
        seen, done = env.observation_space(name), env.action_space(name)
        check_fit(agent, SimpleNamespace(observation_space=seen, action_space=done))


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
        rows[k] = one_row(team.agents[k], obs[name])
    return places, rows
