"""The opening puzzle, and its planted bug."""

from torch import nn

from rlcourse.navigation.scores import baselines
from rlcourse.navigation.tasks import Tasks


def colleagues_agent(tasks: Tasks) -> str:
    """What the agent does, and how often it arrives."""
    return f"Random actions, eyes shut: {baselines(tasks)['random walk']['success']:.4%} success"


def version_b(local: nn.Module, shared: nn.Module) -> None:
    """Hand over the gradients that there are, paired with the parameters by position."""
    grads = {name: p.grad for name, p in local.named_parameters() if p.grad is not None}
    for p, grad in zip(shared.parameters(), grads.values(), strict=False):
        p.grad = grad
    local.zero_grad()


def mended(local: nn.Module, shared: nn.Module) -> None:
    """The same, paired by name."""
    grads = {name: p.grad for name, p in local.named_parameters() if p.grad is not None}
    for p, grad in zip(map(shared.get_parameter, grads), grads.values(), strict=True):
        p.grad = grad
    local.zero_grad()
