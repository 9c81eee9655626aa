"""Spaces, known by their attributes, so that those of every version of either library will do."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor


def choices(space: Any) -> int:
    """The size of a Discrete space. 0 for any other."""
    discrete = hasattr(space, "n") and not getattr(space, "shape", ())  # MultiBinary has a shape
    return int(space.n) if discrete else 0


def first_choice(space: Any) -> int:
    return int(getattr(space, "start", 0))


def box_width(space: Any) -> int:
    """How many numbers a Box holds. 0 for any other space."""
    return int(np.size(space.low)) if hasattr(space, "low") else 0


def bounds(space: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """The flat limits of a Box, if all are finite and leave room."""
    if not box_width(space):
        return None
    low, high = (np.ravel(limit).astype(float) for limit in (space.low, space.high))
    return (low, high) if ((high > low) & (np.abs([low, high]) < 1e30)).all() else None


def other_obs(obs: Any, space: Any) -> Any:
    """Another observation that the script can use in the same way."""
    if isinstance(obs, Mapping):
        parts = getattr(space, "spaces", {})
        return {key: other_obs(part, parts.get(key)) for key, part in obs.items()}
    if isinstance(obs, tuple):
        parts = getattr(space, "spaces", [None] * len(obs))
        return tuple(map(other_obs, obs, parts))
    if size := choices(space):
        other = (obs - first_choice(space) + 1) % size + first_choice(space)
        return type(obs)(other) if np.isscalar(obs) else other
    if isinstance(obs, Tensor):
        return obs * 0.5 + 0.37 if obs.is_floating_point() else obs ^ obs.new_ones(())
    array = np.asarray(obs)  # which unpacks LazyFrames
    if array.dtype.kind not in "fiub":
        return obs
    return (array * 0.5 + 0.37 if array.dtype.kind == "f" else array ^ 1).astype(array.dtype)
