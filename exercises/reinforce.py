"""Exercises: REINFORCE."""

import math

import torch
from torch import Tensor


def categorical_log_prob(logits: Tensor, action: Tensor) -> Tensor:
    """The log-probability of each action, under the softmax of its own row of logits.

    logits: [B, actions]; action: [B], integers. Returns [B], with a gradient to `logits`. It must
    stay finite when a logit is huge, or a probability so small that it rounds to 0.

    Odds of 1 to 3 in the first row, and even odds in the second:

    >>> logits = torch.tensor([[1.0, 3.0], [5.0, 5.0]]).log()
    >>> categorical_log_prob(logits, torch.tensor([1, 0])).exp()
    tensor([0.7500, 0.5000])
    """
    raise NotImplementedError


def gaussian_log_prob(mean: Tensor, log_std: Tensor, action: Tensor) -> Tensor:
    """The log-density of each action, whose dimensions are independent Gaussians.

    mean, action: [B, act_dim]; log_std: [act_dim]. Returns [B], finite even far from the mean.
    The gradient must reach `mean` and `log_std`, and not `action`, even if it carries one.

    Two dimensions of deviation 1. The second action is 2 from the mean, which costs 2 ** 2 / 2:

    >>> action = torch.tensor([[0.0, 0.0], [2.0, 0.0]])
    >>> gaussian_log_prob(torch.zeros(2, 2), torch.zeros(2), action)
    tensor([-1.8379, -3.8379])
    """
    raise NotImplementedError


def rewards_to_go(reward: Tensor, ended: Tensor, gamma: float) -> Tensor:
    """The discounted return G_t from each step, for episodes that are laid end to end.

    reward: [T]; ended: [T] bool, true on an episode's last step. Nothing follows the last step
    of all, whatever its flag. Returns a new tensor [T] on the device of `reward`.

    An episode of three steps, then one of two:

    >>> reward = torch.tensor([1.0, 2.0, 4.0, 10.0, 20.0])
    >>> ended = torch.tensor([False, False, True, False, True])
    >>> rewards_to_go(reward, ended, gamma=0.5)
    tensor([ 3.,  4.,  4., 20., 20.])
    """
    raise NotImplementedError


def best_baseline(probs: Tensor, scores: Tensor, rewards: Tensor) -> Tensor:
    """The constant baseline that gives a bandit's pushes the least variance, as a scalar tensor.

    probs, rewards: [actions], each arm's probability and payout. scores: [actions, P], where row
    a is the gradient of arm a's log-probability with respect to the P weights.

    The mean reward here is 2. But the rare arm has the longer score, so it counts for more:

    >>> probs, rewards = torch.tensor([0.75, 0.25]), torch.tensor([1.0, 5.0])
    >>> best_baseline(probs, torch.tensor([[0.25, -0.25], [-0.75, 0.75]]), rewards)
    tensor(4.)
    """
    raise NotImplementedError


def reinforce_loss(log_prob: Tensor, returns: Tensor, baseline: Tensor) -> Tensor:
    """A scalar tensor whose gradient is minus the mean push of the T steps.

    log_prob, returns, baseline: [T]. The gradient must reach `log_prob` alone, even if the other
    two carry one.

    The first action did 2 better than its baseline, and the second 1 worse:

    >>> log_prob = torch.tensor([-1.0, -0.5], requires_grad=True)
    >>> loss = reinforce_loss(log_prob, torch.tensor([5.0, 1.0]), torch.tensor([3.0, 2.0]))
    >>> loss.backward()
    >>> loss.item(), log_prob.grad
    (0.75, tensor([-1.0000,  0.5000]))
    """
    raise NotImplementedError
