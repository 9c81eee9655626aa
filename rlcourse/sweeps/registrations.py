"""How an env id is registered, where that is the user's doing."""

import contextlib
import dataclasses
import functools
import importlib
import runpy
import sys
from typing import Any
from unittest import mock

import gymnasium as gym

from rlcourse.envs.ids import NAVIGATION
from rlcourse.sweeps.user_modules import find


def registration(env_id: str) -> dict[str, Any] | None:
    """The entry point, kwargs, wrappers and limits. None if the id is a stock one, or unknown."""
    module, _, name = env_id.removesuffix("+continuous").rpartition(":")
    if module:
        with contextlib.suppress(Exception):  # each run will report it, with a traceback
            importlib.import_module(module)
    if spec := gym.registry.get(name):
        if name == NAVIGATION or spec == _stock().get(name):
            return None
        return _fields(spec) | {"additional_wrappers": [*map(_fields, spec.additional_wrappers)]}
    team_spec = getattr(sys.modules.get("pettingzoo"), "parallel_registry", {}).get(name)
    return _fields(team_spec) if team_spec and module else None


def travels_as_code(env_id: str) -> bool:
    """The env is defined in a script or a cell, so workers get a copy of the values it reads."""
    if not (spec := gym.registry.get(env_id)):
        return False
    entry = spec.entry_point
    return not find(entry.partition(":")[0] if isinstance(entry, str) else entry.__module__)


def _fields(spec: Any) -> dict[str, Any]:
    """Without those left at their defaults, to which an upgrade may add."""
    values = {field: getattr(spec, field.name) for field in dataclasses.fields(spec) if field.init}
    return {field.name: value for field, value in values.items() if value is not field.default}


@functools.cache
def _stock() -> dict[str, Any]:
    """Gymnasium's own registrations. Its registry does not say who made or replaced an entry."""
    with mock.patch.dict(gym.registry, clear=True):
        runpy.run_path(gym.envs.__file__)
        return dict(gym.registry)
