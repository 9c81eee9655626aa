"""What an expert saw and did: recorded from a run or the oracle, and kept in one file."""

import contextlib
import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
import torch
from gymnasium import Space, spaces

from rlcourse._system.errors import UsageError, first_line
from rlcourse._system.files import write_atomically
from rlcourse._system.formats import NewerFormatError, check_format
from rlcourse.core.agent import Agent, Memory
from rlcourse.core.settings import EnvSource
from rlcourse.core.spaces import describe_space, rebuild_space
from rlcourse.navigation.agent import NavAgent
from rlcourse.navigation.batch import NavBatch
from rlcourse.navigation.tasks import Tasks
from rlcourse.runs.evaluation import check_seed, envs_for, go_on
from rlcourse.runs.run import Run
from rlcourse.runs.scores import score_text

FORMAT = 1
MAX_EPISODES = 10_000
_KEY = "rlcourse.demonstrations"
_ARRAYS = ("obs", "action", "lengths", "returns")
_SPACES = ("observation_space", "action_space")


@dataclass(frozen=True, eq=False, repr=False)
class Demonstrations:
    """Whole episodes, laid end to end: B steps of E episodes, in the env's own units.

    Attributes:
        obs: [B, obs_dim] float32, flat and not normalised. Pictures stay uint8.
        action: [B] whole numbers, or [B, *shape] for a Box.
        lengths, returns: [E]. They describe the expert, and no learner reads them.
        source: Who acted, in words.
        tasks: For navigation, a hash of the floor plans and targets.
    """

    obs: np.ndarray
    action: np.ndarray
    lengths: np.ndarray
    returns: np.ndarray
    observation_space: Space
    action_space: Space
    source: str = "an expert"
    tasks: str = ""

    def __post_init__(self) -> None:
        space, steps = self.action_space, int(np.sum(self.lengths))
        if not isinstance(space, spaces.Discrete | spaces.Box):
            raise UsageError("action_space must be Discrete or a Box.")
        if not steps or np.min(self.lengths) < 1:
            raise UsageError("lengths must hold at least one episode, and no empty one.")
        episodes, width = np.size(self.lengths), spaces.flatdim(self.observation_space)
        shapes = (steps, width), (steps, *(space.shape or ())), (episodes,), (episodes,)
        for name, shape in zip(_ARRAYS, shapes, strict=True):
            if (array := np.asarray(getattr(self, name))).shape != shape:
                raise UsageError(f"{name} has shape {list(array.shape)}, not {list(shape)}.")
            if not np.isfinite(array).all():
                raise UsageError(f"{name} holds a number that is not finite.")
            if name == "obs" and array.dtype != np.uint8:
                array = array.astype(np.float32)
            object.__setattr__(self, name, array)
        if not _within(space, self.action):
            raise UsageError("action holds a value outside the action space.")

    def __len__(self) -> int:
        return len(self.obs)

    def __repr__(self) -> str:
        return (
            f"<Demonstrations by {self.source}: {len(self.lengths):,} episodes, {len(self):,} "
            f"steps, mean return {score_text(self.returns.mean())}>"
        )

    @classmethod
    def record(
        cls,
        expert: Run | Tasks,
        episodes: int | None = None,
        *,
        seed: int = 0,
        env: EnvSource | None = None,
    ) -> Self:
        """Episodes of a run's agent, or of the oracle on the trained targets of `Tasks`.

        The agent acts as in evaluation: greedily, but a navigator samples. By default there are
        20 episodes, or 100 for each navigation target. `env` replaces an ordinary run's own.
        """
        if not (isinstance(expert, Tasks) or isinstance(getattr(expert, "agent", None), Agent)):
            raise UsageError("An expert is one agent's run, or navigation tasks for the oracle.")
        if episodes is not None and not 1 <= episodes <= MAX_EPISODES:
            raise UsageError(f"episodes must be between 1 and {MAX_EPISODES}, not {episodes}.")
        check_seed(seed)
        seeds, rng = [seed, 3], np.random.default_rng([seed, 4])  # not those of training or scoring
        agent: Any = None
        source = "the oracle"
        if isinstance(expert, Run):
            agent, source = expert.agent, f"{expert.algo} seed {expert.config['seed']}"
        if isinstance(expert, Run) and not isinstance(agent, NavAgent):
            envs = envs_for(agent, expert.env_for(env), episodes or 20, seeds)
            with contextlib.closing(envs):
                arrays = _play(envs, lambda on, memory: agent.act(envs.obs[on], memory))
            return cls(*arrays, envs.observation_space, envs.action_space, source)

        if env is not None:
            raise UsageError("A navigator is recorded on its own tasks. Give no env.")
        tasks = expert if isinstance(expert, Tasks) else expert.tasks
        walkers = NavBatch(tasks, episodes or min(100 * len(tasks.trained), MAX_EPISODES), seeds)

        @torch.no_grad()
        def act(on: np.ndarray, memory: Memory) -> np.ndarray:
            if agent is None:
                return oracle_actions(walkers, rng)[on]
            return _draw(agent.actor(agent.prepare(walkers.obs[on])).probs.cpu().numpy(), rng)

        arrays = _play(walkers, act)
        return cls(*arrays, tasks.observation_space, tasks.action_space, source, tasks_hash(tasks))

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write a new safetensors file, all of it or nothing."""
        if (path := Path(path).expanduser()).exists():
            raise UsageError(f"{path} already exists. Choose a new name.")
        arrays = {name: np.ascontiguousarray(getattr(self, name)) for name in _ARRAYS}
        facts = {"format": FORMAT, "source": self.source, "tasks": self.tasks}
        facts |= {name: describe_space(getattr(self, name)) for name in _SPACES}
        facts["sha256"] = {name: _sha256(array) for name, array in arrays.items()}
        try:
            write_atomically(path, safetensors.numpy.save(arrays, {_KEY: json.dumps(facts)}))
        except OSError as error:
            raise UsageError(f"Cannot write {path}: {error.strerror}. Choose another.") from error
        return path

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a saved file. Nothing is unpickled."""
        if not (path := Path(path).expanduser()).is_file():
            raise UsageError(f"{path} is not a file. Give one that `rlcourse record` wrote.")
        try:
            with safetensors.safe_open(path, "numpy") as file:
                facts = json.loads((file.metadata() or {})[_KEY])
                check_format(facts["format"], FORMAT, path)
                fields: dict[str, Any] = {n: file.get_tensor(n) for n in _ARRAYS}
                for name, array in fields.items():
                    if _sha256(array) != facts["sha256"][name]:
                        raise ValueError(f"{name} fails its checksum")
                fields |= {name: rebuild_space(facts[name]) for name in _SPACES}
                return cls(**fields, source=str(facts["source"]), tasks=str(facts["tasks"]))
        except NewerFormatError:
            raise
        except Exception as error:  # whatever a damaged file makes a parser raise
            cause = f"{error} is missing" if isinstance(error, KeyError) else first_line(error)
            raise UsageError(
                f"{path} is damaged, or holds no demonstrations: {cause}. Record them again."
            ) from error


def oracle_actions(walkers: NavBatch, rng: np.random.Generator) -> np.ndarray:
    """[N]: each walker's first step on one of its shortest paths, all of them equally likely."""
    return _draw(walkers.tasks.oracle(walkers.scene, walkers.state, walkers.goal), rng)


def tasks_hash(tasks: Tasks) -> str:
    """Other rooms have the same spaces, so the spaces alone cannot tell a wrong expert."""
    plans = [[scene.graph.tolist() for scene in tasks.scenes], np.array(tasks.trained).tolist()]
    return hashlib.sha256(json.dumps(plans).encode()).hexdigest()


def _draw(probs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """[N, A] -> [N]. An action of probability 0 is never drawn, however the sums round."""
    total = probs.cumsum(axis=1, dtype=float)
    return (total <= rng.random((len(probs), 1)) * total[:, -1:]).sum(axis=1)


def _play(
    envs: Any, act: Callable[[np.ndarray, Memory], np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """One episode in each env, since the first to finish in a few would be the short ones."""
    on, rows, memory = np.arange(len(envs)), [], Memory()
    width = spaces.flatdim(envs.observation_space)  # without an action mask
    while len(on):
        obs, action = envs.obs[on, :width], act(on, memory)
        envs.step(action.tolist() if action.ndim == 1 else action, on)
        rows.append((on, obs, action))
        on = go_on(on, ~envs.ended[on], memory)
    owner, obs, action = map(np.concatenate, zip(*rows, strict=True))
    order = owner.argsort(kind="stable")
    return obs[order], action[order], np.bincount(owner), envs.returns


def _within(space: spaces.Discrete | spaces.Box, action: np.ndarray) -> bool:
    if isinstance(space, spaces.Discrete):
        return bool(np.isin(action, space.start + np.arange(space.n)).all())
    return bool(((space.low <= action) & (action <= space.high)).all())


def _sha256(array: np.ndarray) -> str:
    return hashlib.sha256(array.dtype.str.encode() + array.tobytes()).hexdigest()
