"""An agent: its networks, and the translation between an env's spaces and their tensors.

Each kind of agent adds its networks, and says what its greedy action and its value are.
"""

import functools
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from rlcourse.core.devices import as_array, onto
from rlcourse.core.images import image_of, in_bytes
from rlcourse.core.networks import Actor, Critic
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

    def sample(self, obs: Tensor) -> Tensor:
        """The same, drawn at random, for an agent whose `actor` gives a distribution."""
        return self.actor(obs).sample()  # type: ignore[operator]

    def value(self, obs: Tensor) -> Tensor:
        """Prepared obs [N, obs_dim] -> the return [N] that the agent expects from there."""
        raise NotImplementedError

    @property
    def device(self) -> torch.device:
        layer: Any = self  # asked at every step, where `parameters` takes longer than a layer does
        while layer._modules:
            layer = next(iter(layer._modules.values()))
        return next(iter(layer._parameters.values() or self.parameters())).device

    def prepare(self, obs: np.ndarray, *, learn: bool = False) -> Tensor:
        """Flat observations [..., obs_dim] as network input. `learn` updates the normaliser."""
        return onto(self.device, self.normalized(obs, learn=learn))

    def normalized(self, obs: np.ndarray, *, learn: bool = False) -> np.ndarray:
        """The same, as a new float32 array."""
        if learn and self.normalize_obs:
            self.normalizer.update(obs)
        return np.array(self.normalizer(obs), np.float32)

    def random_actions(self, count: int) -> Tensor:
        """Uniform actions, [count] or [count, act_dim]."""
        if self.discrete:
            return torch.randint(self.act_dim, (count,), device=self.device)
        return torch.rand(count, self.act_dim, device=self.device) * 2 - 1

    def to_env(self, action: Tensor | np.ndarray) -> list[Any]:
        """The networks' actions [N] or [N, act_dim], as the N envs take them.

        A continuous action is clipped to [-1, 1] and stretched over the env's bounds here and
        nowhere else, so log-probabilities, critics and noise never meet the env's units.
        """
        space = self.action_space
        raw = action if isinstance(action, np.ndarray) else as_array(action)
        if isinstance(space, spaces.Discrete):
            return list(raw + space.start if space.start else raw)
        assert isinstance(space, spaces.Box)
        middle, half = self._stretch
        stretched = middle + raw.reshape(-1, *space.shape) * half
        return list(np.minimum(np.maximum(stretched, space.low), space.high).astype(space.dtype))

    @functools.cached_property
    def _stretch(self) -> tuple[np.ndarray, np.ndarray]:
        space = self.action_space
        assert isinstance(space, spaces.Box)
        bounded = space.bounded_below & space.bounded_above
        low, high = np.where(bounded, space.low, -1), np.where(bounded, space.high, 1)
        return (high + low) / 2, (high - low) / 2

    @torch.no_grad()
    def act(self, obs: np.ndarray) -> list[Any]:
        """The greedy action for each row of raw obs [N, obs_dim], ready for the env."""
        return self.to_env(self.greedy(self.prepare(obs)))


class ActorCritic(Agent):
    """A stochastic policy and a state-value function: the policy-gradient family's agent."""

    KIND = "actor-critic"

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        hidden: tuple[int, ...] = (64, 64),
        normalize_obs: bool = True,
        value_scale: float = 1.0,
    ) -> None:
        super().__init__(
            observation_space, action_space, normalize_obs, hidden=hidden, value_scale=value_scale
        )
        self.actor = Actor(self.obs_dim, self.act_dim, hidden, not self.discrete, self.image)
        self.critic = Critic(self.obs_dim, hidden, value_scale, self.image)

    def sample(self, obs: Tensor) -> Tensor:
        out = self.actor.net(obs)  # building the distribution would take longer than the network
        if self.actor.log_std is None:  # the largest logit, after Gumbel noise, is a softmax's draw
            return (out - torch.empty_like(out).exponential_().log_()).argmax(dim=-1)
        return out + self.actor.log_std.exp() * torch.randn_like(out)

    def greedy(self, obs: Tensor) -> Tensor:
        return self.actor(obs).mode

    def value(self, obs: Tensor) -> Tensor:
        return self.critic(obs)
