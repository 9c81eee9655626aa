"""What a user hands to `run.act`: one observation or a batch, as an agent's flat rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rlcourse._system.errors import UsageError
from rlcourse.core.agent import Agent
from rlcourse.core.masks import flat_mask, mask_in
from rlcourse.core.spaces import flatten_batch


def rows_of(agent: Agent, obs: Any, mask: Any = None) -> tuple[np.ndarray, bool]:
    """[N, obs_dim], and whether `obs` was a batch. `mask` may be the env's info."""
    space = agent.observation_space
    try:
        each = _unbatched(space, obs)
    except (LookupError, TypeError, ValueError):
        each = None  # flatten_batch has the words for it
    if each is None and isinstance(space, spaces.Box) and np.shape(obs) != space.shape:
        raise UsageError(
            f"Give one observation of shape {space.shape}, or a batch of them, not {np.shape(obs)}."
        )
    if each is not None and not len(each):
        raise UsageError("The batch is empty. Give at least one observation.")
    rows = flatten_batch(space, [obs] if each is None else each)
    mask = mask_in(mask) if isinstance(mask, Mapping) else mask
    if not agent.mask_dim:
        if mask is not None:
            raise UsageError("This agent learned without action masks, and cannot obey one.")
        return rows, each is not None
    if mask is None:
        masks = [mask_in(one) for one in ([obs] if each is None else each)]
    else:
        masks = [mask] if each is None else list(mask)
    if len(masks) != len(rows) or masks[0] is None:
        raise UsageError(
            "This agent learned with action masks. Give one with each observation, as in "
            'run.act(obs, mask=info["action_mask"]).'
        )
    allowed = [flat_mask(agent.action_space, one) for one in masks]
    return np.concatenate([rows, allowed], axis=1), each is not None


def _unbatched(space: Space, obs: Any) -> Any:
    """The observations of a batch, in a vector env's form or in a list. None if it is just one."""
    if isinstance(space, spaces.Dict):
        if isinstance(obs, list):
            return obs
        parts = [_unbatched(part, obs[key]) for key, part in space.items()]
        if parts[0] is None:
            return None
        return [dict(zip(space, row, strict=True)) for row in zip(*parts, strict=True)]
    if isinstance(space, spaces.Tuple):
        if isinstance(obs, list) and isinstance(obs[0], tuple):
            return obs
        parts = [_unbatched(part, x) for part, x in zip(space, obs, strict=True)]
        return None if parts[0] is None else list(zip(*parts, strict=True))
    array = np.asarray(obs)
    return array if array.ndim and array.shape[1:] == space.shape else None
