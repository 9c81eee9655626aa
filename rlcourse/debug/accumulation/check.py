"""Checks that a buffer holds the sum of what was handed to it, and names the cause if not."""

import re
import weakref
from functools import partial

import numpy as np
import torch
from torch import nn

from rlcourse._system.errors import UsageError
from rlcourse._system.words import listed
from rlcourse.debug.accumulation.sums import (
    Part,
    Parts,
    Sum,
    concatenated,
    explain,
    line_up,
    record,
    why_unproven,
)
from rlcourse.debug.aliasing.memory import layouts, shared
from rlcourse.debug.arrays import copy_values, walk
from rlcourse.debug.report import Finding, Report

_COPY = "Store a copy: grad.detach().clone() or array.copy()."


class AccumulationCheck:
    """Call `add` with each contribution to a sum, then `report` with the buffer.

    Use a new check for each sum. It keeps a copy of every contribution.
    """

    def __init__(self) -> None:
        self._added: list[Parts] = []
        self._watched: dict[nn.Parameter, _Watch] = {}
        self._uncleared: list[int] = []

    def add(self, grads: object) -> None:
        """Record one contribution, before your own code adds it to the buffer.

        Args:
            grads: An array, or a list or dict of arrays. A module or a parameter stands for
                its `.grad`, and then the check also sees whether that gets cleared.
        """
        found = _find(grads)
        if not found:
            raise UsageError("There are no arrays in this contribution: pass the gradients.")
        parts = {path: record(item) for path, item in found.items()}
        self._added.append(parts)
        uncleared = False
        for path, item in found.items():
            if isinstance(item, nn.Parameter) and item.requires_grad:
                if item not in self._watched:
                    self._watched[item] = _Watch(item)
                uncleared |= self._watched[item].hand_in(parts[path])
        if uncleared:
            self._uncleared.append(len(self._added))

    def report(self, buffer: object) -> Report:
        """Whether `buffer` is the sum of the contributions, up to rounding."""
        held = {path: record(item) for path, item in _find(buffer).items()}
        if not self._added:
            return Report("Nothing was handed in: call add() for each term.", checked=False)
        summary = f"Compared the buffer with the sum of {len(self._added)} contribution(s)."
        if concatenated(held, self._added):
            message = (
                "The buffer holds the contributions one after another: `+=` on a list appends. "
                "Add array by array: `for total, grad in zip(buffer, grads): total += grad`."
            )
            return Report(summary, (Finding("concatenation", message),))

        sums = line_up(held, self._added)
        rows = tuple(s.row() for s in sums)
        doubt = why_unproven(sums)
        wrong = [s for s in sums if s.finite and not s.right]
        cause = explain(wrong) if wrong else None
        cause = self._aliasing(held, wrong, cause) or cause
        findings = [cause] if cause else []
        if self._uncleared:
            message = (
                f"The gradients were not cleared before contribution {listed(self._uncleared)}, "
                "so it contains the one before. Call zero_grad() before each backward()."
            )
            findings.append(Finding("double-counting", message))
        if findings:
            return Report(summary, tuple(findings), rows)
        if doubt:
            return Report(doubt, rows=rows, checked=False)
        if not self._watched and self._reused():
            message = (
                "The same memory was handed in more than once. If it is a .grad, call add(model) "
                "to check that it is cleared between backward passes too."
            )
            findings.append(Finding("reused-memory", message, "note"))
        return Report(f"{summary} They agree.", tuple(findings), rows)

    def _handed(self) -> dict[str, Part]:
        return {
            f"{path} of contribution {number}": part
            for number, parts in enumerate(self._added, 1)
            for path, part in parts.items()
            if part
        }

    def _reused(self) -> bool:
        places = [(at, p.values) for p in self._handed().values() for at in layouts(p.live)]
        last = dict(places)
        return any(not np.array_equal(values, last[at]) for at, values in places)

    def _aliasing(self, held: Parts, wrong: list[Sum], cause: Finding | None) -> Finding | None:
        buffer = {path: part.live for path, part in held.items() if part}
        handed = self._handed()
        if pairs := shared(buffer):
            message = f"The buffer's parts {pairs[0].a} and {pairs[0].b} share memory."
            return Finding("aliasing", f"{message} Give each part an array of its own.")
        if pairs := shared(buffer, {name: part.live for name, part in handed.items()}):
            parts = [handed[pair.b] for pair in pairs]
            intact = all(np.array_equal(p.values, copy_values(p.live)) for p in parts)
            if intact and cause and cause.kind == "rebinding":
                return None  # The buffer is a contribution only because nothing was added to it.
            effect = "The sum is wrong." if wrong else "Writing to either changes the other."
            message = f"The buffer's {pairs[0].a} shares memory with {pairs[0].b}."
            return Finding("aliasing", f"{message} {effect} {_COPY}")
        if wrong and all(s.is_sum_of_overwritten() for s in wrong):
            message = "The contributions were overwritten after they were handed in"
            return Finding("aliasing", f"{message}, and the buffer sums the new values. {_COPY}")
        return None


class _Watch:
    """Looks at a parameter's `.grad` as each backward pass arrives, to see if it was cleared."""

    def __init__(self, parameter: nn.Parameter) -> None:
        self.handed: Part | None = None
        self.stale = False
        # Weak references, so that the hook goes away when the check does.
        hook = partial(_Watch.before_backward, weakref.proxy(self), weakref.ref(parameter))
        handle = parameter.register_hook(torch.utils.hooks.unserializable_hook(hook))
        weakref.finalize(self, handle.remove)

    def before_backward(self, parameter: weakref.ref, _: torch.Tensor) -> None:
        grad = getattr(parameter(), "grad", None)
        if grad is None or not (values := copy_values(grad)).any():
            self.stale = False
        elif self.handed and np.array_equal(values, self.handed.values):
            self.stale = True

    def hand_in(self, part: Part | None) -> bool:
        """Remember `part`, and say whether it was added on top of the one before."""
        stale, self.stale, self.handed = self.stale, False, part
        return stale and part is not None


def _find(thing: object) -> dict[str, object]:
    found = walk(thing, numbers=True)
    if isinstance(thing, nn.Module):
        found = dict(thing.named_parameters())
    # So that a dict keyed by parameter names lines up with a module.
    return {re.sub(r"^\['([^']*)'\]$", r"\1", path) or "array": x for path, x in found.items()}
