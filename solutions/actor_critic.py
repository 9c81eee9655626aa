"""Exercises: Actor-critic."""

import torch
from torch import Tensor


def td_errors(
    reward: Tensor, value: Tensor, next_value: Tensor, terminated: Tensor, gamma: float
) -> Tensor:
    """The TD error of each step of a rollout, [T, N].

    reward, value, next_value: [T, N]. terminated: [T, N], bool. `value` is the critic's estimate
    where the step began, and `next_value` where it led.

    One step of two envs, alike except that the second terminates:

    >>> value, next_value = torch.tensor([[2.0, 2.0]]), torch.tensor([[4.0, 4.0]])
    >>> td_errors(torch.ones(1, 2), value, next_value, torch.tensor([[False, True]]), gamma=0.5)
    tensor([[ 1., -1.]])
    """
    # The critic gives a number for any state, even a terminal one. The mask discards it, and only
    # it: the last reward is real. A truncation needs no mask, because the task would go on.
    return reward + gamma * next_value * ~terminated - value


def n_step_returns(
    reward: Tensor, next_value: Tensor, terminated: Tensor, truncated: Tensor, gamma: float, n: int
) -> Tensor:
    """The n-step return from each step of a rollout, [T, N], for any n >= 1.

    reward, next_value: [T, N]. terminated, truncated: [T, N], bool.

    The sum of rewards stops early at a step that ends its episode, and at the rollout's last row.
    The `next_value` of the last step summed stands in for the rest, unless that step terminated.

    Three steps of one env, with no ending. The first return is 1 + 0.5 * 2 + 0.25 * 8:

    >>> reward, next_value = torch.tensor([[1.0], [2.0], [3.0]]), torch.full([3, 1], 8.0)
    >>> never = torch.zeros(3, 1, dtype=torch.bool)
    >>> n_step_returns(reward, next_value, never, never, gamma=0.5, n=2).flatten()
    tensor([4.0000, 5.5000, 7.0000])
    """
    ended = terminated | truncated
    # What the future is worth to a sum that stops at this step.
    guess = next_value * ~terminated
    returns = reward + gamma * guess
    # Each pass makes every return one step longer: a reward, then the next row's shorter return.
    for _ in range(n - 1):
        rest = guess.clone()  # the last row has no next row, so it keeps its guess
        rest[:-1] = torch.where(ended[:-1], guess[:-1], returns[1:])
        returns = reward + gamma * rest
    return returns


def gae(
    reward: Tensor,
    value: Tensor,
    next_value: Tensor,
    terminated: Tensor,
    truncated: Tensor,
    gamma: float,
    lam: float,
) -> Tensor:
    """The generalised advantage estimate of each step of a rollout, [T, N], not standardised.

    reward, value, next_value: [T, N]. terminated, truncated: [T, N], bool. Return a new tensor,
    on the device of the inputs. Your `td_errors` is yours to call.

    Three steps of one env, with no ending. Each TD error is 1, and gamma * lam is 0.5:

    >>> reward, zero = torch.ones(3, 1), torch.zeros(3, 1)
    >>> gae(reward, zero, zero, zero.bool(), zero.bool(), gamma=1.0, lam=0.5).flatten()
    tensor([1.7500, 1.5000, 1.0000])
    """
    # The first mask: only a termination makes the future worthless.
    delta = reward + gamma * next_value * ~terminated - value
    # The second: after either ending, the next row belongs to another episode.
    goes_on = ~(terminated | truncated)
    advantage = delta.clone()
    # Backwards, so that row t + 1 is complete before row t uses it. The last row is its TD error.
    for t in reversed(range(len(delta) - 1)):
        advantage[t] = delta[t] + gamma * lam * goes_on[t] * advantage[t + 1]
    return advantage


def actor_loss(log_prob: Tensor, advantage: Tensor, entropy: Tensor, weight: float) -> Tensor:
    """The policy-gradient loss with an entropy bonus, averaged over the batch: a scalar tensor.

    log_prob, advantage, entropy: [B]. Use the advantages as they are given. The gradient must
    reach `log_prob` and `entropy`, and not `advantage`, even if it carries one.

    The objective here is -1 * 2 + 0.1 * 0.5:

    >>> actor_loss(torch.tensor([-1.0]), torch.tensor([2.0]), torch.tensor([0.5]), weight=0.1)
    tensor(1.9500)
    """
    # The advantage is a verdict on the action. The actor must not be able to change the verdict.
    gain = log_prob * advantage.detach()
    # The entropy keeps its gradient: that is all that the bonus does.
    objective = gain + weight * entropy
    return -objective.mean()


def explained_variance(value: Tensor, returns: Tensor) -> Tensor:
    """The share of the returns' variance that the values account for, as a scalar tensor.

    value, returns: [B]. The returns are not all equal.

    This critic sees half of the difference, so its errors have a quarter of the variance:

    >>> explained_variance(torch.tensor([1.0, 3.0]), torch.tensor([0.0, 4.0]))
    tensor(0.7500)
    """
    # A variance ignores the mean, so a critic that is off by a constant loses nothing here.
    unexplained = (returns - value).var()
    # Both variances divide by the same count, so it does not matter whether that is B or B - 1.
    return 1 - unexplained / returns.var()
