"""Shows which loss reaches which weights, and which optimizer owns them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from rlcourse.core.errors import UsageError, first_line, unknown
from rlcourse.core.words import listed
from rlcourse.debug.report import Finding, Report


@dataclass(eq=False)
class _Weight:
    tensor: Tensor
    paths: list[str] = field(default_factory=list)  # Several for a shared trunk.
    owners: list[str] = field(default_factory=list)
    norms: dict[str, float] = field(default_factory=dict)  # Only the losses that reach it.

    def inside(self, modules: Iterable[str]) -> bool:
        return any(f"{path}.".startswith(f"{name}.") for name in modules for path in self.paths)

    def __str__(self) -> str:
        return " = ".join(self.paths)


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
        findings += _judge_loss(name, loss, weights, expected.get(name))
    findings += _judge_weights(weights, expected, optimizers is not None)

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


def _weights(modules: object) -> list[_Weight]:
    if not isinstance(modules, Mapping):
        raise UsageError('Pass one module, or several by name, as in {"actor": actor}.')
    weights: dict[Tensor, _Weight] = {}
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
            weights.setdefault(tensor, _Weight(tensor)).paths.append(path)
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


def _claim(weights: list[_Weight], optimizers: dict[Optimizer, str]) -> Iterator[Finding]:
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


def _measure(name: str, loss: Tensor, trainable: list[_Weight]) -> None:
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


def _judge_loss(
    name: str, loss: Tensor, weights: list[_Weight], expected: list[str] | None
) -> Iterator[Finding]:
    reached = [w for w in weights if name in w.norms]
    look = "Look for .detach(), .item(), torch.no_grad(), or .sample() in place of .rsample()"
    if not reached:
        if expected != []:
            other = ", or pass the module that it does train" if loss.requires_grad else ""
            yield Finding("grad-cut", f"The loss {name!r} reaches no weights. {look}{other}.")
        return
    if expected is not None:
        if leaks := [w for w in reached if w.norms[name] and not w.inside(expected)]:
            yield Finding(
                "grad-leak",
                f"The loss {name!r} also reaches {listed(leaks)}. Detach what it takes from there.",
            )
        if missed := [m for m in expected if not any(w.inside([m]) for w in reached)]:
            yield Finding("grad-cut", f"The loss {name!r} does not reach {listed(missed)}. {look}.")
    if broken := [w for w in reached if not w.norms[name] < float("inf")]:
        message = f"The gradient of {name!r} holds a NaN or an infinity on {listed(broken)}."
        yield Finding("non-finite", message)
    if zero := [w for w in reached if w.norms[name] == 0]:
        yield Finding(
            "zero-gradient",
            f"The loss {name!r} is connected to {listed(zero)}, but the gradient is exactly zero "
            "on this batch. A clamp, dead ReLUs, a zero factor or a minimum can do that.",
            "note",
        )


def _judge_weights(
    weights: list[_Weight], expected: dict[str, list[str]], optimizers_known: bool
) -> Iterator[Finding]:
    def leaks_only(w: _Weight) -> bool:
        return all(name in expected and not w.inside(expected[name]) for name in w.norms)

    trainable = [w for w in weights if w.tensor.requires_grad]
    unreached = [w for w in trainable if not w.norms]
    if cut := [w for w in unreached if w.owners]:
        yield Finding(
            "grad-cut",
            f"An optimizer owns {listed(cut)}, but no loss reaches there. Look for a .detach() "
            "or a layer that is never called; freeze what is not meant to learn.",
        )
    if not optimizers_known and unreached:
        yield Finding("unreached", f"No loss reaches {listed(unreached)}.", "note")
    # Weights that only a leak reaches need no optimizer: the leak is the cause.
    orphans = [w for w in trainable if w.norms and not w.owners and not leaks_only(w)]
    if optimizers_known and orphans:
        yield Finding(
            "optimizer-wrong-params",
            f"A loss reaches {listed(orphans)}, which no optimizer owns. Give them to one; if "
            "they belong to a target network, compute the target under torch.no_grad().",
        )
    if repeated := [w for w in trainable if len(set(w.owners)) < len(w.owners)]:
        message = f"One optimizer holds {listed(repeated)} twice, and steps twice. List each once."
        yield Finding("owned-twice", message)
    if common := [w for w in trainable if len(set(w.owners)) > 1]:
        message = f"Several optimizers own {listed(common)}, and each of them moves those weights."
        yield Finding("owned-twice", f"{message} That may be meant for a shared trunk.", "note")
    if frozen := [w for w in weights if w.owners and not w.tensor.requires_grad]:
        message = f"An optimizer owns {listed(frozen)}, which cannot learn: requires_grad is off."
        yield Finding("frozen", message, "note")


def _cell(weight: _Weight, loss: str) -> float | str:
    if not weight.tensor.requires_grad:
        return "frozen"
    if loss not in weight.norms:
        return "not connected"
    return weight.norms[loss] or "exactly zero"
