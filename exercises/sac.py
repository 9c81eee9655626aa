"""Exercises: SAC."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus


def squashed_log_prob(mean: Tensor, log_std: Tensor, u: Tensor) -> Tensor:
    """The log-density [B] of the action tanh(u), where u was drawn from a Gaussian.

    mean, log_std, u: [B, act_dim], with independent dimensions. It must stay accurate for |u| up
    to 20. Detach nothing: the caller decides whether u carries a gradient.

    At u = 0, tanh has slope 1 and the Gaussian's -0.9189 stands. At u = 1, it gives -1.4189:

    >>> squashed_log_prob(torch.zeros(2, 1), torch.zeros(2, 1), torch.tensor([[0.0], [1.0]]))
    tensor([-0.9189, -0.5514])
    """
    raise NotImplementedError


def rescale_action(action: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Stretch an action in [-1, 1] evenly over an env's bounds: -1 gives low, and 1 gives high.

    action: [act_dim] or [N, act_dim]; low, high: [act_dim]. Returns a new array like `action`.

    A steering wheel from -1 to 1, and a pedal from 0 to 10:

    >>> rescale_action(np.array([0.5, 0.5]), np.array([-1.0, 0.0]), np.array([1.0, 10.0]))
    array([0.5, 7.5])
    """
    raise NotImplementedError


def soft_value(q: Tensor, log_prob: Tensor, temperature: float) -> Tensor:
    """One sample [B] of each state's soft value, from one fresh action in that state.

    q: [C, B], what each of C critics makes of the action; believe the lowest. log_prob: [B].

    Two critics say 3 and 5, and the action was an unlikely one:

    >>> soft_value(torch.tensor([[3.0], [5.0]]), torch.tensor([-2.0]), temperature=0.5)
    tensor([4.])
    """
    raise NotImplementedError


def likelihood_ratio_loss(log_prob: Tensor, q: Tensor, value: Tensor, temperature: float) -> Tensor:
    """Minus the mean of the log-probability times the soft advantage, as a scalar tensor.

    log_prob, q, value: [B], where the action was a constant. The whole advantage is a constant
    too, even if its parts carry gradients.

    The soft advantage here is 3 + 0.5 * 2 - 1 = 3:

    >>> likelihood_ratio_loss(torch.tensor([-2.0]), torch.tensor([3.0]), torch.ones(1), 0.5)
    tensor(6.)
    """
    raise NotImplementedError


def reparameterized_loss(log_prob: Tensor, q: Tensor, temperature: float) -> Tensor:
    """Minus the mean soft objective, as a scalar tensor.

    log_prob, q: [B]. Both depend on the actor's weights through the action.

    >>> reparameterized_loss(torch.tensor([-2.0]), torch.tensor([3.0]), temperature=0.5)
    tensor(-4.)
    """
    raise NotImplementedError


def temperature_loss(log_temperature: Tensor, log_prob: Tensor, target_entropy: float) -> Tensor:
    """The log-temperature times the entropy's excess over its target, as a scalar tensor.

    log_temperature: a scalar tensor, which alone may get a gradient. log_prob: [B], of fresh
    actions, from which to estimate the entropy.

    The entropy is about 2, which is 3 too high, so a step down the gradient cools the policy:

    >>> log_temperature = torch.tensor(0.5, requires_grad=True)
    >>> loss = temperature_loss(log_temperature, torch.tensor([-1.0, -3.0]), target_entropy=-1.0)
    >>> loss.backward()
    >>> loss.item(), log_temperature.grad
    (1.5, tensor(3.))
    """
    raise NotImplementedError
