"""From the gradient that each loss sends to each weight, to what is miswired."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from torch import Tensor

from rlcourse._system.words import listed
from rlcourse.debug.report import Finding


@dataclass(eq=False)
class Weight:
    tensor: Tensor
    paths: list[str] = field(default_factory=list)  # Several for a shared trunk.
    owners: list[str] = field(default_factory=list)
    norms: dict[str, float] = field(default_factory=dict)  # Only the losses that reach it.

    def inside(self, modules: Iterable[str]) -> bool:
        return any(f"{path}.".startswith(f"{name}.") for name in modules for path in self.paths)

    def __str__(self) -> str:
        return " = ".join(self.paths)


def judge_loss(
    name: str, loss: Tensor, weights: list[Weight], expected: list[str] | None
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


def judge_weights(
    weights: list[Weight], expected: dict[str, list[str]], optimizers_known: bool
) -> Iterator[Finding]:
    def leaks_only(w: Weight) -> bool:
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
