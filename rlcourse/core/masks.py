"""Action masks: where an env gives them, and what a network does with one.

A mask travels as the last numbers of a flat observation, 1 for each allowed action. So it reaches
every rollout, replay and target with no field of its own.
"""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from rlcourse._system.errors import UsageError
from rlcourse.core.spaces import choices

KEYS = ("action_mask", "action_masks")
FORBIDDEN = -1e8  # minus infinity would make an entropy 0 * inf


def given_mask(env: gym.Env, obs: Any, info: Any) -> Any:
    """What `env` allows now, by its `action_masks()`, its info or its observation. Or None."""
    if env.has_wrapper_attr("action_masks"):
        mask = env.get_wrapper_attr("action_masks")
        return mask() if callable(mask) else mask
    return mask_in(info, obs)


def mask_in(*places: Any) -> Any:
    dicts = (place for place in places if isinstance(place, Mapping))
    return next((place[key] for place in dicts for key in KEYS if key in place), None)


def check_not_hidden(env: gym.Env, info: Any) -> None:
    """A wrapper that flattens or stacks observations does that to a mask in them too."""
    own, wrapped = (
        mask_in(getattr(e.observation_space, "spaces", None)) for e in (env.unwrapped, env)
    )
    if own is not None and own != wrapped and given_mask(env, None, info) is None:
        raise UsageError(
            "A wrapper changes the action mask in the env's observation. Give the mask in info "
            "too, or leave the wrapper out: a Dict needs no flattening."
        )


def flat_mask(space: gym.Space, mask: Any, ended: bool = False) -> np.ndarray:
    """As booleans [A], with the choices of a MultiDiscrete's parts side by side."""
    sizes = choices(space)
    if mask is None and not ended:
        raise UsageError("The env gave no action mask. Give one at every reset and every step.")
    parts = (
        [np.ones(sum(sizes))]
        if mask is None
        else mask
        if isinstance(mask, tuple | list)
        else [mask]
    )
    flat = np.concatenate([np.ravel(part) for part in parts])
    if len(flat) != sum(sizes) or not ((flat == 0) | (flat == 1)).all():
        raise UsageError(
            f"An action mask for {space} needs {sum(sizes)} numbers, 1 where an action is allowed "
            f"and 0 where not. This one is {' '.join(str(flat).split()):.60}."
        )
    allowed = flat.astype(bool)
    for part in np.split(allowed, np.cumsum(sizes)[:-1]) if len(sizes) > 1 else [allowed]:
        if not part.any():
            if not ended:
                raise UsageError("The action mask allows nothing. Allow an action, or terminate.")
            part[:] = True  # nobody acts there, and a target needs some value
    return allowed


def masked(scores: Tensor, obs: Tensor) -> Tensor:
    """Logits or Q-values [..., A], with those that obs [..., obs_dim] forbids far below all."""
    return torch.where(obs[..., -scores.shape[-1] :] > 0, scores, FORBIDDEN)


def allowed_action(action: Tensor, mask: Tensor) -> Tensor:
    """action [N], mask [N, A] -> [N]. Each forbidden action becomes a random allowed one.

    So exploration that is uniform over all actions becomes uniform over the allowed.
    """
    other = torch.multinomial(mask.float(), 1).squeeze(1)
    return torch.where(mask.gather(1, action[:, None]).squeeze(1) > 0, action, other)
