"""The hash of a rule in sweep format 1, for those rules that it told apart.

It left out global lists and dicts, class attributes and other modules. Of a rule that reaches one,
nobody can say whether it has changed.
"""

import hashlib
import inspect
import re
from dis import get_instructions
from functools import partial
from types import CodeType
from typing import Any

from rlcourse.sweeps.bytecode import nested
from rlcourse.sweeps.fingerprint import fingerprint
from rlcourse.sweeps.user_modules import is_library


class _LeftOutError(Exception):
    pass


def is_same_rule(stored: dict[str, Any], rule: Any) -> bool:
    """Whether a format 1 record, of a name and a hash, is sure to be this rule's."""
    home = str(getattr(rule.func if isinstance(rule, partial) else rule, "__module__", ""))
    if home.startswith("rlcourse.") and _takes_no_options(rule):
        # As in format 2, the name decides: an upgrade may have moved or rewritten the function.
        return bool(re.fullmatch(rf"rlcourse\..*\.{rule.__name__}", str(stored.get("name"))))
    # Parts that are no variable, such as "the module helpers", were left out.
    if any(p.startswith("the ") and p != f"the module {home}" for p in fingerprint(rule).parts):
        return False
    try:
        found = hashlib.sha256(repr(_parts(rule, home, [])).encode()).hexdigest()[:16]
    except _LeftOutError:
        return False
    return found == stored.get("hash")


def _takes_no_options(rule: Any) -> bool:
    """A partial or a closure was stored under its function's name, whatever values it held."""
    if not inspect.isfunction(rule) or rule.__qualname__ != rule.__name__:
        return False
    return not (rule.__defaults__ or rule.__kwdefaults__)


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
