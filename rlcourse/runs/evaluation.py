"""Scoring a policy: greedy actions, on episodes that training never saw."""

import contextlib
from typing import Any

import numpy as np

from rlcourse._system.errors import UsageError
from rlcourse.core.agent import Agent
from rlcourse.core.settings import EnvSource
from rlcourse.core.spaces import describe_space
from rlcourse.envs.make import make_envs
from rlcourse.runs.scores import Score

EPISODES, MAX_EPISODES = 20, 1000


def evaluate(agent: Agent, env: EnvSource, episodes: int | None = None, seed: int = 0) -> Score:
    """Play one episode in each of `episodes` envs, by default 20.

    Taking the first episodes to finish in a few envs would favour the short ones.
    """
    # Training's seed is [seed], so these episodes are fresh.
    with contextlib.closing(make_envs(env, episodes or EPISODES, [seed, 1])) as envs:
        check_fit(agent, envs)
        running = np.arange(len(envs))
        while len(running):
            envs.step(agent.act(envs.obs[running]), running)
            running = running[~envs.ended[running]]
    return Score.of([episode[1] for episode in envs.episodes])


def check_episodes(episodes: int | None) -> None:
    if episodes is not None and not 2 <= episodes <= MAX_EPISODES:
        raise UsageError(f"episodes must be between 2 and {MAX_EPISODES}, not {episodes}.")


def check_seed(seed: int) -> None:
    if seed < 0:
        raise UsageError(f"seed must be at least 0, not {seed}.")


def check_fit(agent: Agent, env: Any) -> None:
    """Refuse an env whose observations or actions are not of the kind the agent learned."""
    for name in ("observation_space", "action_space"):
        if _outline(agent.spec[name]) != _outline(describe_space(getattr(env, name))):
            raise UsageError(f"This env's {name} is not the one the run was trained on.")


def _outline(spec: dict[str, Any]) -> list[Any]:
    """A space's kind and sizes, without its bounds."""
    parts = [part[1] if spec["kind"] == "Dict" else part for part in spec.get("parts", ())]
    return [*(spec.get(key) for key in ("kind", "shape", "n", "nvec")), *map(_outline, parts)]
