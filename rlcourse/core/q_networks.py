"""The networks and agents of the algorithms that learn from replay.

Values are counted in units of `scale`. Target networks belong to the loop, and are not saved.
"""

import itertools
from typing import Any

import torch
from gymnasium import Space
from torch import Tensor, nn

from rlcourse.core.agent import Agent
from rlcourse.core.encoders import Encoder, front
from rlcourse.core.masks import masked

LOG_STD_RANGE = (-20, 2)


def relu_mlp(sizes: list[int], encoder: Encoder | None = None) -> nn.Sequential:
    """Linear layers of these sizes with ReLU between them, which large values cannot saturate."""
    layers, sizes = front(sizes, encoder)
    for n_in, n_out in itertools.pairwise(sizes):
        layers += [nn.Linear(n_in, n_out), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def dueling_q(value: Tensor, advantage: Tensor) -> Tensor:
    """Q [B, A] from a state's value [B] and its advantages [B, A] (Wang et al., 2016).

    Without the mean, a constant could move freely between the two, and neither would be pinned.
    """
    return value.unsqueeze(-1) + advantage - advantage.mean(dim=-1, keepdim=True)


class QNetwork(nn.Module):
    """The value of every discrete action at once."""

    def __init__(
        self,
        obs_dim: int,
        actions: int,
        hidden: tuple[int, ...],
        scale: float,
        dueling: bool,
        encoder: Encoder | None = None,
        masks: bool = False,
    ) -> None:
        super().__init__()
        self.net = relu_mlp([obs_dim, *hidden, actions + dueling], encoder)
        self.scale, self.dueling, self.masks = scale, dueling, masks

    def forward(self, obs: Tensor) -> Tensor:
        """obs [B, obs_dim] -> q [B, A]. No maximum ever picks an action that is forbidden."""
        out = self.net(obs) * self.scale
        q = dueling_q(out[..., 0], out[..., 1:]) if self.dueling else out
        return masked(q, obs) if self.masks else q


class ValueNetwork(nn.Module):
    """One value for its inputs laid side by side: Q(obs, action), or V(obs)."""

    def __init__(
        self, inputs: int, hidden: tuple[int, ...], scale: float, encoder: Encoder | None = None
    ) -> None:
        super().__init__()
        self.net = relu_mlp([inputs, *hidden, 1], encoder)
        self.scale = scale

    def forward(self, *inputs: Tensor) -> Tensor:
        """Tensors [B, ...] -> value [B]. Left as [B, 1], it would broadcast silently."""
        joined = torch.cat(inputs, dim=-1).float()  # a learner's rule may answer in float64
        return self.net(joined).squeeze(-1) * self.scale


class Critics(nn.ModuleList):
    """C value networks with weights of their own, asked together."""

    def forward(self, *inputs: Tensor) -> Tensor:
        """Tensors [B, ...] -> values [C, B]."""
        return torch.stack([critic(*inputs) for critic in self])


class StackedCritics(nn.Module):
    """The same function as `critics`, in half the time: one batched product for each layer."""

    def __init__(self, critics: Critics) -> None:
        super().__init__()
        members = [critic for critic in critics if isinstance(critic, ValueNetwork)]
        self.count, self.scale = len(members), members[0].scale
        self.layers: Any = nn.ModuleList()
        for twins in zip(*(member.net[::2] for member in members), strict=True):
            weight = torch.stack([twin.weight.detach().T for twin in twins])  # [C, in, out]
            bias = torch.stack([twin.bias.detach()[None] for twin in twins])  # [C, 1, out]
            self.layers.append(nn.ParameterDict([("weight", weight), ("bias", bias)]))

    def forward(self, *inputs: Tensor) -> Tensor:
        """Tensors [B, ...] -> values [C, B]."""
        x = torch.cat(inputs, dim=-1).float().expand(self.count, -1, -1)
        for depth, layer in enumerate(self.layers):
            x = torch.baddbmm(layer["bias"], x.relu() if depth else x, layer["weight"])
        return x.squeeze(-1) * self.scale


class GaussianActor(nn.Module):
    """A Gaussian whose width depends on the state. Its samples are squashed by tanh."""

    def __init__(
        self, obs_dim: int, act_dim: int, hidden: tuple[int, ...], encoder: Encoder | None = None
    ) -> None:
        super().__init__()
        self.net = relu_mlp([obs_dim, *hidden, 2 * act_dim], encoder)

    def forward(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        """obs [B, obs_dim] -> mean and log_std, each [B, act_dim]."""
        mean, log_std = self.net(obs).chunk(2, dim=-1)
        return mean, log_std.clamp(*LOG_STD_RANGE)


class QAgent(Agent):
    """DQN's agent: a Q network, and no other policy than its largest output."""

    KIND = "q"

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        hidden: tuple[int, ...],
        normalize_obs: bool,
        value_scale: float,
        dueling: bool,
        **options: Any,
    ) -> None:
        options |= {"hidden": hidden, "value_scale": value_scale, "dueling": dueling}
        super().__init__(observation_space, action_space, normalize_obs, **options)
        self.q = QNetwork(
            self.obs_dim,
            self.act_dim,
            hidden,
            value_scale,
            dueling,
            self.encoder,
            bool(self.mask_dim),
        )

    def greedy(self, obs: Tensor) -> Tensor:
        return self.q(obs).argmax(dim=-1)

    def value(self, obs: Tensor) -> Tensor:
        return self.q(obs).amax(dim=-1)


class DeterministicAgent(Agent):
    """DDPG's and TD3's agent: an actor that names one action in [-1, 1], and its critics."""

    KIND = "deterministic"

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        hidden: tuple[int, ...],
        normalize_obs: bool,
        value_scale: float,
        critics: int,
        **options: Any,
    ) -> None:
        options |= {"hidden": hidden, "value_scale": value_scale, "critics": critics}
        super().__init__(observation_space, action_space, normalize_obs, **options)
        self.actor = relu_mlp([self.obs_dim, *hidden, self.act_dim], self.encoder).append(nn.Tanh())
        inputs = self.obs_dim + self.act_dim
        self.critic = Critics(
            ValueNetwork(inputs, hidden, value_scale, self.encoder) for _ in range(critics)
        )

    def greedy(self, obs: Tensor) -> Tensor:
        return self.actor(obs)

    def value(self, obs: Tensor) -> Tensor:
        return self.critic(obs, self.greedy(obs)).amin(dim=0)


class SoftAgent(Agent):
    """SAC's agent: a squashed Gaussian actor, its critics, and in the first version a V network."""

    KIND = "soft"

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        hidden: tuple[int, ...],
        normalize_obs: bool,
        value_scale: float,
        critics: int,
        with_v: bool,
        **options: Any,
    ) -> None:
        options |= {"hidden": hidden, "value_scale": value_scale, "critics": critics}
        super().__init__(observation_space, action_space, normalize_obs, with_v=with_v, **options)
        self.actor = GaussianActor(self.obs_dim, self.act_dim, hidden, self.encoder)
        inputs = self.obs_dim + self.act_dim
        twins = Critics(
            ValueNetwork(inputs, hidden, value_scale, self.encoder) for _ in range(critics)
        )
        self.critic: Any = twins if with_v or self.encoder else StackedCritics(twins)
        if with_v:
            self.v = ValueNetwork(self.obs_dim, hidden, value_scale, self.encoder)

    def greedy(self, obs: Tensor) -> Tensor:
        mean, _ = self.actor(obs)
        return mean.tanh()

    def sample(self, obs: Tensor) -> Tensor:
        mean, log_std = self.actor(obs)
        return torch.normal(mean, log_std.exp()).tanh()

    def value(self, obs: Tensor) -> Tensor:
        return self.critic(obs, self.greedy(obs)).amin(dim=0)
