"""Gymnasium spaces: which ones the agents handle, and how one is written down as JSON."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rlcourse._system.errors import UsageError
from rlcourse.core.images import image_of, in_bytes
from rlcourse.core.settings import ActionKind


def describe_space(space: Space) -> dict[str, Any]:
    """What `rebuild_space` needs. Bounds are text, because JSON has no infinity."""
    match space:
        case spaces.Box():
            low, high = map(_texts, (space.low, space.high))
            shape, dtype = list(space.shape), str(space.dtype)
            return {"kind": "Box", "shape": shape, "dtype": dtype, "low": low, "high": high}
        case spaces.Discrete():
            return {"kind": "Discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            nvec, start = space.nvec.tolist(), space.start.tolist()
            return {"kind": "MultiDiscrete", "nvec": nvec, "start": start}
        case spaces.MultiBinary():
            return {"kind": "MultiBinary", "shape": list(space.shape)}
        case spaces.Tuple():
            return {"kind": "Tuple", "parts": [describe_space(part) for part in space]}
        case spaces.Dict():
            return {"kind": "Dict", "parts": [[k, describe_space(v)] for k, v in space.items()]}
    raise UsageError(
        f"A {type(space).__name__} observation has no fixed size, which the networks need. "
        "Wrap the env so that it gives a Box."
    )


def _texts(bound: np.ndarray) -> list[str]:
    """A text for each entry, or one alone for a picture's thousands of equal ones."""
    uniform = bound.ndim > 1 and (bound == bound.flat[0]).all()
    return [str(x) for x in bound.ravel()[: 1 if uniform else None].tolist()]


def rebuild_space(description: dict[str, Any]) -> Space:
    """The inverse of `describe_space`."""
    match description:
        case {"kind": "Box", "shape": shape, "dtype": dtype, "low": low, "high": high}:
            bounds = (np.resize(np.array(b).astype(dtype), shape) for b in (low, high))
            return spaces.Box(next(bounds), next(bounds), dtype=np.dtype(dtype).type)
        case {"kind": "Discrete", "n": n, "start": start}:
            return spaces.Discrete(n, start=start)
        case {"kind": "MultiDiscrete", "nvec": nvec, "start": start}:
            return spaces.MultiDiscrete(nvec, start=start)
        case {"kind": "MultiBinary", "shape": shape}:
            return spaces.MultiBinary(shape)
        case {"kind": "Tuple", "parts": parts}:
            return spaces.Tuple(map(rebuild_space, parts))
        case {"kind": "Dict", "parts": parts}:
            return spaces.Dict([(key, rebuild_space(part)) for key, part in parts])
    raise ValueError("a space's description is incomplete")


def action_kind(space: Space) -> ActionKind | None:
    """The word for it in a `Config`'s `ACTIONS`. None if no algorithm takes it."""
    if isinstance(space, spaces.Discrete):
        return "discrete"
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        return "bounded" if space.is_bounded() else "unbounded"
    return None


def flatten_batch(space: Space, observations: Any) -> np.ndarray:
    """N observations as a new array [N, obs_dim]. Discrete parts become one-hot.

    It is float32, except that pictures stay uint8, which makes a replay four times smaller.
    """
    if not isinstance(space, spaces.Box):
        observations = [spaces.flatten(space, obs) for obs in observations]
    dtype = np.uint8 if in_bytes(space) and image_of(space) else np.float32
    return np.array(observations, dtype=dtype).reshape(len(observations), -1)
