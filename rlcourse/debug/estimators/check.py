"""Draws a gradient estimator many times, and compares its mean with the exact gradient."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from rlcourse._system.errors import UsageError
from rlcourse._system.words import listed
from rlcourse.debug.arrays import copy_values
from rlcourse.debug.estimators.verdict import EstimatorCheck, judge
from rlcourse.debug.sampling import check_count, private_streams

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_NUMBERS = 100_000_000  # every draw is kept


def check_estimator(
    loss: Callable[[], Tensor],
    parameters: Tensor | nn.Module | Iterable[Tensor] | Mapping[str, Tensor | nn.Module],
    exact: Any,
    *,
    draws: int = 400,
    tolerance: float = 0.25,
    seed: int = 0,
) -> EstimatorCheck:
    """Is the gradient of `loss()` right on average, and how noisy is it?

    It leaves `.grad` and the global random state alone.

    Args:
        loss: Draws fresh samples on each call, and returns a scalar loss. One call is one draw,
            so a batch inside it is a far cheaper way to lower the noise than more `draws`.
        parameters: A tensor or a module, or a list or a dict of them.
        exact: The gradient that the loss should have on average: a dict by name, or numbers in
            the parameters' order. Or a function that returns the exact objective to minimise.
        tolerance: "Fine" means that every error is shown to be under this share of the largest
            exact component in the same tensor. A smaller error is still a bug once it is proven.
    """
    if not callable(loss):
        raise UsageError("loss must be a function that draws fresh samples and returns the loss.")
    check_count("draws", draws, 30)
    if not 0 < tolerance < 1:
        raise UsageError(f"tolerance must be between 0 and 1, not {tolerance}.")
    named = _named(parameters)
    tensors = list(named.values())
    size = sum(tensor.numel() for tensor in tensors)
    if draws * size > MAX_NUMBERS:
        raise UsageError(
            f"{draws:,} draws of {size:,} numbers are too many to keep: pass fewer parameters, "
            "such as the last layer's, or fewer draws of a larger batch."
        )
    double = any(tensor.dtype == torch.float64 for tensor in tensors)
    samples = np.empty((draws, size), np.float64 if double else np.float32)
    reached = np.zeros(len(tensors), dtype=bool)
    with private_streams(seed, [tensor.device for tensor in tensors]):
        truth = _exact(exact, named)
        for row in samples:
            row[:], connected = _gradient("loss", loss(), tensors)
            reached |= connected
    shapes = {name: tuple(tensor.shape) for name, tensor in named.items()}
    epsilon = max(torch.finfo(tensor.dtype).eps for tensor in tensors)
    return judge(samples, truth, shapes, reached, tolerance, epsilon)


def plot_estimators(checks: Mapping[str, EstimatorCheck]) -> "Figure":
    """Several checks of the same parameters side by side, by name."""
    from rlcourse.debug.estimators.figure import estimators_figure

    given = list(checks.values()) if isinstance(checks, Mapping) else []
    if not given or not all(isinstance(check, EstimatorCheck) for check in given):
        raise UsageError('Pass the checks by name, as in {"mine": check_estimator(...)}.')
    if len({tuple(check.shapes.items()) for check in given}) > 1:
        raise UsageError("These checks are of different parameters: plot each by itself.")
    return estimators_figure(checks)


def _named(parameters: Any) -> dict[str, Tensor]:
    if isinstance(parameters, Tensor | nn.Module):
        parameters = {"parameter" if isinstance(parameters, Tensor) else "": parameters}
    elif isinstance(parameters, Iterable) and not isinstance(parameters, Mapping):
        parameters = {f"parameter{i}": item for i, item in enumerate(parameters)}
    if not isinstance(parameters, Mapping):
        raise UsageError("parameters must be a tensor or a module, or a list or a dict of them.")
    names: dict[Tensor, str] = {}  # by tensor, so that a shared one counts once
    for name, item in parameters.items():
        if isinstance(item, nn.Module):
            names |= {p: path for path, p in item.named_parameters(str(name)) if p.requires_grad}
        elif isinstance(item, Tensor) and item.requires_grad:
            names[item] = str(name)
        else:
            raise UsageError(f"{name!r} must be a module, or a tensor with requires_grad=True.")
    named = {name: tensor for tensor, name in names.items() if tensor.numel()}
    if not named:
        raise UsageError("There are no parameters that require a gradient: pass those that learn.")
    return named


def _gradient(what: str, value: object, tensors: list[Tensor]) -> tuple[np.ndarray, list[bool]]:
    """The flat gradient [P] of a scalar, and which of the tensors it is connected to."""
    if not isinstance(value, Tensor):
        raise UsageError(f"{what}() must return a tensor, not {type(value).__name__}.")
    if value.numel() != 1:
        raise UsageError(f"{what}() returned shape {tuple(value.shape)}: take its .mean().")
    grads: tuple[Tensor | None, ...] = (None,) * len(tensors)
    if value.requires_grad:
        # Part of the graph may be built once, outside the function, and shared by all draws.
        grads = torch.autograd.grad(value, tensors, retain_graph=True, allow_unused=True)
    parts = [
        np.zeros(tensor.numel()) if grad is None else copy_values(grad).ravel()
        for tensor, grad in zip(tensors, grads, strict=True)
    ]
    return np.concatenate(parts), [grad is not None for grad in grads]


def _exact(exact: Any, named: dict[str, Tensor]) -> np.ndarray:
    """The exact gradient, flat [P]."""
    tensors = list(named.values())
    if callable(exact):
        flat, connected = _gradient("exact", exact(), tensors)
        if not any(connected):
            raise UsageError("exact() does not depend on the parameters: compute it from them.")
        if not np.allclose(flat, _gradient("exact", exact(), tensors)[0], 1e-3, 1e-6, True):
            raise UsageError("exact() gives another gradient on each call: it must not sample.")
    else:
        if isinstance(exact, Mapping):
            if set(exact) != set(named):
                raise UsageError(f"exact must have the parameters' names: {listed(named)}.")
            exact = [exact[name] for name in named]
        parts = [_numbers(part) for part in (exact if isinstance(exact, list | tuple) else [exact])]
        if len(parts) == len(named):
            for part, (name, tensor) in zip(parts, named.items(), strict=True):
                shape = tuple(tensor.shape)
                if part.squeeze().shape not in (tensor.squeeze().shape, (tensor.numel(),)):
                    raise UsageError(f"exact has shape {part.shape} for {name!r}: give {shape}.")
        flat = np.concatenate([np.empty(0), *(part.ravel() for part in parts)])
    if len(flat) != (size := sum(tensor.numel() for tensor in tensors)):
        raise UsageError(f"exact has {len(flat)} number(s): give {size}, for {listed(named)}.")
    if not np.isfinite(flat).all():
        raise UsageError("The exact gradient holds a NaN or an infinity: check at another point.")
    return flat.astype(np.float64)


def _numbers(part: Any) -> np.ndarray:
    try:
        return np.asarray(copy_values(part), dtype=np.float64)
    except (TypeError, ValueError, RuntimeError) as error:
        raise UsageError("exact must be numbers, or a function for the objective.") from error
