"""An agent: its networks, and the translation between an env's spaces and their tensors.

Each kind of agent adds its networks, and says what its greedy action and its value are.
"""

import functools
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from rlcourse.core.images import image_of, in_bytes
from rlcourse.core.normalizer import RunningNormalizer
from rlcourse.core.spaces import describe_space


class Agent(nn.Module):
    """All that training learns. `spec` holds the arguments that rebuild it."""

    KIND: ClassVar[str]

    def __init__(
        self, observation_space: Space, action_space: Space, normalize_obs: bool, **options: Any
    ) -> None:
        super().__init__()
        self.spec: dict[str, Any] = {
            "kind": self.KIND,
            "observation_space": describe_space(observation_space),
            "action_space": describe_space(action_space),
            "normalize_obs": normalize_obs,
            **options,
        }
        self.observation_space, self.action_space = observation_space, action_space
        self.obs_dim, self.act_dim = spaces.flatdim(observation_space), spaces.flatdim(action_space)
        self.discrete = isinstance(action_space, spaces.Discrete)
        self.normalize_obs = normalize_obs
        self.normalizer = RunningNormalizer(self.obs_dim)
        self.image = image_of(observation_space)
        if self.image and in_bytes(observation_space):  # their range is known, and becomes [-1, 1]
            self.normalize_obs = False
            self.normalizer.update(np.array([[0], [255]]))

    def greedy(self, obs: Tensor) -> Tensor:
        """Prepared obs [N, obs_dim] -> the best actions, [N] or [N, act_dim]."""
        raise NotImplementedError

    def value(self, obs: Tensor) -> Tensor:
        """Prepared obs [N, obs_dim] -> the return [N] that the agent expects from there."""
        raise NotImplementedError

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def prepare(self, obs: np.ndarray, *, learn: bool = False) -> Tensor:
        """Flat observations [..., obs_dim] as network input. `learn` updates the normaliser."""
        if learn and self.normalize_obs:
            self.normalizer.update(obs)
        return torch.tensor(self.normalizer(obs), dtype=torch.float32, device=self.device)

    def random_actions(self, count: int) -> Tensor:
        """Uniform actions, [count] or [count, act_dim]."""
        if self.discrete:
            return torch.randint(self.act_dim, (count,), device=self.device)
        return torch.rand(count, self.act_dim, device=self.device) * 2 - 1

    def to_env(self, action: Tensor) -> np.ndarray:
        """The networks' actions [N] or [N, act_dim], as the N envs take them.

        A continuous action is clipped to [-1, 1] and stretched over the env's bounds here and
        nowhere else, so log-probabilities, critics and noise never meet the env's units.
        """
        space, raw = self.action_space, action.numpy(force=True)
        if isinstance(space, spaces.Discrete):
            return raw + space.start
        assert isinstance(space, spaces.Box)
        middle, half = self._stretch
        stretched = middle + raw.reshape(-1, *space.shape) * half
        return stretched.clip(space.low, space.high).astype(space.dtype)

    @functools.cached_property
    def _stretch(self) -> tuple[np.ndarray, np.ndarray]:
        space = self.action_space
        assert isinstance(space, spaces.Box)
        bounded = space.bounded_below & space.bounded_above
        low, high = np.where(bounded, space.low, -1), np.where(bounded, space.high, 1)
        return (high + low) / 2, (high - low) / 2

    @torch.no_grad()
    def act(self, obs: np.ndarray) -> np.ndarray:
        """The greedy action for each row of raw obs [N, obs_dim], ready for the env."""
        return self.to_env(self.greedy(self.prepare(obs)))
