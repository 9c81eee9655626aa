"""Exercises: A3C."""

import numpy as np
import torch
from torch import Tensor, nn

# A gradient for each parameter's name. None is a parameter that the loss did not reach.
Gradients = dict[str, np.ndarray | None]


def named_gradients(model: nn.Module) -> Gradients:
    """The model's gradients, as a dict with an entry for each of `model.named_parameters()`.

    Each is a NumPy array that nothing done to the model later can change, or None where `.grad`
    is None. The model may be on a GPU. Leave it as it is.

    This loss never uses the bias:

    >>> model = nn.Linear(2, 1)
    >>> (3 * model.weight).sum().backward()
    >>> named_gradients(model)
    {'weight': array([[3., 3.]], dtype=float32), 'bias': None}
    """
    message: Gradients = {}
    for name, p in model.named_parameters():
        # The name holds a missing gradient's place, so it needs no zeros to stand in for it.
        message[name] = None if p.grad is None else p.grad.cpu().numpy().copy()
    return message


def add_weighted(total: Gradients, grads: Gradients, weight: float) -> None:
    """Add `weight` times each of `grads` to the entry of that name in the dict `total`.

    `total` starts as an empty dict, and then takes every name of `grads`. Once it has names,
    raise ValueError if those of `grads` are not the same. None adds nothing, and an entry is None
    until an array arrives for it. `grads` stays as it is, and shares no memory with `total`.

    >>> total = {}
    >>> add_weighted(total, {"a": np.array([1.0]), "b": None, "c": None}, 2)
    >>> add_weighted(total, {"b": np.array([5.0]), "a": np.array([10.0]), "c": None}, 3)
    >>> total
    {'a': array([32.]), 'b': array([15.]), 'c': None}
    """
    if total and total.keys() != grads.keys():
        raise ValueError(f"The names differ: {sorted(total)} and {sorted(grads)}.")
    for name, grad in grads.items():
        so_far = total.setdefault(name, None)
        if grad is not None:
            # The product is a new array, so even the first message is not adopted as the buffer.
            term = weight * grad
            # This rebinds, and may: the arrow that moves is the dict's own.
            total[name] = term if so_far is None else so_far + term


def assign_gradients(model: nn.Module, grads: Gradients) -> None:
    """Replace each parameter's `.grad` by a copy of the gradient with its name, or by None.

    The copy has the parameter's dtype and device. If either side has a name that the other lacks,
    or an array's shape is not its parameter's, raise ValueError before you change anything.

    >>> model = nn.Linear(2, 1)
    >>> assign_gradients(model, {"bias": None, "weight": np.array([[1.0, 2.0]])})
    >>> model.weight.grad, model.bias.grad
    (tensor([[1., 2.]]), None)
    """
    params = dict(model.named_parameters())
    if grads.keys() != params.keys():
        raise ValueError(f"The names differ: {sorted(grads)} and {sorted(params)}.")
    for name, grad in grads.items():
        if grad is not None and grad.shape != params[name].shape:
            raise ValueError(f"{name} has the wrong shape, {grad.shape}.")

    for name, p in params.items():
        grad = grads[name]
        # torch.tensor copies. With from_numpy, clipping .grad would write into the caller's array.
        p.grad = None if grad is None else torch.tensor(grad, dtype=p.dtype, device=p.device)


def move_gradients(local: nn.Module, shared: nn.Module) -> None:
    """Give each parameter of `shared` the `.grad` of the one with its name in `local`.

    That replaces whatever it held, and None is handed over like any gradient. Afterwards every
    `.grad` of `local` is None. Both networks are on the CPU, and their weights stay as they are.
    Raise ValueError if either has a name that the other lacks.

    >>> local, shared = nn.Linear(2, 1), nn.Linear(2, 1)
    >>> local(torch.tensor([1.0, 2.0])).backward()
    >>> move_gradients(local, shared)
    >>> shared.weight.grad, local.weight.grad
    (tensor([[1., 2.]]), None)
    """
    sources, params = dict(local.named_parameters()), dict(shared.named_parameters())
    if sources.keys() != params.keys():
        raise ValueError(f"The names differ: {sorted(sources)} and {sorted(params)}.")
    for name, p in params.items():
        p.grad = sources[name].grad
        # With one owner left, nothing needs copying, and the next backward starts from nothing.
        sources[name].grad = None


def rmsprop_step(
    weight: Tensor,
    grad: Tensor,
    square_avg: Tensor,
    learning_rate: float,
    decay: float = 0.99,
    eps: float = 1e-5,
) -> None:
    """One step of RMSProp, written into the memory of `square_avg` and of `weight`.

    The three tensors have one shape, and none requires a gradient. `grad` stays as it is. The step
    uses the new average, and `eps` is added after the root is taken.

    The average becomes 0.01 * 20**2 = 4, so the step is 0.1 * 20 / 2:

    >>> weight, square_avg = torch.tensor([5.0]), torch.tensor([0.0])
    >>> rmsprop_step(weight, torch.tensor([20.0]), square_avg, learning_rate=0.1)
    >>> weight, square_avg
    (tensor([4.0000]), tensor([4.]))
    """
    average = decay * square_avg + (1 - decay) * grad.square()
    # `square_avg = average` would move only our own name, and no other worker would hear of it.
    square_avg.copy_(average)
    # Divide by the private value. Another worker may overwrite the shared one at any moment.
    weight -= learning_rate * grad / (average.sqrt() + eps)
