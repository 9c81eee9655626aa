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
    # Each side is averaged by itself, so neither counts for more by having more samples.
    gap = expert_score.mean() - agent_score.mean()
    return -gap


def clip_weights(discriminator: nn.Module, limit: float) -> None:
    """Clamp every parameter, biases too, to [-limit, limit].

    Work in place: an optimizer holds these very tensors, and goes on training them.

    >>> layer = nn.Linear(2, 1, bias=False)
    >>> layer.weight.data = torch.tensor([[-3.0, 0.25]])
    >>> clip_weights(layer, 0.5)
    >>> layer.weight.tolist()
    [[-0.5, 0.25]]
    """
    # The clip is no part of any loss, so autograd must not record it.
    with torch.no_grad():
        for parameter in discriminator.parameters():
            parameter.clamp_(-limit, limit)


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
    share = share[:, None]  # one share for a whole row
    between = (share * expert + (1 - share) * agent).requires_grad_()
    # A score depends on its own row alone, so the sum's gradient holds each row's own.
    total = discriminator(between).sum()
    # create_graph keeps the way from this gradient back to the weights.
    (gradient,) = torch.autograd.grad(total, between, create_graph=True)
    slope = gradient.norm(dim=1)
    return (slope - 1).square().mean()


def imitation_reward(score: Tensor, task_reward: Tensor, task_weight: float) -> Tensor:
    """The standardised score, plus `task_weight` times the task's reward. All are [T, N].

    Use the mean and the deviation of all T * N scores, with the variance divided by T * N. Equal
    scores standardise to zeros. No gradient may reach `score`.

    >>> imitation_reward(torch.tensor([[7.0, 9.0]]), torch.tensor([[0.0, 1.0]]), 0.5)
    tensor([[-1.0000,  1.5000]])
    """
    # A reward is data. With a gradient, the policy's loss could train the critic to pay more.
    score = score.detach()
    centred = score - score.mean()
    standard = centred / (score.std(correction=0) + 1e-8)
    # The task's reward comes last. Centred too, it would lose its own cost for each step.
    return standard + task_weight * task_reward


def merge_changes(current: Weights, before: Weights, after: Weights) -> Weights:
    """New global weights: `current`, moved as one worker moved its copy from `before` to `after`.

    All three have the same names, in any order. Leave them, and their arrays, as they are.

    Another worker has already added 1, and this one added 2:

    >>> merge_changes({"w": np.array([1.0])}, {"w": np.array([0.0])}, {"w": np.array([2.0])})
    {'w': array([3.])}
    """
    merged = {}
    for name, weight in current.items():
        # Only the difference is this worker's own. The rest of `after` is old news.
        change = after[name] - before[name]
        merged[name] = weight + change
    return merged
