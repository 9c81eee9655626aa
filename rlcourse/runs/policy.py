"""An agent's greedy policy as one plain module, from raw observations to the env's actions."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from rlcourse._system.errors import UsageError
from rlcourse.core.agent import Agent
from rlcourse.core.masks import mask_in


class Policy(nn.Module):
    """A frozen copy on the CPU, with the normalisation before it and the action scaling after."""

    mean: Tensor
    deviation: Tensor
    middle: Tensor
    unit: Tensor
    low: Tensor
    high: Tensor

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self.agent = copy.deepcopy(agent).cpu()
        for name in {"critic", "v"} & dict(self.agent.named_children()).keys():
            delattr(self.agent, name)
        space, normalizer = agent.action_space, agent.normalizer
        self.normalizes, self.dtype = normalizer.count > 0, _dtype(space)
        constants = {"mean": normalizer.mean, "deviation": np.sqrt(normalizer.var + 1e-8)}
        for name, array in constants.items():
            self.register_buffer(name, torch.tensor(array, dtype=torch.float32))
        if isinstance(space, spaces.Box) and agent.stretch is not None:
            middle, half = agent.stretch
            constants = {"middle": middle, "unit": half, "low": space.low, "high": space.high}
        else:
            constants = {"low": np.asarray(getattr(space, "start", 0))}
        for name, array in constants.items():
            self.register_buffer(name, torch.tensor(array).to(self.dtype))
        self.requires_grad_(False).eval()

    def forward(self, obs: Any, mask: Tensor | None = None, memory: Tensor | None = None) -> Any:
        """obs [B, ...], or a dict or a tuple of such -> actions [B, ...].

        With action masks it needs mask [B, A], unless that is in `obs`. A recurrent policy also
        takes its memory [B, M], zeros at an episode's start, and returns the next with the actions.
        """
        agent = self.agent
        x = _flat(agent.observation_space, obs)
        if agent.mask_dim:
            if (mask := mask_in(obs) if mask is None else mask) is None:
                raise UsageError("This policy learned with action masks. Give it mask [B, A].")
            x = torch.cat([x, mask.flatten(1).float()], dim=1)
        if self.normalizes:
            x = ((x - self.mean) / self.deviation).clamp(-10, 10)
        held = None if memory is None else {"state": memory}
        action = agent.greedy(agent.recall(x, held)).reshape(-1, *agent.action_space.shape or ())
        if agent.choices:
            action = action.to(self.dtype) + self.low
        else:
            action = (self.middle + action.to(self.dtype) * self.unit).clamp(self.low, self.high)
        return action if held is None else (action, held["state"])

    def example(self) -> tuple[Any, dict[str, Tensor]]:
        """A batch of 2 for `forward`: the observations, and its keywords."""
        obs, more = _example(self.agent.observation_space), {}
        if self.agent.mask_dim and mask_in(obs) is None:
            more["mask"] = torch.ones(2, self.agent.mask_dim, dtype=torch.bool)
        if self.agent.memory_dim:
            more["memory"] = torch.zeros(2, self.agent.memory_dim)
        return obs, more


class TeamPolicy(nn.Module):
    """Observations [B, ...] by agent -> actions [B, ...] by agent."""

    def __init__(self, agents: Mapping[str, Agent]) -> None:
        super().__init__()
        self.names = list(agents)
        self.members: Any = nn.ModuleList(map(Policy, agents.values()))
        self.eval()

    def forward(self, obs: Mapping[str, Any]) -> dict[str, Tensor]:
        pairs = zip(self.names, self.members, strict=True)
        return {name: member(obs[name]) for name, member in pairs if name in obs}

    def example(self) -> tuple[Any, dict[str, Tensor]]:
        return {n: p.example()[0] for n, p in zip(self.names, self.members, strict=True)}, {}


def _flat(space: Space, obs: Any) -> Tensor:
    """As Gymnasium's `flatten`, for a batch of tensors: [B, flatdim]."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        return torch.cat([_flat(part, obs[key]) for key, part in parts], dim=1)
    obs = obs if isinstance(obs, Tensor) else torch.as_tensor(obs)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
        columns = obs.reshape(-1, len(sizes)).long().split(1, dim=1)
        each = zip(columns, np.ravel(space.start).tolist(), sizes, strict=True)
        one_hot = [x == torch.arange(low, low + n, device=x.device) for x, low, n in each]
        return torch.cat(one_hot, dim=1).float()
    if tuple(obs.shape[1:]) != space.shape:
        shape = ", ".join(map(str, ("B", *(space.shape or ()))))
        raise UsageError(f"The policy takes a batch of shape [{shape}], not {list(obs.shape)}.")
    return obs.reshape(-1, spaces.flatdim(space)).float()


def _example(space: Space) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _example(part) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(_example, space))
    return torch.zeros(2, *(space.shape or ()), dtype=_dtype(space))


def _dtype(space: Space) -> torch.dtype:
    return torch.from_numpy(np.empty(0, space.dtype)).dtype
