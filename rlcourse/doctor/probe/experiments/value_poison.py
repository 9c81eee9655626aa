"""Changing what networks make of some observations. Normalisers and shaped rewards see nothing."""

from __future__ import annotations

import zlib
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from rlcourse.doctor.probe.observers.weights import Weight
from rlcourse.doctor.probe.torch_internals import off_tape

if TYPE_CHECKING:
    from rlcourse.doctor.probe.watcher import Watcher

MODEST = 100.0  # added to all of an action-value head, it keeps the best action


class ValuePoison:
    """An experiment sets its attributes.

    Attributes:
        heads: The last layers of the networks that give values, by `identity`.
        marked: The observations, by the ledger's key or as a network is shown them.
        size: What is added to their values.
        everywhere: All other layers are disturbed for them too.
        shift: What is added to all values.
        met_in_batches: A network has met a marked observation in a training batch.
    """

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self.heads: Collection[int] = ()
        self.marked: set[bytes] = set()
        self.size, self.shift = MODEST, 0.0
        self.everywhere = self.met_in_batches = self._looked = False
        self._features = 0  # of the last layer that met marked rows
        self._rows: Tensor | None = None  # which rows of the current input are marked

    @property
    def active(self) -> bool:
        return bool(self.marked or self.shift)

    @staticmethod
    def identity(weight: Weight) -> int:
        """The same number for the same weight in every run of the script."""
        return zlib.crc32(weight.first.tobytes())

    def look(self, args: tuple[Any, ...], outermost: bool) -> None:
        """Look at the first array of a call. An inner module may be the one to unpack it."""
        self._looked &= not outermost
        given, env = args[0] if args else None, self._watcher.ledger.main
        if self._looked or not (self.marked and env and isinstance(given, (Tensor, np.ndarray))):
            return
        self._looked = True
        found = [key in self.marked for key in self._watcher.network_inputs.keys(given)]
        if any(found):
            self._rows = torch.tensor(found)
            self.met_in_batches |= len(found) > env.count
        elif found or given.shape[-1:] != (self._features,):
            self._rows = None  # else a head is called on its own, with a trunk's features

    def output(self, module: nn.Module, out: Any) -> Any:
        if not isinstance(module, nn.Linear) or (self._rows is None and not self.shift):
            return out
        self._features = module.out_features
        weight = self._watcher.weights.find(module.weight)
        is_value = weight is not None and self.identity(weight) in self.heads
        if not (is_value or self.everywhere):
            return out
        with off_tape():  # in place, so that the tape holds the same operations as in a control
            if self.shift:
                out.data += self.shift
            elif self._rows is not None and self._rows.numel() == out.shape[:-1].numel():
                change = self._rows.view(*out.shape[:-1], 1).to(out)
                if self.everywhere:
                    # The same for all units would cancel in a softmax or a layer norm.
                    change = change * (1 + torch.arange(out.shape[-1]).mul(2.4).sin().to(out) / 2)
                size = self.size if module.out_features == 1 else MODEST
                # More could overflow a standard deviation. Adding 0 leaves other rows as they were.
                out.data += change * (size if is_value else 0.5)
        return out
