"""Gradients and weights on their way between networks. They meet by name, never by position.

Two networks can list the same parameters in different orders, and `zip` would pair them anyway.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from rlcourse._system.errors import UsageError

# None is a parameter that the loss did not reach. Zeros would still change its optimizer's state.
Gradients = dict[str, np.ndarray | None]


def named_gradients(model: nn.Module) -> Gradients:
    """A copy of each `.grad`, which nothing done to the model later can change."""
    return {
        name: None if p.grad is None else p.grad.numpy(force=True).copy()
        for name, p in model.named_parameters()
    }


def add_weighted(total: Gradients, grads: Gradients, weight: float) -> None:
    """Add `weight * grads` into `total`, which may start empty. `grads` stays as it is."""
    if total:
        check_names(grads, total)
    for name, grad in grads.items():
        so_far = total.setdefault(name, None)
        if grad is not None:
            total[name] = weight * grad if so_far is None else so_far + weight * grad


def assign_gradients(model: nn.Module, grads: Gradients) -> None:
    """Replace each `.grad` by a copy of the gradient with its name. On a mismatch, replace none."""
    params = dict(model.named_parameters())
    check_names(grads, params)
    for name, p in params.items():
        grad = grads[name]
        p.grad = None if grad is None else torch.tensor(grad, dtype=p.dtype, device=p.device)


def move_gradients(local: nn.Module, shared: nn.Module) -> None:
    """Give `shared` the gradients of `local`, and leave `local` with none.

    The shared network's `zero_grad` only lets go of a gradient. If `local` still held it, the next
    `backward` would add to it.
    """
    sources, params = dict(local.named_parameters()), dict(shared.named_parameters())
    check_names(sources, params)
    for name, p in params.items():
        p.grad, sources[name].grad = sources[name].grad, None


def named_weights(model: nn.Module) -> dict[str, np.ndarray]:
    """A copy of each parameter."""
    return {name: p.numpy(force=True).copy() for name, p in model.named_parameters()}


@torch.no_grad()
def load_weights(model: nn.Module, weights: Mapping[str, np.ndarray]) -> None:
    """Copy each array into the parameter with its name. On a mismatch, copy none."""
    params = dict(model.named_parameters())
    check_names(weights, params)
    for name, p in params.items():
        p.copy_(torch.tensor(weights[name]))


def check_names(given: Mapping[str, Any], expected: Mapping[str, Any]) -> None:
    """Refuse a name that only one side has, and shapes that differ, even if they broadcast."""
    if not isinstance(given, Mapping):
        raise UsageError(f"Give a dict by parameter name, not a {type(given).__name__}.")
    way_out = "Both sides must come from networks of one design."
    if odd := sorted(map(str, given.keys() ^ expected.keys())):
        side = "is missing" if odd[0] in expected else "matches no parameter"
        raise UsageError(f"{odd[0]!r} {side}. {way_out}")
    for name, value in given.items():
        shapes = [list(x.shape) for x in (value, expected[name]) if x is not None]
        if shapes[1:] and shapes[0] != shapes[1]:
            raise UsageError(f"{name!r} has shape {shapes[0]}, not {shapes[1]}. {way_out}")
