"""The planted bugs: two lines of one update, and their right versions."""

from torch import Tensor


def targets_a(reward: Tensor, next_value: Tensor, terminated: Tensor, gamma: float) -> Tensor:
    """The right targets [B]."""
    return reward + gamma * next_value * ~terminated


def targets_b(reward: Tensor, next_value: Tensor, terminated: Tensor, gamma: float) -> Tensor:
    """Targets [B] that bootstrap from terminal states too."""
    return reward + gamma * next_value


def prediction_a(q: Tensor, action: Tensor) -> Tensor:
    """q [B, A] -> the stored action's value [B]."""
    return q.gather(1, action.unsqueeze(1)).squeeze(1)


def prediction_b(q: Tensor, action: Tensor) -> Tensor:
    """q [B, A] -> the best action's value [B], whichever was taken."""
    return q.max(dim=1).values
