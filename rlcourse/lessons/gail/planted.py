"""The planted bug."""

from torch import Tensor


def version_a(score: Tensor, task_reward: Tensor, task_weight: float) -> Tensor:
    """The reward [T, N], with a mean of 0."""
    shifted = score - score.mean()
    return shifted / (score.std(correction=0) + 1e-8) + task_weight * task_reward


def version_b(score: Tensor, task_reward: Tensor, task_weight: float) -> Tensor:
    """The reward [T, N], never negative: every step that does not arrive earns another."""
    shifted = score - score.min()
    return shifted / (score.std(correction=0) + 1e-8) + task_weight * task_reward
