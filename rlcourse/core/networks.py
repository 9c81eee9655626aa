"""The two networks of the policy-gradient family. They share no weights."""

import copy
import itertools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution, Independent, Normal
from torch.nn.functional import linear

from rlcourse.core.images import Image, front

Network = TypeVar("Network", bound=nn.Module)
_IN_PLACE: dict[type | None, Any] = {nn.ReLU: torch.relu_, nn.Tanh: torch.tanh_}


class Layers(nn.Sequential):
    """`nn.Sequential`, but quicker: calling a small layer takes longer than its arithmetic."""

    def forward(self, input: Tensor) -> Tensor:
        x, private = input, False  # private: nobody else holds x, so it may be overwritten
        for layer in self:
            kind = None if hooked(layer) else type(layer)
            if kind is nn.Linear:
                own: dict[str, Any] = layer._parameters
                x = linear(x, own["weight"], own["bias"])
            elif private and kind in _IN_PLACE:
                x = _IN_PLACE[kind](x)
            else:
                x = layer(x)
            private = kind is nn.Linear
        return x


def hooked(layer: nn.Module) -> bool:
    """Whether a hook is registered on it, so that no shortcut may pass it by."""
    own = layer.__dict__  # a module's attributes are slow to look up
    forward = own["_forward_pre_hooks"] or own["_forward_hooks"]
    return bool(forward or own["_backward_pre_hooks"] or own["_backward_hooks"])


def in_units(value: Tensor, scale: float) -> Tensor:
    return value if scale == 1 else value * scale


def mlp(sizes: list[int], output_gain: float, image: Image | None = None) -> Layers:
    """Linear layers of the given sizes with tanh between them, initialised orthogonally."""
    layers, sizes = front(sizes, image)
    for number, (n_in, n_out) in enumerate(itertools.pairwise(sizes), start=2):
        layer = nn.Linear(n_in, n_out)
        nn.init.orthogonal_(layer.weight, output_gain if number == len(sizes) else math.sqrt(2))
        nn.init.zeros_(layer.bias)
        layers += [layer, nn.Tanh()]
    return Layers(*layers[:-1])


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
        return _distribution(self.net(obs), self.log_std)

    @torch.no_grad()
    def as_it_stands(self, obs: Tensor) -> Callable[[Tensor], Distribution]:
        """obs [B, obs_dim] -> a function from row numbers to the present policy in those rows."""
        out, log_std = self.net(obs), None if self.log_std is None else self.log_std.clone()
        return lambda index: _distribution(
            out.index_select(0, torch.as_tensor(index, device=out.device)), log_std
        )


class Softmax(Categorical):
    """`Categorical(logits=logits)` for finite logits [..., A], in a third of the operations."""

    def __init__(self, logits: Tensor) -> None:
        self.logits = self._param = logits.log_softmax(dim=-1)
        self._num_events = logits.shape[-1]
        Distribution.__init__(self, logits.shape[:-1], validate_args=False)

    def log_prob(self, value: Tensor) -> Tensor:
        if value.shape != self.batch_shape:
            return super().log_prob(value)
        return self.logits.gather(-1, value.long().unsqueeze(-1)).squeeze(-1)

    def entropy(self) -> Tensor:
        return -(self.logits.exp() * self.logits).sum(dim=-1)


def _distribution(out: Tensor, log_std: Tensor | None) -> Distribution:
    if log_std is None:
        return Softmax(out)
    # Independent sums over the action's dimensions: one log-probability an action.
    normal = Normal(out, log_std.exp(), validate_args=False)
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
        return in_units(self.net(obs).squeeze(-1), self.scale)


def frozen_copy(network: Network) -> Network:
    """An old policy or a target: the same weights in memory of its own, and no gradient."""
    return copy.deepcopy(network).requires_grad_(False)
