"""A class and its arguments, as a run can store them: a name, and JSON."""

import functools
import inspect
import math
import os
import pkgutil
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from rlcourse._system.errors import UsageError, first_line

_TUPLE = "__tuple__"  # JSON has only lists, and some of Gymnasium's wrappers insist on a tuple


@dataclass(frozen=True)
class Named:
    """A wrapper or a network. `given` is the class itself, if the user gave that and no name."""

    name: str
    arguments: dict[str, Any]
    given: type | None = field(default=None, compare=False)

    @classmethod
    def of(cls, what: str, value: Any) -> Self:
        """From a class or "MODULE:CLASS", alone or paired with a dict of arguments."""
        if isinstance(value, cls):
            return value
        kind, arguments = value, {}
        if isinstance(value, functools.partial) and not value.args:
            kind, arguments = value.func, value.keywords
        elif is_pair(value):
            kind, arguments = value
        arguments = to_json(what, arguments)
        if isinstance(kind, str) and re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*", kind):
            return cls(kind, arguments)
        if not inspect.isclass(kind):
            raise UsageError(
                f'{what} takes a class or "MODULE:CLASS", alone or paired with a dict of '
                f"arguments, not {value!r:.80}."
            )
        if "<locals>" in kind.__qualname__:
            raise UsageError(
                f"A saved run could not find {kind.__name__}, which is defined inside a function. "
                "Move it to the top level."
            )
        return cls(f"{kind.__module__}:{kind.__qualname__}", arguments, kind)

    def stored(self) -> Any:
        return [self.name, self.arguments] if self.arguments else self.name

    def find(self, base: type) -> type:
        """The class, which must be a `base`: a stored name can never call anything else."""
        try:
            kind = self.given or pkgutil.resolve_name(self.name)
        except (ImportError, AttributeError) as error:
            way_out = "Check the name, and work in the folder that holds its module."
            if self.name.startswith("__main__:"):
                way_out = "A script or a notebook defined it. Load the run there, after the class."
            raise UsageError(f"Cannot find {self.name}: {first_line(error)}. {way_out}") from error
        if not (inspect.isclass(kind) and issubclass(kind, base)):
            library = base.__module__.partition(".")[0]
            raise UsageError(f"{self.name} is no subclass of {library}'s {base.__name__}.")
        return kind

    def make(self, base: type, first: Any) -> Any:
        kind, arguments = self.find(base), from_json(self.arguments)
        try:
            inspect.signature(kind).bind(first, **arguments)
        except TypeError as error:
            raise UsageError(f"Cannot make {self.name}: {error}. Check its arguments.") from error
        return kind(first, **arguments)


def is_pair(value: Any) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2 and isinstance(value[1], Mapping)


def to_json(what: str, value: Any) -> Any:
    """Training uses this form too, so a loaded run makes the very env that it learned."""
    if getattr(value, "shape", None) == ():  # a NumPy number
        value = value.item()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, tuple):
        return {_TUPLE: to_json(what, list(value))}
    if isinstance(value, list):
        return [to_json(what, item) for item in value]
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: to_json(what, item) for key, item in value.items()}
    finite = type(value) is float and math.isfinite(value)
    if value is None or type(value) in (bool, int, str) or finite:
        return value
    raise UsageError(
        f"A run stores {what} as JSON, which cannot hold {value!r:.60}. Use finite numbers, text, "
        "lists and dicts, or set it inside your class or an env factory."
    )


def from_json(value: Any) -> Any:
    if isinstance(value, dict):
        items = {key: from_json(item) for key, item in value.items()}
        return tuple(items[_TUPLE]) if _TUPLE in items else items
    return [from_json(item) for item in value] if isinstance(value, list) else value
