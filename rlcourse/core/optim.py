"""One gradient step, as every algorithm here takes it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch._utils import _flatten_dense_tensors
from torch.optim.optimizer import _global_optimizer_post_hooks, _global_optimizer_pre_hooks
from torch.overrides import has_torch_function_unary

Average = Callable[[Tensor], Tensor]  # the mean of a tensor over the workers that train together


def alone(tensor: Tensor) -> Tensor:
    """The average over one worker."""
    return tensor


class Adam(torch.optim.Optimizer):
    """`torch.optim.Adam(fused=True)`, bit for bit, for weights on one device.

    It calls the same kernel. On networks this small, the checks around that call take longer than
    the kernel does, and the first of them imports torch's compiler, which takes over a second.
    """

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        self.param_groups.append(self.defaults | param_group)

    def zero_grad(self, set_to_none: bool = True) -> None:
        for weight in _weights(self):
            weight.grad = None if set_to_none or weight.grad is None else weight.grad.zero_()

    def step(self, closure: None = None) -> None:  # type: ignore[override]
        self._call(_global_optimizer_pre_hooks, self._optimizer_step_pre_hooks)
        with torch.set_grad_enabled(False):  # as `no_grad`, in fewer calls
            for group in self.param_groups:
                if weights := [weight for weight in group["params"] if weight.grad is not None]:
                    self._move(weights, group["lr"])
        self._call(self._optimizer_step_post_hooks, _global_optimizer_post_hooks)

    # Otherwise torch calls the hooks, inside a profiler's record that takes longer than the step.
    step.hooked = True  # type: ignore[attr-defined]

    def _call(self, first: dict[int, Any], then: dict[int, Any]) -> None:
        for hook in (*first.values(), *then.values()):
            hook(self, (self,), {})

    def _move(self, weights: list[Any], learning_rate: float) -> None:
        rows = [(weight.grad, *self._memory(weight)) for weight in weights]
        grads, means, squares, counts = zip(*rows, strict=True)
        device = weights[0].device
        steps = {n: torch.scalar_tensor(n, dtype=torch.float32, device=device) for n in set(counts)}
        torch._fused_adam_(
            weights, grads, means, squares, (), [steps[n] for n in counts], lr=learning_rate,
            beta1=0.9, beta2=0.999, eps=1e-5, weight_decay=0.0, amsgrad=False, maximize=False,
        )  # fmt: skip

    def _memory(self, weight: Tensor) -> tuple[Tensor, Tensor, int]:
        """The weight's two running means, and the number of the step that it now takes."""
        if not (state := self.state[weight]):
            state["exp_avg"], state["exp_avg_sq"] = (torch.zeros_like(weight) for _ in range(2))
        state["step"] = state.get("step", 0) + 1
        return state["exp_avg"], state["exp_avg_sq"], state["step"]


def adam(module: nn.Module, learning_rate: float) -> Adam:
    return Adam(module.parameters(), {"lr": learning_rate})


def set_learning_rate(optimizer: torch.optim.Optimizer, learning_rate: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = learning_rate


def backward(loss: Tensor, inputs: list[Tensor] | None = None) -> None:
    """`loss.backward(inputs=inputs)`. For a plain scalar, its checks are a sixth of its time.

    They are skipped, unless a tool such as the doctor is listening for that call.
    """
    plain = type(loss) is Tensor and loss.is_cpu and not loss.ndim and loss.requires_grad
    watched = has_torch_function_unary(loss) or hasattr(torch.autograd.backward, "__wrapped__")
    if watched or not plain:
        loss.backward(inputs=inputs)
        return
    torch.autograd.Variable._execution_engine.run_backward(
        (loss,), (torch.ones_like(loss),), False, False, tuple(inputs or ()),
        allow_unreachable=True, accumulate_grad=True,
    )  # fmt: skip


def descend(
    optimizer: torch.optim.Optimizer, loss: Tensor, max_grad_norm: float, average: Average = alone
) -> Tensor:
    """Step down the gradient of `loss`, shortened to `max_grad_norm`. Returns its full norm."""
    optimizer.zero_grad()
    backward(loss)
    grads = [grad for weight in _weights(optimizer) if (grad := weight.grad) is not None]
    if not grads:  # a learner's loss may not reach these weights
        return loss.new_zeros(())
    if average is not alone:
        joined = average(_flatten_dense_tensors(grads))  # one message, not many
        for grad, part in zip(grads, joined.split([g.numel() for g in grads]), strict=True):
            grad.copy_(part.view_as(grad))
    # clip_grad_norm_, without its sorting by device and type, or a norm for each tensor.
    norm = torch.linalg.vector_norm(_flatten_dense_tensors(grads))
    short_enough = norm.is_cpu and norm.item() + 1e-6 < 0.99 * max_grad_norm  # never ask a GPU
    if not short_enough:
        torch._foreach_mul_(grads, (max_grad_norm / (norm + 1e-6)).clamp(max=1.0))
    optimizer.step()
    return norm


def minimize(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    """Step down the gradient of `loss` in the optimizer's own weights.

    An actor's loss passes through a critic, whose gradients are then not even computed.
    """
    optimizer.zero_grad()
    backward(loss, _weights(optimizer))
    optimizer.step()


def _weights(optimizer: torch.optim.Optimizer) -> list[Tensor]:
    return [weight for group in optimizer.param_groups for weight in group["params"]]
