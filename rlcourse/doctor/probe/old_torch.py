"""torch 2.0 shows `x[i]` and `x[i] = y` to no function mode, so the tape would miss them."""

from __future__ import annotations

import ctypes
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode, handle_torch_function

from rlcourse.doctor.probe.patches import Original, Patches
from rlcourse.doctor.probe.torch_internals import in_a_mode

_AS_SEQUENCE, _ITEM = 13, 3  # places of tp_as_sequence in a type, and of sq_item in that


def show_indexing() -> None:
    """For good, so only in a process of the doctor's. A torch that shows it is left alone."""
    tensor = torch.zeros(1)
    with (witness := _Witness()):
        tensor[0]
    if witness.called:
        return
    for name in ("__getitem__", "__setitem__"):
        Patches().wrap(Tensor, name, _through_the_mode)
    # Python now takes tensors for sequences, and torch.tensor([scalar]) would ask for a length.
    for kind in (Tensor, nn.Parameter):
        slots = ctypes.cast(id(kind), ctypes.POINTER(ctypes.POINTER(ctypes.c_void_p)))
        slots[_AS_SEQUENCE][_ITEM] = None


def _through_the_mode(original: Original, tensor: Tensor, *args: Any) -> Any:
    if in_a_mode():
        return handle_torch_function(original, (tensor,), tensor, *args)
    return original(tensor, *args)


class _Witness(TorchFunctionMode):
    called = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.called = True
        return func(*args, **(kwargs or {}))
