"""The two target updates, which are judged by what they do to a pair of networks."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlcourse.debug import Finding, Report
from rlcourse.debug.aliasing.find import find_aliases
from rlcourse.grading.cases import Case, Check, Mistake, Trial

Pair = tuple[nn.Module, nn.Module]  # source, target
_REFUSED = "torch refuses an operation on an integer buffer"


def _tensors(network: nn.Module) -> dict[str, Tensor]:
    return dict([*network.named_parameters(), *network.named_buffers()])


def _pair(network: nn.Module, value: Callable[[str, Tensor], Any]) -> Pair:
    """Two copies. `value(name, tensor)` gives the source's value and the target's."""
    source, target = network.requires_grad_(False), copy.deepcopy(network)
    for name, tensor in _tensors(source).items():
        for side, number in zip((source, target), value(name, tensor), strict=True):
            _tensors(side)[name].copy_(torch.as_tensor(number))
    return source.requires_grad_(), target


def _case(pair: Pair, described: str, times: int = 1, **tau: float) -> Case:
    def observe(function: Callable[..., Any]) -> dict[str, Any]:
        source, target = copy.deepcopy(pair)
        held, before = _tensors(target), _tensors(pair[0])
        try:
            for _ in range(times):
                function(source=source, target=target, **tau)
        except RuntimeError as error:
            # torch refuses to blend whole numbers in many words, and all are one mistake.
            if "Long" not in str(error):
                raise
            return {_REFUSED: True}
        online, now = _tensors(source), _tensors(target)
        return {
            _REFUSED: False,
            "tensors of source that changed": [
                name
                for name, x in online.items()
                if not torch.equal(x, before[name]) or x.requires_grad != before[name].requires_grad
            ],
            **{f"target.{name} afterwards": x for name, x in now.items()},
            "tensors of target that share memory with source": [
                name for name, x in now.items() if len(find_aliases(x, source))
            ],
            "tensors of target that were replaced by other objects": [
                name for name, x in now.items() if x is not held[name]
            ],
            "tensors of target that are now part of a graph": [
                name for name, x in now.items() if x.grad_fn is not None
            ],
        }

    repeats = f" {times} times" if times > 1 else ""
    share = f" `tau` is {tau['tau']}." if tau else ""
    return Case(f"It is called{repeats} on {described}.{share}", observe)


def _moves(pair: Pair, described: str, **tau: float) -> Trial:
    """A weight that stays put has one cause, whatever the answer goes on to do with buffers."""

    def judge(function: Callable[..., Any]) -> Report:
        source, target = copy.deepcopy(pair)
        function(source=source, target=target, **tau)
        now, before = ([*a.parameters(), *b.parameters()] for a, b in ((source, target), pair))
        if not all(map(torch.equal, now, before)):
            return Report("")
        return Report("", (Finding("nothing-moves", "The target's weight is as it was."),))

    return Trial(_case(pair, described, 1, **tau).shown, judge)


def _by_position(pair: Pair, *tau: float) -> Case:
    def observe(function: Callable[..., Any]) -> dict[str, Any]:
        try:
            function(*copy.deepcopy(pair), *tau)
        except TypeError:
            return {"it raises TypeError": True}
        return {"it raises TypeError": False}

    return Case("It is given its arguments by position, and not by name.", observe)


def _cases(rng: np.random.Generator, *taus: float) -> Iterator[Case | Trial]:
    """With no taus, for a hard update. No tau is 0.5, where a swap with 1 - tau would hide."""
    first, *others = [{"tau": tau} for tau in taus] or [{}]

    def random(name: str, tensor: Tensor) -> Any:
        size = (2, *tensor.shape)
        return rng.uniform(0.5, 2, size) if tensor.is_floating_point() else (40, 7)

    single = _pair(nn.Linear(1, 1, bias=False), lambda *_: (5, 1))
    weights = "networks of one weight each: 5 in source, 1 in target"
    yield _moves(single, weights, **first)
    yield _case(single, weights, 1, **first)
    norm = _pair(nn.BatchNorm1d(1), lambda *_: (9, 1))
    filled = "two batch norm layers, whose tensors are all 9 in source and 1 in target"
    yield _case(norm, filled, 1, **first)
    trainable = copy.deepcopy(single)
    trainable[1].requires_grad_()
    yield _case(trainable, "a target whose weight requires a gradient", 1, **first)
    layers = nn.Sequential(nn.Linear(3, 2), nn.Sequential(nn.BatchNorm1d(2), nn.Linear(2, 1)))
    nested = _pair(layers, random)
    for tau in [first, *others]:
        yield _case(nested, "nested layers with random weights", 3, **tau)
    yield _by_position(single, *taus[:1])


_NO_BUFFERS = (", *target.named_buffers()", "")
_REBOUND = (
    "Assigning to a name, or to an entry of a state dict, changes no network. Write into the "
    "tensor itself."
)
_EITHER = [
    Mistake("nothing-moves", _REBOUND, ("old.copy_(", "old = (")),
    Mistake("nothing-moves", _REBOUND, ("*target.named_parameters(), ", "")),
    Mistake(
        "swapped",
        "You move the source towards the target, which would undo what the network has learned.",
        ("    online = dict(", "    source, target = target, source\n    online = dict("),
    ),
    Mistake(
        "buffers-skipped",
        "You update the parameters only. Buffers, such as batch norm's statistics, shape the "
        "output too, and `parameters()` leaves them out.",
        _NO_BUFFERS,
    ),
    Mistake(
        "graph-recorded",
        "Autograd records your update. That ties a frozen target to the source's graph, and is an "
        "error if the target requires a gradient. Turn the recording off.",
        ("torch.no_grad()", "torch.enable_grad()"),
    ),
    Mistake(
        "positional",
        "The networks can be passed by position, and so in the wrong order. Put the `*` back in "
        "the signature.",
        ("(*, source", "(source"),
    ),
]
_ALIAS = ("old.copy_(online[name])", "old.data = online[name].data")
_MIX = "tau * new + (1 - tau) * old"
_IF_FLOAT = "if old.is_floating_point():"

HARD_UPDATE = Check(
    _cases,
    [
        *_EITHER,
        Mistake(
            "aliased",
            "The values are equal because the two networks now share their memory. The next "
            "gradient step would move both. Copy the numbers, not the reference.",
            _ALIAS,
        ),
        Mistake(
            "aliased-and-no-buffers",
            "The two networks now share their parameters' memory, so a gradient step would move "
            "both. Copy the numbers, not the reference. You also leave out the buffers.",
            _ALIAS,
            _NO_BUFFERS,
        ),
    ],
)

SOFT_UPDATE = Check(
    lambda rng: _cases(rng, 0.25, 0.005, 1.0),
    [
        *_EITHER,
        Mistake(
            "nothing-moves",
            _REBOUND,
            (f"new = {_MIX}", f"old = {_MIX}"),
            ("old.copy_(new)", "else: old.copy_(new)"),
        ),
        Mistake(
            "tau-swapped",
            "You keep the share `tau` of the target. Here `tau` is the share of the source: a "
            "small one means a slow target.",
            (_MIX, "(1 - tau) * new + tau * old"),
        ),
        Mistake(
            "tau-swapped-and-no-buffers",
            "You keep the share `tau` of the target, and it should be the share of the source. You "
            "also leave out the buffers.",
            (_MIX, "(1 - tau) * new + tau * old"),
            _NO_BUFFERS,
        ),
        Mistake(
            "old-not-shrunk",
            "You add a share of the source, and take nothing from the target. The two shares "
            "must sum to 1, or the weights grow without end.",
            (_MIX, "tau * new + old"),
        ),
        Mistake(
            "source-scaled",
            "You scale the source in place, so each update shrinks the trained network. Methods "
            "that end in `_`, and `*=`, write into their tensor.",
            ("tau * new +", "new.mul_(tau) +"),
        ),
        Mistake(
            "buffers-copied",
            "You copy every buffer. Mix the floating-point ones like the weights, so that the "
            "target's statistics match its weights in age.",
            (_IF_FLOAT, "if isinstance(old, nn.Parameter):"),
        ),
        Mistake(
            "integers-mixed",
            "You mix an integer buffer too. The mixture is rounded down, so with a small `tau` it "
            "would never move. Copy it.",
            (_IF_FLOAT, "if True:"),
        ),
        Mistake(
            "integers-refused",
            "You try to mix an integer buffer in place, and torch refuses. Mix only the "
            "floating-point tensors, and copy the others.",
            (_IF_FLOAT, "if True:"),
            (_MIX, "old.lerp_(new, tau)"),
        ),
        Mistake(
            "integers-skipped",
            "You leave an integer buffer as it was. It cannot be mixed, but it can be copied.",
            ("old.copy_(new)", "    old.copy_(new)"),
        ),
        Mistake(
            "integers-aliased",
            "An integer buffer now shares its memory with the source's. Copy the numbers, not the "
            "reference.",
            ("old.copy_(new)", "old.data = new.data"),
        ),
    ],
)
