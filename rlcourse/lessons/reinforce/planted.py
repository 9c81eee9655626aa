"""The planted bug."""

# The unused loop variable is the bug.
# ruff: noqa: B007

from torch import Tensor

from rlcourse.core.returns import same_shape


def version_b(reward: Tensor, ended: Tensor, gamma: float) -> Tensor:
    """Returns [T] that run on across the ends of episodes. reward, ended: [T]."""
    same_shape(reward=reward, ended=ended)
    returns, later = [], 0.0
    # On Python floats: a tensor operation for each of thousands of steps would be slow.
    for r, is_last in zip(reversed(reward.tolist()), reversed(ended.tolist()), strict=True):
        later = r + gamma * later
        returns.append(later)
    return reward.new_tensor(returns[::-1])
