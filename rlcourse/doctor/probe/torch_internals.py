"""The private names of torch that the doctor needs. Importing this checks that they are there."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from rlcourse._system.errors import UsageError


def _find(path: str) -> Any:
    try:
        return attrgetter(path)(torch)
    except AttributeError:
        raise UsageError(
            f"The doctor needs torch.{path}, which torch {torch.__version__} lacks. "
            "Upgrade rlcourse, or install an older torch."
        ) from None


off_tape: Callable[[], AbstractContextManager] = _find("_C.DisableTorchFunction")
mode_stack: Callable[[], list[TorchFunctionMode]]
mode_stack = _find("overrides._get_current_function_mode_stack")
in_a_mode: Callable[[], bool] = _find("_C._is_torch_function_mode_enabled")
pop_mode: Callable[[], object] = _find("_C._pop_torch_function_stack")
push_mode: Callable[[TorchFunctionMode], None] = _find("_C._push_on_torch_function_stack")
base_of_view: Callable[[Tensor], Tensor | None] = _find("Tensor._base").__get__
# What opens the file of `torch.save`, and the classes whose `save` opens one in compiled code.
SAVE_OPENER: str = _find("serialization._open_zipfile_writer").__name__
SCRIPT_MODULES = (torch.jit.ScriptModule, _find("jit._script.RecursiveScriptModule"))
# Where torch's operators that are written in Python run, and our stand-ins for them.
DISPATCH_MODULES = (
    _find("_tensor").__name__,
    "torch.overrides",
    *(f"{__package__}.{name}" for name in ("old_torch", "patches")),
)


def sets_default_device(mode: TorchFunctionMode) -> bool:
    return type(mode).__name__ == "DeviceContext"
