"""What both SACs share: a Gaussian squashed into [-1, 1] by tanh, and values that count entropy.

Densities are those of the action in [-1, 1]. The stretch to an env's bounds would only add a
constant, so an entropy means the same in every env, whatever its units.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from rlcourse.core.returns import same_shape

__all__ = ["reparameterized_loss", "sample_squashed", "soft_value", "squashed_log_prob"]

SoftValue = Callable[[Tensor, Tensor, Tensor | float], Tensor]  # q, log_prob, temperature
PathwiseLoss = Callable[[Tensor, Tensor, Tensor | float], Tensor]  # log_prob, q, temperature


def squashed_log_prob(mean: Tensor, log_std: Tensor, u: Tensor) -> Tensor:
    """The log-density [B] of the action tanh(u). All arguments are [B, act_dim].

    It takes u, because past |u| = 9 tanh rounds to 1 in float32, and cannot be undone.
    """
    return _log_prob((u - mean) / log_std.exp(), log_std, u)


def _log_prob(noise: Tensor, log_std: Tensor, u: Tensor) -> Tensor:
    """The same, where u = mean + std * noise: the normal's log-density, less tanh's log-slope."""
    log_normal = -noise.square() / 2 - log_std - math.log(2 * math.pi) / 2
    log_slope = math.log(4) - 2 * torch.logaddexp(u, -u)  # log(1 - tanh(u)^2), but never log(0)
    return (log_normal - log_slope).sum(dim=-1)


def sample_squashed(
    mean: Tensor, log_std: Tensor, reparameterize: bool = True
) -> tuple[Tensor, Tensor]:
    """An action [B, act_dim] and its log-probability [B], from one draw.

    With `reparameterize`, gradients flow through the action. Without, the action is a constant,
    as a likelihood-ratio loss needs.
    """
    noise = torch.randn_like(mean)
    u = mean + log_std.exp() * noise
    if reparameterize:
        return u.tanh(), _log_prob(noise, log_std, u)
    return u.detach().tanh(), squashed_log_prob(mean, log_std, u.detach())


def soft_value(q: Tensor, log_prob: Tensor, temperature: Tensor | float) -> Tensor:
    """One sample [B] of a state's soft value, from C critics' values [C, B] of a fresh action."""
    same_shape(q=q[0], log_prob=log_prob)
    return q.amin(dim=0) - temperature * log_prob


def reparameterized_loss(log_prob: Tensor, q: Tensor, temperature: Tensor | float) -> Tensor:
    """The actor's loss. log_prob and q [B] must both depend on the policy through the action."""
    same_shape(log_prob=log_prob, q=q)
    return (temperature * log_prob - q).mean()
