"""What a function reads from outside itself, told from its bytecode: a cell has no file."""

import dis
from collections import deque
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple


class Read(NamedTuple):
    """One use of a global or of a closure's variable, as in `name.attribute` or `name[key]`."""

    name: str
    is_global: bool
    attribute: str | None
    key: str | None

    def narrowed(self, value: Any) -> tuple[str, Any]:
        """The part of the variable's value that this use depends on, and how that is written."""
        if type(value) in (list, deque) and self.attribute in ("append", "extend"):
            return f".{self.attribute}", None  # a log, which is written and not read
        if type(value) is dict and self.key in value and self.key is not None:
            return f"[{self.key!r}]", value[self.key]
        fields = {} if isinstance(value, type) else getattr(value, "__dict__", {})
        is_plain = self.attribute in fields and not hasattr(type(value), str(self.attribute))
        if is_plain and not hasattr(value, "__name__"):  # as a module or a function has
            return f".{self.attribute}", fields[self.attribute]
        return "", value


def nested(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of the functions, classes and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def reads(code: CodeType) -> Iterator[Read]:
    for step, second, third in _triples(code):
        is_global = step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
        if is_global or (step.opname.startswith("LOAD") and step.opname.endswith("DEREF")):
            is_attribute = second.opname in ("LOAD_ATTR", "LOAD_METHOD")
            is_item = third.opname == "BINARY_SUBSCR" or third.argrepr == "[]"  # Python 3.14
            is_key = is_item and second.opname == "LOAD_CONST" and isinstance(second.argval, str)
            attribute, key = (second.argval if is_it else None for is_it in (is_attribute, is_key))
            yield Read(step.argval, is_global, attribute, key)


def imports(code: CodeType) -> Iterator[tuple[str, Any, int]]:
    """Of each import statement: the module, the names taken from it, and the leading dots."""
    for level, names, step in _triples(code):
        if step.opname == "IMPORT_NAME":
            yield step.argval, names.argval, level.argval


def _triples(code: CodeType) -> Iterator[tuple[dis.Instruction, ...]]:
    for inner in nested(code):
        steps = [step for step in dis.get_instructions(inner) if step.opname != "EXTENDED_ARG"]
        yield from zip(steps, steps[1:], [*steps[2:], steps[-1]], strict=False)
