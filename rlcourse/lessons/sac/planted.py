"""The planted bug."""

from torch import Tensor, nn

from rlcourse.core.soft import sample_squashed


def version_b(
    actor: nn.Module, critic: nn.Module, obs: Tensor, reparameterize: bool
) -> tuple[Tensor, Tensor]:
    """log pi [B] and Q [B] for each row of obs [B, obs_dim], of two different actions."""
    mean, log_std = actor(obs)
    action, _ = sample_squashed(mean, log_std, reparameterize)
    _, log_prob = sample_squashed(mean, log_std, reparameterize)
    return log_prob, critic(obs, action)
