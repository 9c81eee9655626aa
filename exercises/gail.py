"""Exercises: GAIL."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

Weights = dict[str, np.ndarray]


def wasserstein_loss(expert_score: Tensor, agent_score: Tensor) -> Tensor:
    """The critic's loss, as a scalar tensor: lowest when the expert's mean score is far ahead.

    expert_score: [E], agent_score: [B]. The sizes may differ. The gradient must reach both.

    >>> wasserstein_loss(torch.tensor([2.0, 4.0]), torch.tensor([1.0]))
    tensor(-2.)
    """
    raise NotImplementedError


def clip_weights(discriminator: nn.Module, limit: float) -> None:
    """Clamp every parameter, biases too, to [-limit, limit].

    Work in place: an optimizer holds these very tensors, and goes on training them.

    >>> layer = nn.Linear(2, 1, bias=False)
    >>> layer.weight.data = torch.tensor([[-3.0, 0.25]])
    >>> clip_weights(layer, 0.5)
    >>> layer.weight.tolist()
    [[-0.5, 0.25]]
    """
    raise NotImplementedError


def gradient_penalty(
    discriminator: Callable[[Tensor], Tensor], expert: Tensor, agent: Tensor, share: Tensor
) -> Tensor:
    """The mean of (slope - 1)^2 over B points between the two sides, as a scalar tensor.

    expert, agent: [B, features], with no gradient. share: [B]. Point i is
    share[i] * expert[i] + (1 - share[i]) * agent[i]. `discriminator` maps [B, features] to [B],
    and its slope at a point is the length of its gradient there. The penalty's own gradient must
    reach the discriminator's weights.

    The score 3x + 4y has slope 5 everywhere:

    >>> plane = lambda points: points @ torch.tensor([3.0, 4.0])
    >>> gradient_penalty(plane, torch.ones(1, 2), torch.zeros(1, 2), torch.tensor([0.5])).item()
    16.0
    """
    raise NotImplementedError


def imitation_reward(score: Tensor, task_reward: Tensor, task_weight: float) -> Tensor:
    """The standardised score, plus `task_weight` times the task's reward. All are [T, N].

    Use the mean and the deviation of all T * N scores, with the variance divided by T * N. Equal
    scores standardise to zeros. No gradient may reach `score`.

    >>> imitation_reward(torch.tensor([[7.0, 9.0]]), torch.tensor([[0.0, 1.0]]), 0.5)
    tensor([[-1.0000,  1.5000]])
    """
    raise NotImplementedError


def merge_changes(current: Weights, before: Weights, after: Weights) -> Weights:
    """New global weights: `current`, moved as one worker moved its copy from `before` to `after`.

    All three have the same names, in any order. Leave them, and their arrays, as they are.

    Another worker has already added 1, and this one added 2:

    >>> merge_changes({"w": np.array([1.0])}, {"w": np.array([0.0])}, {"w": np.array([2.0])})
    {'w': array([3.])}
    """
    raise NotImplementedError
