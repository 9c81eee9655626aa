"""The planted bug."""

from torch import nn

from rlcourse.parallel.gradients import check_names


def version_b(local: nn.Module, shared: nn.Module) -> None:
    """Tie each shared `.grad` to the local one, and trust the shared `zero_grad` to clear both."""
    sources, params = dict(local.named_parameters()), dict(shared.named_parameters())
    check_names(sources, params)
    for name, p in params.items():
        if p.grad is None:
            p.grad = sources[name].grad
