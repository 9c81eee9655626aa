"""Training, scoring and asking a team. Its envs and its answers go by agent."""

import contextlib
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from gymnasium import Space

from rlcourse._system.errors import UsageError, unknown
from rlcourse.core.agent import Memory
from rlcourse.core.settings import EnvSource, Settings
from rlcourse.envs.make import FALLBACK_TIME_LIMIT
from rlcourse.runs.evaluation import EPISODES, check_fit
from rlcourse.runs.observations import rows_of
from rlcourse.runs.policy import TeamPolicy
from rlcourse.runs.run import Run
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

    def act(
        self, obs: Any, *, mask: Any = None, memory: Memory | None = None, sample: bool = False
    ) -> dict[Any, Any]:
        actions = {}
        for name, k in _places(self.agent, obs).items():
            rows, batch = rows_of(self.agent.agents[k], obs[name], mask)
            chosen = self.agent.agents[k].act(rows, memory, sample)
            actions[name] = chosen if batch else chosen[0]
        return actions

    @torch.no_grad()
    def value(
        self, obs: Any, *, mask: Any = None, memory: Memory | None = None
    ) -> dict[Any, float]:
        team = self.agent
        places, flat = _places(team, obs), [np.zeros((1, a.obs_dim)) for a in team.agents]
        for name, k in places.items():
            flat[k], batch = rows_of(team.agents[k], obs[name], mask)
            if batch:
                raise UsageError("A team's value takes one observation for each agent.")
        present = [[k in places.values()] for k in range(len(flat))]
        seen = [agent.prepare(row) for agent, row in zip(team.agents, flat, strict=True)]
        values = team.values(seen, torch.tensor(present, device=team.device))
        return {name: values[k].item() for name, k in places.items()}

    def policy(self) -> torch.nn.Module:
        return TeamPolicy(dict(zip(self.agent.names, self.agent.agents, strict=True)))

    def _evaluate(self, env: EnvSource, episodes: int | None, seed: int) -> Score:
        return evaluate(self.agent, env, episodes, seed)

    def check_fit(self, env: Any) -> None:
        _check_fit(self.agent, env)

    def play(self, env: Any, seed: int) -> Iterator[float]:
        obs, _ = env.reset(seed=seed)
        yield 0.0
        while env.agents:
            obs, rewards, *_ = env.step(self.act({name: obs[name] for name in env.agents}))
            yield float(sum(rewards.values())) / len(env.possible_agents)


class TeamTraining(Training[Learner]):
    RUN = TeamRun

    @classmethod
    def make_envs(
        cls, config: Settings, seed: int | list[int], vectorize: bool = False
    ) -> TeamBatch:
        return _batch(cls.env_source(config), config.num_envs, seed)

    @staticmethod
    def action_spaces(envs: Any) -> list[Space]:
        return list(envs.action_space.values())

    def evaluate(self) -> Score:
        agent: Any = self.agent
        return evaluate(agent, self.env_source(self.config), seed=self.config.seed)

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


def _places(team: Team, obs: Any) -> dict[Any, int]:
    """Each given agent's place in the team."""
    if not isinstance(obs, Mapping):
        raise UsageError(f"Give a dict of observations by agent, not {type(obs).__name__}.")
    # PettingZoo lets an env add keys that are no agents.
    places = {name: team.names.index(str(name)) for name in obs if str(name) in team.names}
    if obs and not places:
        raise unknown("agent", str(next(iter(obs))), team.names)
    return places
