"""Pickling code for a process that has not seen the caller's script, cells or exercise files."""

import dataclasses
import inspect
import io
import pickle
import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import cloudpickle

from rlcourse._system.errors import UsageError, first_line


def dumps(thing: Any) -> bytes:
    """For `pickle.loads`. A function whose module cannot be imported travels as code."""
    pickler = _Pickler(content := io.BytesIO())
    try:
        pickler.dump(thing)
    except (pickle.PicklingError, TypeError, AttributeError, RuntimeError, ValueError) as error:
        raise UsageError(
            f"Cannot send your env or rules to a worker: {first_line(error)}. Make that object "
            "inside the function that uses it."
        ) from error
    finally:
        for module in pickler.registered:
            cloudpickle.unregister_pickle_by_value(module)
    return content.getvalue()


def env_registrar(env: Any) -> Callable[[], None]:
    """A function that registers the id `env` in another process, as it is registered here."""
    import gymnasium as gym

    spec = gym.registry.get(env) if isinstance(env, str) else None
    if spec and isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        creator: Any = gym.envs.registration.load_env_creator(spec.entry_point)
        spec = dataclasses.replace(spec, entry_point=creator)
    return partial(_register, spec)


def _register(spec: Any) -> None:
    import gymnasium as gym

    if spec:
        gym.registry[spec.id] = spec


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Cloudpickle takes every module but `__main__` for one that the other side can import."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.registered: list[ModuleType] = []
        self._seen = {"__main__", *cloudpickle.list_registry_pickle_by_value()}

    def reducer_override(self, thing: Any) -> Any:
        is_code = inspect.isfunction(thing) or inspect.isclass(thing)
        if is_code and (name := thing.__module__) not in self._seen and name in sys.modules:
            self._seen.add(name)
            package = name.partition(".")[0]
            if not any(finder.find_spec(package, None) for finder in sys.meta_path):
                cloudpickle.register_pickle_by_value(sys.modules[name])
                self.registered.append(sys.modules[name])
        return super().reducer_override(thing)
