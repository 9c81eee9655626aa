"""Finds the arrays inside anything, and gives each a readable path."""

import inspect
import io
import itertools
from collections import deque
from collections.abc import (
    Callable,
    ItemsView,
    Iterable,
    Iterator,
    KeysView,
    Mapping,
    MappingView,
    ValuesView,
)
from types import MemberDescriptorType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.parameter import UninitializedBuffer, UninitializedParameter

from rlcourse._system.errors import UsageError

Array = torch.Tensor | np.ndarray | np.generic
Seen = Callable[[str, Iterable[object]], None]  # told an array's path, and the objects along it

MAX_PARTS = 500_000
MAX_DEPTH = 200

_TORCH_BOOKKEEPING = set(vars(nn.Module()))  # every module has these


def named_arrays(thing: object, root: str = "", seen: Seen | None = None) -> dict[str, Array]:
    """Every array in `thing` by its path, each followed by its `.grad` if it has one."""
    found: dict[str, Array] = {}
    for path, leaf in walk(thing, root, seen=seen).items():
        if not isinstance(leaf, Array) or isinstance(
            leaf, UninitializedParameter | UninitializedBuffer
        ):
            continue
        found[path or "array"] = leaf
        keeps_grad = isinstance(leaf, torch.Tensor) and (leaf.is_leaf or leaf.retains_grad)
        if keeps_grad and (grad := getattr(leaf, "grad", None)) is not None:
            found[f"{path or 'array'}.grad"] = grad
    return found


def walk(
    thing: object, root: str = "", *, numbers: bool = False, seen: Seen | None = None
) -> dict[str, Any]:
    """Every array in `thing` by its path; with `numbers`, Python numbers and None too."""
    if inspect.isroutine(thing) or inspect.isclass(thing):
        name = getattr(thing, "__name__", "it")
        raise UsageError(f"{name} is a function or a class and holds no arrays: pass {name}().")
    found: dict[str, Any] = {}
    above: dict[int, object] = {}
    # A container that is stored twice is entered twice, since that is an alias worth finding.
    # One that leads to a cycle is entered once: the paths through a cycle never end.
    cyclic: dict[int, object] = {}
    count = itertools.count(1)

    def visit(item: object, path: str, may_consume: bool) -> None:
        if item is None or type(item) in (bool, int, float, complex):
            if numbers:
                found[path.lstrip(".")] = item
            return
        if type(item) in (str, bytes):
            return
        if next(count) > MAX_PARTS or len(above) > MAX_DEPTH:
            raise _too_big()
        if isinstance(item, Array) and item.dtype != object:
            found[path.lstrip(".")] = item
            if seen:
                seen(path.lstrip("."), above.values())
        elif id(item) in above or id(item) in cyclic:
            cyclic.update(above)
        else:
            above[id(item)] = item
            for step, child in _items(item, may_consume):
                visit(child, path + step, may_consume)
            # An iterator that an object keeps is in use: reading it would steal its items.
            for name, child in _attributes(item):
                visit(child, f"{path}.{name}", False)
            del above[id(item)]

    visit(thing, root, True)
    return found


def copy_values(array: Array) -> np.ndarray:
    """The values of `array` in a dense NumPy array that shares nothing with it."""
    if not isinstance(array, torch.Tensor):
        return np.array(array)
    if array.is_meta or array.is_nested:
        raise UsageError("Meta and nested tensors have no plain values to copy: leave them out.")
    tensor = array.detach().to_dense()
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()  # Exact, and NumPy has no bfloat16.
    return tensor.numpy(force=True).copy()


def _items(item: Any, may_consume: bool) -> Iterable[tuple[str, object]]:
    if isinstance(item, Mapping):
        return ((_key(key, i), value) for i, (key, value) in enumerate(item.items()))
    if isinstance(item, np.ndarray):
        return ((str(list(index)), value) for index, value in np.ndenumerate(item))
    if isinstance(item, tuple) and hasattr(item, "_fields"):
        return ((f".{name}", value) for name, value in zip(item._fields, item, strict=True))
    if may_consume and isinstance(item, Iterator) and not isinstance(item, io.IOBase):
        if inspect.isgenerator(item) and inspect.getgeneratorstate(item) == inspect.GEN_CLOSED:
            raise UsageError("This generator is used up: make it again, or keep it as a list.")
        item = list(itertools.islice(item, MAX_PARTS + 1))
        if len(item) > MAX_PARTS:
            raise _too_big()
    if isinstance(item, list | tuple | deque | set | frozenset | ValuesView | KeysView | ItemsView):
        return ((f"[{i}]", value) for i, value in enumerate(item))
    return ()


def _key(key: object, position: int) -> str:
    if isinstance(key, str | bytes | int | float | tuple | np.generic):
        return f"[{key!r}]"
    return f"[<{type(key).__name__} {position}>]"  # Its repr may be long, and need not be unique.


def _attributes(item: object) -> Iterable[tuple[str, object]]:
    if type(item) in (list, tuple, dict) or isinstance(item, type | ModuleType | MappingView):
        return ()
    if inspect.isroutine(item) or (isinstance(item, Mapping) and not isinstance(item, dict)):
        return ()
    own = dict(getattr(item, "__dict__", {}))
    if isinstance(item, nn.RNNBase):  # it keeps a second, private list of its own weights
        own = {name: value for name, value in own.items() if not name.startswith("_")}
    if isinstance(item, nn.Module):
        return [
            *item.named_parameters(recurse=False, remove_duplicate=False),
            *item.named_buffers(recurse=False, remove_duplicate=False),
            *_children(item),
            *((name, value) for name, value in own.items() if name not in _TORCH_BOOKKEEPING),
        ]
    if isinstance(item, torch.optim.Optimizer):
        weights = [p for group in item.param_groups for p in group["params"]]
        state = {i: item.state[p] for i, p in enumerate(weights) if p in item.state}
        return [("param_groups", item.param_groups), ("state", state)]
    for cls in type(item).__mro__:
        if "__slots__" in vars(cls):
            slots = (n for n, v in vars(cls).items() if isinstance(v, MemberDescriptorType))
            own.update({name: getattr(item, name, None) for name in slots})
    # Some dicts offer their items as attributes too.
    return [(n, v) for n, v in own.items() if not (isinstance(item, dict) and n in item)]


def _children(module: nn.Module) -> list[tuple[str, nn.Module]]:
    """With repeats, which `named_children` leaves out: `[layer] * 2` is an alias worth finding."""
    try:
        below = module.named_modules(remove_duplicate=False)
        return [(name, child) for name, child in below if name and "." not in name]
    except RecursionError:  # a module that holds its own parent
        return list(module.named_children())


def _too_big() -> UsageError:
    return UsageError(
        f"This holds over {MAX_PARTS:,} arrays and containers, or is nested over {MAX_DEPTH} "
        "deep: pass a smaller part of it."
    )
