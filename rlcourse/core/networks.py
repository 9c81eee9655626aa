"""The policy-gradient family's agent: an actor and a critic, which share no weights."""

import itertools
import math

import torch
from gymnasium import Space
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution, Independent, Normal

from rlcourse.core.agent import Agent
from rlcourse.core.images import Image, front


def mlp(sizes: list[int], output_gain: float, image: Image | None = None) -> nn.Sequential:
    """Linear layers of the given sizes with tanh between them, initialised orthogonally."""
    layers, sizes = front(sizes, image)
    for number, (n_in, n_out) in enumerate(itertools.pairwise(sizes), start=2):
        layer = nn.Linear(n_in, n_out)
        nn.init.orthogonal_(layer.weight, output_gain if number == len(sizes) else math.sqrt(2))
        nn.init.zeros_(layer.bias)
        layers += [layer, nn.Tanh()]
    return nn.Sequential(*layers[:-1])


class Actor(nn.Module):
    """The policy: a categorical over `outputs` actions, or a Gaussian in `outputs` dimensions."""

    def __init__(
        self,
        obs_dim: int,
        outputs: int,
        hidden: tuple[int, ...],
        continuous: bool,
        image: Image | None = None,
    ):
        super().__init__()
        # A small last layer makes the first policy nearly uniform, so that it explores.
        self.net = mlp([obs_dim, *hidden, outputs], output_gain=0.01, image=image)
        self.log_std = nn.Parameter(torch.zeros(outputs)) if continuous else None

    def forward(self, obs: Tensor) -> Distribution:
        """obs [..., obs_dim] -> a distribution whose log_prob and entropy have shape [...]."""
        out = self.net(obs)
        if self.log_std is None:
            return Categorical(logits=out, validate_args=False)
        # Independent sums over the action's dimensions: one log-probability an action.
        normal = Normal(out, self.log_std.exp(), validate_args=False)
        return Independent(normal, 1, validate_args=False)


class Critic(nn.Module):
    """The state-value function, counted in units of `scale`.

    A small tanh network reaches a value of 100 quickest by saturating its units, and then it
    cannot tell states apart. A larger unit keeps its outputs near 1.
    """

    def __init__(
        self, obs_dim: int, hidden: tuple[int, ...], scale: float = 1.0, image: Image | None = None
    ):
        super().__init__()
        self.net = mlp([obs_dim, *hidden, 1], output_gain=1 / scale, image=image)
        self.scale = scale

    def forward(self, obs: Tensor) -> Tensor:
        """obs [..., obs_dim] -> value [...]. Left as [..., 1], it would broadcast silently."""
        return self.net(obs).squeeze(-1) * self.scale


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

    def greedy(self, obs: Tensor) -> Tensor:
        return self.actor(obs).mode

    def value(self, obs: Tensor) -> Tensor:
        return self.critic(obs)
