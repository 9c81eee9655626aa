"""Telling whether a rule or an env is the one that an earlier process used.

A fingerprint has a part for each of the user's modules that the code imports, and for each global
and class attribute that it reads, directly or through other code. A library's functions and
classes count by name alone, and rlcourse's without their module's name.
"""

import contextlib
import functools
import hashlib
import importlib
import inspect
import io
import os
import random
import re
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
import torch

from rlcourse.sweeps import bytecode
from rlcourse.sweeps.registrations import registration
from rlcourse.sweeps.user_modules import ModuleFile, find, is_base, is_library

UNKNOWN = "unknown"  # in place of the hash of a value that cannot be read
_LOCKS = type(threading.Lock()), type(threading.RLock())
_GENERATORS = random.Random, np.random.Generator, np.random.RandomState, torch.Generator
_METHODS = FunctionType, staticmethod, classmethod


@dataclass(frozen=True)
class Fingerprint:
    """Hashes that are the same in every process, wherever the user's folder is.

    Attributes:
        parts: By a name that the user knows, such as "rules.SCALE". A stock env has none.
        on_disk: The parts that files alone decide. A worker must find the same.
        env_ids: Those that the code names, and that the user has registered.
    """

    name: str
    parts: dict[str, str]
    on_disk: frozenset[str]
    env_ids: frozenset[str]

    def record(self) -> dict[str, Any]:
        return {"name": self.name, "hash": _hash(sorted(self.parts.items())), "parts": self.parts}


def fingerprint(thing: Any) -> Fingerprint:
    """Of a rule, an env factory or an env id."""
    return _Walk().take(thing)


class _Place(NamedTuple):
    """Where a value has its name, as in module "rules", name "CONFIG['k']", variable "CONFIG"."""

    module: str
    name: str
    variable: str = ""

    def __str__(self) -> str:
        return self.name if self.module in ("", "__main__") else f"{self.module}.{self.name}"


class _Walk:
    """Visits all that one object can reach, as pickling it would, and reads the modules' files."""

    def __init__(self) -> None:
        self._hashes: dict[_Place, list[str]] = {}
        self._visited: set[tuple[int, _Place]] = set()
        self._memo: dict[int, tuple[Any, str]] = {}  # holds each object, so that its id stays
        self._files: dict[str, ModuleFile] = {}
        self._modules: dict[str, ModuleType] = {}  # of the user's, held as objects
        self._words: set[str] = set()  # every name and string in the code: any may be looked up
        self._functions: set[str] = set()
        self._specs: dict[str, Any] = {}  # by env id
        self._module = ""  # where the value at hand has its name
        self._find, self._is_library = functools.cache(find), functools.cache(is_library)

    def take(self, thing: Any) -> Fingerprint:
        if isinstance(thing, str):
            name = thing
            self._env(thing)
        else:
            inner = thing.func if isinstance(thing, functools.partial) else thing
            named = inner if hasattr(inner, "__qualname__") else type(inner)
            name = f"{named.__module__}.{named.__qualname__}"
            self._read(str(named.__module__), even_installed=True)
            self._part(_Place("", "its code or arguments"), thing)
        while self._more_attributes():
            pass

        files = {f"the module {name}": _hash(file.meaning) for name, file in self._files.items()}
        parts, on_disk = dict(files), set(files)
        state = {name for file in self._files.values() for name in file.written_by(self._functions)}
        literals = {name: file.literals() for name, file in self._files.items()}
        for place, hashes in self._hashes.items():
            variable = place.variable or place.name
            # A worker imports a module anew, so what its code counted or cached here stays here.
            if not (place.module in self._files and variable in state):
                parts[str(place)] = UNKNOWN if UNKNOWN in hashes else _hash(hashes)
                if {variable, place.name} & literals.get(place.module, set()):
                    on_disk.add(str(place))
        env_ids = frozenset(env_id for env_id, spec in self._specs.items() if spec)
        return Fingerprint(name, parts, frozenset(on_disk), env_ids)

    def _part(self, place: _Place, value: Any, owner: Any = None) -> str:
        if (id(owner), place) not in self._visited:
            self._visited.add((id(owner), place))
            outer, self._module = self._module, place.module
            try:
                found = self._describe(value)
            except Exception:  # it cannot be pickled, or is nested too deeply
                found = UNKNOWN
            if found not in self._hashes.setdefault(place, []):  # copies of a module count once
                self._hashes[place].append(found)
            self._module = outer
        return str(place)

    def _more_attributes(self) -> bool:
        before = len(self._visited)
        for name, module in list(self._modules.items()):
            for word in sorted(self._words & vars(module).keys()):
                if not word.startswith("__"):
                    self._part(_Place(name, word), vars(module)[word], vars(module))
        return len(self._visited) > before

    def _describe(self, value: Any) -> str:
        if value is None or value is ... or type(value) in (bool, int, float, complex):
            return repr(value)
        if type(value) is str:
            return self._text(value)
        if type(value) in (bytes, bytearray):
            return hashlib.sha256(value).hexdigest()
        if id(value) not in self._memo:
            self._memo[id(value)] = value, f"cycle {type(value).__name__}"
            try:
                self._memo[id(value)] = value, _hash([*map(self._describe, self._contents(value))])
            except Exception:
                del self._memo[id(value)]
                raise
        return self._memo[id(value)][1]

    def _contents(self, value: Any) -> Any:
        """The simpler values that this one is made of."""
        if type(value) in (tuple, list):
            return [type(value).__name__, *value]
        if type(value) is dict:
            return ["dict", *value.items()]
        if isinstance(value, set | frozenset):
            return [type(value), *sorted(map(self._describe, value))]
        if isinstance(value, PurePath):
            return [str(value)]
        if isinstance(value, torch.Tensor):  # its pickle has an address in it
            flat = value.detach().to_dense().cpu().flatten()
            data = flat.clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy()
            return [str(value.dtype), *value.shape, value.requires_grad, data.tobytes()]
        if isinstance(value, CodeType):
            shape = value.co_argcount, value.co_kwonlyargcount, value.co_varnames, value.co_freevars
            return [value.co_code, value.co_exceptiontable, value.co_consts, value.co_names, shape]
        if isinstance(value, ModuleType):
            return self._module_object(value)
        if isinstance(value, FunctionType):
            return list(self._function(value))
        if isinstance(value, type):
            return list(self._class(value))
        if self._holds_nothing(value):
            return [type(value), getattr(value, "__name__", None)]
        if callable(value) and self._is_library(type(value).__module__):
            inner = inspect.unwrap(value, stop=lambda layer: layer is not value)
            if inner is not value:  # such as the function in a functools.cache
                return [type(value), inner]
        reducer = cloudpickle.Pickler.dispatch_table.get(type(value))
        recipe = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(recipe, str):  # a global of its module
            return [type(value), getattr(value, "__module__", None), recipe]
        return [list(item) if isinstance(item, Iterator) else item for item in recipe]

    def _holds_nothing(self, value: Any) -> bool:
        """Whatever state it has is no input of a run."""
        if isinstance(value, _GENERATORS):
            # A module's file has the seed, if there is one. SciPy holds NumPy's shared generator.
            return self._module in self._files or getattr(value, "random", 0) == np.random.random
        if isinstance(value, io.IOBase):
            return value.closed or not value.readable()
        name = str(getattr(value, "__name__", "")) if callable(value) else ""
        draws = any(getattr(module, name, None) is value for module in (random, np.random))
        return draws or value is os.environ or isinstance(value, _LOCKS)

    def _text(self, text: str) -> str:
        if re.fullmatch(r"[\w./:-]+-v\d+", text):
            self._env(text)
        if os.path.isabs(text):  # noqa: PTH117 (a Path for every string would be slow)
            file = getattr(sys.modules.get(self._module or "__main__"), "__file__", None)
            home = Path(file).parent if file else Path.cwd()
            for _ in range(self._module.count(".")):
                home = home.parent
            text = text.removeprefix(str(home))  # so that the project can move
        return repr(text)

    def _function(self, function: FunctionType) -> Iterator[Any]:
        code, variables = function.__code__, function.__globals__
        module, held = str(variables.get("__name__")), dict[str, Any]()
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # a variable that was never assigned
                held[name] = cell.cell_contents
        held.pop("__class__", None)  # for `super()`, whose bytecode differs between Pythons
        defaults = function.__defaults__, function.__kwdefaults__
        has_a_name = "<" not in function.__qualname__
        if self._is_library(module):
            if has_a_name and self._is_library(str(function.__module__)):
                yield _library_name(function.__module__, function.__qualname__)
            else:  # made by a library's function, as a decorator's wrapper is
                yield _library_name(module, code.co_qualname), [*held.values()], defaults
                yield code if code.co_name == "<lambda>" else None
            return

        self._read(module)
        self._functions.add(code.co_name)
        # Bytecode differs between Pythons, so it counts only where no file says as much.
        yield (module, code.co_qualname) if has_a_name and module in self._files else code
        yield defaults, vars(function)
        for name, names, level in bytecode.imports(code):
            if level or not self._is_library(name):
                with contextlib.suppress(Exception):  # the run will report it, if it gets there
                    yield __import__(name, variables, None, names, level)
        for read in bytecode.reads(code):
            if read.name in (source := variables if read.is_global else held):
                suffix, value = read.narrowed(source[read.name])
                place = _Place(module, read.name + suffix, read.name)
                yield self._part(place, value, variables) if read.is_global else value
        for inner in bytecode.nested(code):
            texts = [constant for constant in inner.co_consts if isinstance(constant, str)]
            self._words.update(inner.co_names, texts)
            for text in texts:
                self._text(text)
                if {"environ", "getenv"} & {*inner.co_names} and text in os.environ:
                    self._part(_Place("", f"the environment variable {text}"), os.environ[text])
                if {"import_module", "__import__"} & {*inner.co_names}:
                    self._read(text)
            if "globals" in inner.co_names:
                for name in (text for text in texts if text in variables):
                    self._part(_Place(module, name), variables[name], variables)

    def _class(self, kind: type) -> Iterator[Any]:
        if self._is_library(kind.__module__) and kind.__module__ != "types":
            yield _library_name(kind.__module__, kind.__qualname__)
            return
        self._read(kind.__module__)
        yield kind.__qualname__, kind.__bases__
        for name, value in list(vars(kind).items()):
            is_note = name.startswith(("__", "_abc_")) and not isinstance(value, _METHODS)
            if not is_note and not name.startswith("__annotate"):
                place = _Place(kind.__module__, f"{kind.__name__}.{name}", name)
                yield self._part(place, value, kind)

    def _module_object(self, module: ModuleType) -> list[str]:
        if self._is_library(module.__name__):
            return [_library_name(module.__name__, "")]
        self._read(module.__name__)
        self._modules[module.__name__] = module
        return [module.__name__]

    def _env(self, env_id: str) -> None:
        if env_id in self._specs:
            return
        module, _, bare_id = env_id.rpartition(":")
        self._specs = {env_id: None, bare_id: None} | self._specs
        if module and not self._find(module):
            return
        self._read(module, even_installed=True)
        if spec := registration(env_id):
            self._specs[env_id] = spec
            for layer in (spec, *spec.get("additional_wrappers", ())):
                if isinstance(entry := layer.get("entry_point"), str):
                    module, _, name = entry.partition(":")
                    self._read(module, even_installed=True)
                    if self._is_library(module):
                        layer["entry_point"] = _library_name(module, name)
                    else:
                        self._words.update(name.split("."))
                        with contextlib.suppress(Exception):
                            self._module_object(importlib.import_module(module))
            self._part(_Place("", f"the registration of {env_id}"), spec)

    def _read(self, module: str, even_installed: bool = False) -> None:
        """Take in a module's file, its packages', and those of the user's that they import."""
        package, waiting = module.partition(".")[0], [module]
        while waiting:
            if not (name := waiting.pop()) or name in self._files:
                continue
            is_wanted = even_installed and name.partition(".")[0] == package and not is_base(name)
            if is_wanted or not self._is_library(name):
                waiting.append(name.rpartition(".")[0])
                if spec := self._find(name):
                    self._files[name] = ModuleFile(name, spec)
                    waiting += self._files[name].imports()


def _library_name(module: str, name: str) -> str:
    return f"{'rlcourse' if module.startswith('rlcourse.') else module}:{name}"


def _hash(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
