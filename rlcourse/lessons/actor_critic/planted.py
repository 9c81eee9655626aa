"""The planted bug, beside the same function without it."""

from torch import Tensor

from rlcourse.core.returns import standardize


def version_a(
    reward: Tensor,
    value: Tensor,
    next_value: Tensor,
    terminated: Tensor,
    truncated: Tensor,
    gamma: float,
    lam: float,
) -> Tensor:
    """GAE. All tensors are [T, N]."""
    goes_on = ~(terminated | truncated)
    advantage = reward + gamma * next_value * ~terminated - value
    for t in reversed(range(len(reward) - 1)):
        advantage[t] += gamma * lam * goes_on[t] * advantage[t + 1]
    return advantage


def version_b(
    reward: Tensor,
    value: Tensor,
    next_value: Tensor,
    terminated: Tensor,
    truncated: Tensor,
    gamma: float,
    lam: float,
) -> Tensor:
    """GAE, standardised before the critic's target is built from it. All tensors are [T, N]."""
    goes_on = ~(terminated | truncated)
    advantage = reward + gamma * next_value * ~terminated - value
    for t in reversed(range(len(reward) - 1)):
        advantage[t] += gamma * lam * goes_on[t] * advantage[t + 1]
    return standardize(advantage)
