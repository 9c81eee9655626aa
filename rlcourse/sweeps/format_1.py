"""The hash of a rule in sweep format 1, for those rules that it told apart.

It left out global lists and dicts, class attributes and other modules. Of a rule that reaches one,
nobody can say whether it has changed.
"""

import hashlib
import inspect
from dis import get_instructions
from functools import partial
from types import CodeType
from typing import Any

from rlcourse.sweeps.bytecode import nested
from rlcourse.sweeps.fingerprint import fingerprint
from rlcourse.sweeps.user_modules import is_library


class _LeftOutError(Exception):
    pass


def old_hash(rule: Any) -> str | None:
    """None if format 1 left out something that the rule reads."""
    home = getattr(rule.func if isinstance(rule, partial) else rule, "__module__", "")
    if fingerprint(rule).outside - {home}:
        return None
    try:
        return hashlib.sha256(repr(_parts(rule, home, [])).encode()).hexdigest()[:16]
    except _LeftOutError:
        return None


def _parts(thing: Any, home: str, seen: list[Any]) -> Any:
    if thing is None or isinstance(thing, int | float | str | bytes):
        return repr(thing)
    if any(thing is other for other in seen):
        return "..."
    if len(seen) > 12:
        raise _LeftOutError
    parts = partial(_parts, home=home, seen=[*seen, thing])
    if isinstance(thing, tuple | list):
        return [parts(item) for item in thing]
    if isinstance(thing, set | frozenset | dict):
        items = thing.items() if isinstance(thing, dict) else thing
        return sorted(repr(parts(item)) for item in items)
    if isinstance(thing, partial):
        return parts([thing.func, thing.args, thing.keywords])
    if isinstance(thing, CodeType):
        return parts([thing.co_code, thing.co_consts, thing.co_names])
    if inspect.isfunction(thing) and not vars(thing):
        held = [thing.__defaults__, thing.__kwdefaults__]
        held += [cell.cell_contents for cell in thing.__closure__ or ()]
        if thing.__module__ == home:
            steps = [step for code in nested(thing.__code__) for step in get_instructions(code)]
            used = [thing.__globals__.get(s.argval) for s in steps if s.opname == "LOAD_GLOBAL"]
            if not any(isinstance(value, list | dict) for value in used):
                return parts([thing.__code__, held, used])
        elif is_library(thing.__module__):
            return parts([f"{thing.__module__}.{thing.__qualname__}", held])
    elif type(thing).__module__ in ("numpy", "torch") and hasattr(thing, "tolist"):
        return repr(thing.tolist())
    elif inspect.ismodule(thing) and is_library(thing.__name__):
        return "builtins.module"
    elif (inspect.isclass(thing) or inspect.isbuiltin(thing)) and is_library(str(thing.__module__)):
        return f"{thing.__module__}.{thing.__qualname__}"
    raise _LeftOutError
