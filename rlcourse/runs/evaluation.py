"""Scoring a policy: greedy actions, on episodes that training never saw."""

from typing import Any

import numpy as np

from rlcourse.core.agent import Agent
from rlcourse.core.env_batch import EnvBatch
from rlcourse.core.errors import UsageError
from rlcourse.navigation.agent import NavAgent
from rlcourse.core.settings import EnvSource
from rlcourse.core.spaces import describe_space
from rlcourse.teams.batch import TeamBatch
from rlcourse.teams.agents import Team
from rlcourse.envs.make import FALLBACK_TIME_LIMIT, make_env
from rlcourse.teams.envs import make_team_env
from rlcourse.navigation.tasks import Tasks
from rlcourse.runs import nav_scores
from rlcourse.runs.scores import Score, interval

MAX_EPISODES = 1000


def make_batch(env: EnvSource, count: int, seed: int | list[int], team: bool) -> Any:
    """An `EnvBatch`, or for a team a `TeamBatch`."""
    if team:
        return TeamBatch(lambda: make_team_env(env), count, seed, FALLBACK_TIME_LIMIT)
    return EnvBatch(lambda: make_env(env), count, seed)


def evaluate(
    agent: Agent | Team, env: EnvSource | Tasks, episodes: int | None = None, seed: int = 0
) -> Score:
    """Play one episode in each of `episodes` envs, by default 20.

    Taking the first episodes to finish in a few envs would favour the short ones. A navigator
    samples its actions, and by default plays from every start of each trained target.
    """
    if episodes is not None and not 2 <= episodes <= MAX_EPISODES:
        raise UsageError(f"episodes must be between 2 and {MAX_EPISODES}, not {episodes}.")
    check_seed(seed)
    if isinstance(agent, NavAgent) or isinstance(env, Tasks):
        tasks = env if isinstance(env, Tasks) else getattr(make_env(env).unwrapped, "tasks", None)
        if not (isinstance(tasks, Tasks) and isinstance(agent, NavAgent)):
            raise UsageError("A navigation run is scored on a navigation env. Give one, or none.")
        check_fit(agent, tasks)
        return nav_scores.score(agent, tasks, episodes=episodes, seed=seed)
    episodes = episodes or 20
    envs = make_batch(env, episodes, [seed, 1], isinstance(agent, Team))  # training's is [seed]
    try:
        check_fit(agent, envs.envs[0])
        running = np.arange(episodes)
        while len(running):
            if isinstance(agent, Team):
                over = envs.step(agent.act([o[running] for o in envs.obs]), running.tolist()).over
            else:
                step = envs.step(agent.act(envs.obs[running]), running.tolist())
                over = step.terminated | step.truncated
            running = running[~over]
    finally:
        envs.close()
    returns = np.array([episode[1] for episode in envs.episodes])
    return Score(float(returns.mean()), *interval(returns), tuple(returns.tolist()))


def check_seed(seed: int) -> None:
    if seed < 0:
        raise UsageError(f"seed must be at least 0, not {seed}.")


def check_fit(agent: Agent | Team, env: Any) -> None:
    """Refuse an env whose observations or actions are not of the kind the agent learned."""
    if isinstance(agent, Team) and list(map(str, env.possible_agents)) != agent.names:
        raise UsageError(f"This env's agents are not the run's: {', '.join(agent.names)[:200]}.")
    for name in ("observation_space", "action_space"):
        trained, given = agent.spec[name], getattr(env, name)
        if isinstance(agent, Team):
            pairs = list(zip(trained, map(given, env.possible_agents), strict=True))
        else:
            pairs = [(trained, given)]
        for spec, space in pairs:
            if _outline(spec) != _outline(describe_space(space)):
                raise UsageError(f"This env's {name} is not the one the run was trained on.")


def _outline(spec: dict[str, Any]) -> list[Any]:
    """A space's kind and sizes, without its bounds."""
    parts = [part[1] if spec["kind"] == "Dict" else part for part in spec.get("parts", ())]
    return [*(spec.get(key) for key in ("kind", "shape", "n", "nvec")), *map(_outline, parts)]
