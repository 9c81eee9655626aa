"""Putting off the import of torch's compiler, which takes as long as that of torch itself.

Every optimizer imports it, only to tell it what not to compile. A stand-in takes those two
calls, and brings in the real module for anything else.
"""

import importlib
import sys
import types
from typing import Any

from rlcourse.grading.launch import OPTIMIZERS


class _StandIn(types.ModuleType):
    def disable(self, fn: Any = None, *args: Any, **kwargs: Any) -> Any:
        return (lambda later: later) if fn is None else fn

    def graph_break(self, *args: Any, **kwargs: Any) -> None:
        """Nothing is being compiled, or the real module would be here."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name != "__path__":  # as when `inspect` searches all modules
            raise AttributeError(name)
        if sys.modules.get(OPTIMIZERS) is self:
            del sys.modules[OPTIMIZERS]
        return getattr(importlib.import_module(OPTIMIZERS), name)


def put_off_compiler() -> None:
    """For the rest of this process, which should be the grader's own."""
    sys.modules.setdefault(OPTIMIZERS, _StandIn(OPTIMIZERS))
