"""A name for an env that came from a factory, so that runs on different ones are not pooled."""

import contextlib
import dis
import hashlib
import inspect
from collections.abc import Callable, Mapping
from functools import partial
from types import CodeType
from typing import Any

import numpy as np

DEPTH = 8


def describe_factory(factory: Callable[[], Any], env: Any) -> str:
    """Such as "CartPole-v1 from make_env #3fa2c1", given one of the envs that it made.

    The hash is of the names and the values in the factory, and the same in every process.
    """
    inner = factory.func if isinstance(factory, partial) else factory
    base = getattr(env, "unwrapped", env)
    made = getattr(getattr(base, "spec", None), "id", type(base).__name__)
    digest = hashlib.sha256(repr(_values(factory, (), DEPTH)).encode()).hexdigest()
    return f"{made} from {getattr(inner, '__name__', type(inner).__name__)} #{digest[:6]}"


def _values(thing: Any, names: tuple[str, ...], depth: int) -> Any:
    """Of an object, only the attributes in `names` count: `args.size`, and not `args.seed`."""
    if thing is None or isinstance(thing, int | float | str):
        return thing
    if inspect.isclass(thing) or inspect.ismodule(thing) or not depth:
        return getattr(thing, "__name__", None)
    values = partial(_values, names=names, depth=depth - 1)
    if isinstance(thing, np.ndarray | np.generic):
        return thing.shape if thing.dtype.hasobject else hashlib.sha256(thing.tobytes()).hexdigest()
    if isinstance(thing, tuple | list):
        return [values(item) for item in thing]
    if isinstance(thing, Mapping | set | frozenset):
        items = thing.items() if isinstance(thing, Mapping) else thing
        return sorted(repr(values(item)) for item in items)
    if isinstance(thing, partial):
        return values([thing.func, thing.args, thing.keywords])
    if isinstance(thing, CodeType):
        return values([thing.co_names, thing.co_consts])
    if inspect.ismethod(thing):
        return values([thing.__func__, thing.__self__], names=thing.__func__.__code__.co_names)
    if inspect.isfunction(thing):
        code, held = thing.__code__, [thing.__defaults__, thing.__kwdefaults__]
        for cell in thing.__closure__ or ():
            with contextlib.suppress(ValueError):  # a variable that was never assigned
                held.append(cell.cell_contents)
        read = [op.argval for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL"]
        used = [thing.__globals__.get(name) for name in read]
        # A library's function goes by its name: what it reads is the library's own state.
        used = [x for x in used if not inspect.isfunction(x) or x.__module__ == thing.__module__]
        return values([code, held, used], names=code.co_names)
    attributes = getattr(thing, "__dict__", {})
    # An object that the code passes on whole may matter in any attribute.
    named = {name: x for name, x in attributes.items() if name in names} or attributes
    return [type(thing).__name__, values(named)]
