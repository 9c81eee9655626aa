"""Where an imitator's examples come from: the oracle as it walks, or demonstrations."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from rlcourse._system.errors import UsageError
from rlcourse.core.agent import Agent
from rlcourse.core.settings import Settings
from rlcourse.envs.recipes import Recipe
from rlcourse.imitation.demonstrations import Demonstrations, oracle_actions, tasks_hash
from rlcourse.navigation.agent import NavAgent
from rlcourse.navigation.batch import NavBatch
from rlcourse.runs.evaluation import check_fit
from rlcourse.runs.run import Run


def find_demonstrations(
    expert: str, given: Demonstrations | None, config: Settings, agent: Agent, envs: Any
) -> Demonstrations | None:
    """Those given, or those of the run folder or file `expert`. None stands for the oracle."""
    navigates, path = isinstance(envs, NavBatch), Path(expert).expanduser()
    if not isinstance(given, Demonstrations | None):
        raise UsageError("demonstrations must be Demonstrations: try Demonstrations.record(run).")
    if given is not None and expert:
        raise UsageError("Give expert or demonstrations, not both.")
    if given is None and not expert:
        if navigates:
            return None
        raise UsageError(
            "Only navigation has an oracle. Set expert to a saved run or a demonstrations file."
        )
    if not path.exists():
        raise UsageError(f"There is no expert at {path}. Give a saved run or demonstrations file.")

    found = given if given is not None else Run.load(path) if path.is_dir() else None
    found = Demonstrations.load(path) if found is None else found
    name = expert or "given"
    if isinstance(found, Run):
        if not isinstance(found.agent, Agent):
            raise _misfit(name, "it is a team")
        _check_spaces(agent, found.agent, name)
        if navigates and not isinstance(found.agent, NavAgent):
            raise _misfit(name, "it is no navigator")
        env = None if isinstance(found.agent, NavAgent) else _whole(config)
        found = Demonstrations.record(found, seed=config.seed, env=env)
    _check_spaces(agent, found, name)
    if navigates and found.tasks not in ("", tasks_hash(envs.tasks)):
        raise _misfit(name, "it learned other scenes or targets")
    return found


def _whole(config: Settings) -> Recipe:
    """The imitator's env, which the expert's wrappers must not go around."""
    return Recipe(config.env, config.env_kwargs, config.wrappers)


def _misfit(name: str, cause: str) -> UsageError:
    return UsageError(f"The expert {name} does not fit this env: {cause}. Choose another.")


def _check_spaces(agent: Agent, expert: Agent | Demonstrations, name: str) -> None:
    try:
        check_fit(agent, expert)
    except UsageError:
        raise _misfit(name, "its observations or actions are of another kind") from None
    if expert.action_space != agent.action_space:
        raise _misfit(name, "its actions have another range")


def expert_batches(
    demonstrations: Demonstrations | None, agent: Agent, envs: Any, steps: int, seed: list[int]
) -> Iterator[tuple[Tensor, Tensor]]:
    """Flat obs and actions without end, as many at a time as `steps` steps of `envs` give.

    They come in the units of the agent's networks. The oracle walks whole episodes of its own,
    from the same starts as the agent, and they run on from one batch to the next.
    """
    rng = np.random.default_rng([*seed, 1])
    if demonstrations is not None:
        while True:
            rows = rng.integers(len(demonstrations), size=steps * len(envs))
            obs, action = demonstrations.obs[rows], demonstrations.action[rows]
            yield agent.prepare(obs), from_env(agent, action)
    walkers = NavBatch(envs.tasks, len(envs), [*seed, 2])
    while True:
        seen, done = [], []
        for _ in range(steps):
            seen.append(walkers.obs)
            done.append(oracle_actions(walkers, rng))
            walkers.step(done[-1])
        walkers.episodes.clear()
        yield agent.prepare(np.concatenate(seen)), from_env(agent, np.concatenate(done))


def from_env(agent: Agent, action: Any) -> Tensor:
    """The inverse of `agent.to_env`: B of the env's actions -> [B] or [B, act_dim]."""
    space, action = agent.action_space, np.asarray(action)
    if isinstance(space, spaces.Discrete):
        return torch.tensor(action - space.start, dtype=torch.long, device=agent.device)
    assert agent.stretch is not None
    middle, half = agent.stretch
    unit = (action - middle) / np.where(half > 0, half, 1)
    return torch.tensor(unit.reshape(len(action), -1), dtype=torch.float32, device=agent.device)
