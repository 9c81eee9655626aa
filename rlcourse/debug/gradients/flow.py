"""Shows which loss reaches which weights, and which optimizer owns them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from rlcourse._system.errors import UsageError, first_line, unknown
from rlcourse._system.words import listed
from rlcourse.debug.gradients.verdict import Weight, judge_loss, judge_weights
from rlcourse.debug.report import Finding, Report


def gradient_flow(
    losses: Mapping[str, Tensor],
    modules: nn.Module | Mapping[str, nn.Module | Tensor],
    optimizers: Optimizer | Sequence[Optimizer] | Mapping[str, Optimizer] | None = None,
    *,
    expect: Mapping[str, Sequence[str]] | None = None,
) -> Report:
    """The norm of each loss's gradient on each weight, and what is miswired.

    Call it before `backward()`. It leaves `.grad`, the graph and torch's random state alone.

    Args:
        losses: Scalar losses by name.
        modules: A module, or modules and lone weights by name.
        optimizers: One, a list or a dict. Without them, ownership is not judged.
        expect: For some losses, the modules that each must reach and must not go beyond.
            A name may lead into a module, as in "agent.actor".
    """
    _check_losses(losses)
    named = {"": modules} if isinstance(modules, nn.Module) else modules
    weights = _weights(named)
    expected = _expected(expect or {}, losses, named)
    findings = list(_claim(weights, _optimizers(optimizers)))
    for name, loss in losses.items():
        _measure(name, loss, [w for w in weights if w.tensor.requires_grad])
        findings += judge_loss(name, loss, weights, expected.get(name))
    findings += judge_weights(weights, expected, optimizers is not None)

    rows: list[dict[str, object]] = [
        {"weights": str(w)}
        | {f"from {name}": _cell(w, name) for name in losses}
        | {"optimizer": ", ".join(w.owners) or None}
        for w in weights
    ]
    summary = f"Followed {listed(losses)} back to {len(weights)} weight tensor(s)."
    if optimizers is None:
        summary += " Pass optimizers= to check who owns them."
    return Report(summary, tuple(sorted(findings, key=lambda f: f.severity != "bug")), tuple(rows))


def _check_losses(losses: object) -> None:
    if not isinstance(losses, Mapping) or not losses:
        raise UsageError('Pass the losses by name, as in {"policy": policy_loss}.')
    for name, loss in losses.items():
        if not isinstance(loss, Tensor):
            raise UsageError(f"The loss {name!r} is not a tensor: pass it without .item().")
        if loss.numel() != 1:
            raise UsageError(f"The loss {name!r} has shape {tuple(loss.shape)}: take its .mean().")


def _weights(modules: object) -> list[Weight]:
    if not isinstance(modules, Mapping):
        raise UsageError('Pass one module, or several by name, as in {"actor": actor}.')
    weights: dict[Tensor, Weight] = {}
    for name, module in modules.items():
        if isinstance(module, nn.Module):
            named: Iterable = module.named_parameters(str(name), remove_duplicate=False)
        elif isinstance(module, Tensor) and module.is_leaf:
            named = [(str(name), module)]
        elif isinstance(module, Tensor):
            raise UsageError(f"{name!r} is computed from other tensors: pass those instead.")
        else:
            raise UsageError(f"{name!r} is a {type(module).__name__}: pass a module or a tensor.")
        for path, tensor in named:
            weights.setdefault(tensor, Weight(tensor)).paths.append(path)
    if not weights:
        raise UsageError("These modules have no parameters: pass the networks being trained.")
    return list(weights.values())


def _optimizers(given: object) -> dict[Optimizer, str]:
    if given is None:
        return {}
    if isinstance(given, list | tuple):
        given = {f"optimizers[{i}]": optimizer for i, optimizer in enumerate(given)}
    named: Mapping = given if isinstance(given, Mapping) else {type(given).__name__: given}
    if not all(isinstance(optimizer, Optimizer) for optimizer in named.values()):
        raise UsageError("optimizers must be a torch optimizer, or a list or a dict of them.")
    return {optimizer: str(name) for name, optimizer in named.items()}


def _expected(expect: object, losses: Mapping, modules: Mapping) -> dict[str, list[str]]:
    if not isinstance(expect, Mapping):
        raise UsageError('Pass expect as a dict, as in {"policy": ["actor"]}.')
    known = [str(name) for name in modules]
    for name, module in modules.items():
        if isinstance(module, nn.Module):
            known += dict(module.named_modules(prefix=str(name), remove_duplicate=False))
            known += dict(module.named_parameters(str(name), remove_duplicate=False))
    expected = {}
    for loss, names in expect.items():
        if loss not in losses:
            raise unknown("loss", str(loss), map(str, losses))
        names = [names] if isinstance(names, str) else names
        if not isinstance(names, list | tuple | set) or not all(isinstance(n, str) for n in names):
            raise UsageError(f'expect[{loss!r}] must list names of modules, as in ["actor"].')
        expected[loss] = list(names)
        for name in names:
            if not name or name not in known:
                raise unknown("module", name, filter(None, known))
    return expected


def _claim(weights: list[Weight], optimizers: dict[Optimizer, str]) -> Iterator[Finding]:
    """Note each weight's owners, and report the optimizers that hold anything else."""
    by_tensor = {w.tensor: w for w in weights}
    for optimizer, name in optimizers.items():
        held = [tensor for group in optimizer.param_groups for tensor in group["params"]]
        for tensor in held:
            if tensor in by_tensor:
                by_tensor[tensor].owners.append(name)
        if strays := sum(tensor not in by_tensor for tensor in held):
            yield Finding(
                "optimizer-wrong-params",
                f"The optimizer {name} holds {strays} tensor(s) that are in none of the modules. "
                "Build it after the network is copied or replaced, or pass the missing module.",
            )


def _measure(name: str, loss: Tensor, trainable: list[Weight]) -> None:
    if not loss.requires_grad or not trainable:
        return
    tensors = [w.tensor for w in trainable]
    gpus = {t.device for t in tensors if t.is_cuda}
    try:
        # A backward pass can draw random numbers: checkpointing runs dropout again.
        with torch.random.fork_rng(devices=list(gpus), device_type="cuda"):
            grads = torch.autograd.grad(loss, tensors, retain_graph=True, allow_unused=True)
    except RuntimeError as error:
        raise UsageError(
            f"Cannot differentiate the loss {name!r}. Call gradient_flow before backward() and "
            f"step(). Torch says: {first_line(error)}."
        ) from error
    for weight, grad in zip(trainable, grads, strict=True):
        if grad is not None:
            values = (grad.coalesce().values() if grad.is_sparse else grad.to_dense()).abs()
            # In double precision, or the squares of a tiny gradient would round to zero.
            weight.norms[name] = float(values.cpu().double().norm())


def _cell(weight: Weight, loss: str) -> float | str:
    if not weight.tensor.requires_grad:
        return "frozen"
    if loss not in weight.norms:
        return "not connected"
    return weight.norms[loss] or "exactly zero"
