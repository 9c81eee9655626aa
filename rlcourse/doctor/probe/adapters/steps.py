"""One form of a reset and a step for every version of the env API, and the way back from it.

| Library | `step` returns | A vector env's last observation is in |
|---|---|---|
| gym to 0.25 | obs, reward, done, info | "terminal_observation", or nowhere |
| gym 0.26, Gymnasium 0.29 | obs, reward, terminated, truncated, info | "final_observation" |
| Gymnasium 1 | the same | obs, or with same-step autoreset "final_obs" |
"""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlcourse.doctor.probe.adapters.libraries import is_vector

TIME_LIMIT = "TimeLimit.truncated"
FINAL_KEYS = ("final_obs", "final_observation", "terminal_observation")


class Step(NamedTuple):
    """Each list has an entry for each lane, and a single env is one lane.

    Attributes:
        obs: As the script gets it.
        finals: For each lane that ended and was reset in this step, its last observation, or
            None if the env drops that.
    """

    obs: Any
    reward: list[float]
    terminated: list[bool]
    truncated: list[bool]
    finals: dict[int, Any]


class Reset(NamedTuple):
    """`seeds` has each lane's, and `mask` says which lanes were reset, if not all."""

    obs: Any
    seeds: list[int | None]
    mask: Any


class Adapter:
    """It tells the API by what comes back, as wrappers often turn one into another."""

    def __init__(self, env: Any) -> None:
        self.vector = is_vector(env)
        self.count = int(env.unwrapped.num_envs) if self.vector else 1
        self.actions, self.observations = (
            _space(env, f"{'single_' * self.vector}{name}_space")
            for name in ("action", "observation")
        )

    def seeds(self, seed: Any) -> list[int | None]:
        if isinstance(seed, (int, np.integer)):
            return list(range(seed, seed + self.count))
        return list(seed) if isinstance(seed, (list, tuple, np.ndarray)) else [None] * self.count

    def read_reset(self, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> Reset:
        options = kwargs.get("options")
        mask = options.get("reset_mask") if isinstance(options, dict) else None
        seed = kwargs.get("seed", args[0] if args and type(args[0]) is int else None)
        return Reset(result[0] if _has_info(result) else result, self.seeds(seed), mask)

    def write_reset(self, result: Any, obs: Any) -> Any:
        return (obs, result[1]) if _has_info(result) else obs

    def read_step(self, result: Any) -> Step:
        obs, reward, *flags, info = result
        if not self.vector:  # the usual case, so it is kept quick
            terminated, truncated = bool(flags[0]), bool(flags[-1])
            if len(flags) == 1:
                truncated = truncated and bool(self._entry(info, TIME_LIMIT, 0))
                terminated = terminated and not truncated
            paid = reward if type(reward) is float else float(as_array(reward, float).sum())
            key = (terminated or truncated) and isinstance(info, Mapping) and _final_key(info)
            finals = {0: info[key]} if key and info[key] is not obs else {}  # it has reset itself
            return Step(obs, [paid], [terminated], [truncated], finals)
        first, last = (as_array(flags[i], bool).ravel().tolist() for i in (0, -1))
        ended = [lane for lane in range(self.count) if first[lane] or last[lane]]
        if len(flags) == 1:
            for lane in ended:
                last[lane] = bool(self._entry(info, TIME_LIMIT, lane))
                first[lane] = not last[lane]
        key = _final_key(info) if ended else None
        same_step = key or len(flags) == 1
        finals = {lane: self._entry(info, key, lane) for lane in ended} if same_step else {}
        return Step(obs, as_array(reward, float).ravel().tolist(), first, last, finals)

    def write_step(self, result: Any, step: Step) -> tuple[Any, ...]:
        """`result`, changed so that it reads as `step`. The env's own objects stay as they are."""
        was, (_, reward, *flags, info) = self.read_step(result), result
        reward = self._like(reward, was.reward, step.reward)
        if len(flags) == 2:
            flags[0] = self._like(flags[0], was.terminated, step.terminated)
            flags[1] = self._like(flags[1], was.truncated, step.truncated)
        else:
            before, done = (
                [a or b for a, b in zip(s.terminated, s.truncated)] for s in (was, step)
            )
            flags[0] = self._like(flags[0], before, done)
            for lane in range(self.count):
                cut = step.truncated[lane] and not step.terminated[lane]
                if cut != was.truncated[lane]:
                    info = self._with_entry(info, TIME_LIMIT, lane, cut)
        for lane, final in step.finals.items():
            if final is not was.finals.get(lane) and (key := _final_key(info)):
                info = self._with_entry(info, key, lane, final)
        return (step.obs, reward, *flags, info)

    def last_obs(self, step: Step, lane: int) -> Any:
        """The observation that this lane's action led to. None if the env dropped it."""
        if lane in step.finals:
            return step.finals[lane]
        return _row(step.obs, lane) if self.vector else step.obs

    def with_last_obs(self, step: Step, lane: int, obs: Any) -> Step:
        if lane in step.finals:
            return step._replace(finals={**step.finals, lane: obs})
        return step._replace(obs=_with_row(step.obs, lane, obs) if self.vector else obs)

    def _like(self, own: Any, old: list[Any], new: list[Any]) -> Any:
        """`new`, in the type and shape of the env's `own`, which reads as `old`."""
        if new == old:
            return own
        if isinstance(own, Tensor):
            return torch.tensor(new).to(own).reshape(own.shape)
        if isinstance(own, (np.ndarray, np.generic)):
            kind = float if own.dtype.kind in "iu" and type(new[0]) is float else own.dtype
            return np.array(new, kind).reshape(own.shape)[()]
        return type(own)(new) if self.vector else new[0]

    def _entry(self, info: Any, key: str | None, lane: int) -> Any:
        """A vector env's info is a dict of arrays, or in old gym a dict for each lane."""
        if self.vector and isinstance(info, (list, tuple)):
            return info[lane].get(key)
        if not isinstance(info, Mapping) or key not in info:
            return None
        return _row(info[key], lane) if self.vector else info[key]

    def _with_entry(self, info: Any, key: str, lane: int, value: Any) -> Any:
        if not self.vector:
            return {**info, key: value} if isinstance(info, Mapping) else info
        if isinstance(info, (list, tuple)):
            return type(info)(
                {**own, key: value} if i == lane else own for i, own in enumerate(info)
            )
        return {**info, key: _with_row(info.get(key, np.zeros(self.count, bool)), lane, value)}


def as_array(value: Any, dtype: Any = None) -> np.ndarray:
    if isinstance(value, Tensor):
        value = value.detach().to("cpu", copy=True)
        value = (value.float() if value.is_floating_point() else value).numpy()
    return np.asarray(value, dtype)


def _space(env: Any, name: str) -> Any:
    """Gymnasium 0.29 warns when an attribute is looked up through a wrapper."""
    while not (hasattr(type(env), name) or name in vars(env)) and "env" in vars(env):
        env = env.env
    return getattr(env, name, None)


def _has_info(result: Any) -> bool:
    if not isinstance(result, tuple) or len(result) != 2:
        return False
    info = result[1]
    return isinstance(info[0] if isinstance(info, (list, tuple)) and info else info, Mapping)


def _final_key(info: Any) -> str | None:
    parts = info if isinstance(info, (list, tuple)) else [info]
    return next((key for key in FINAL_KEYS for part in parts if key in part), None)


def _row(batch: Any, lane: int) -> Any:
    if isinstance(batch, Mapping):
        return {key: _row(part, lane) for key, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(_row(part, lane) for part in batch)
    return batch[lane]


def _with_row(batch: Any, lane: int, row: Any) -> Any:
    if isinstance(batch, Mapping):
        return {key: _with_row(part, lane, row[key]) for key, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(_with_row(part, lane, own) for part, own in zip(batch, row))
    batch = batch.clone() if isinstance(batch, Tensor) else copy.copy(batch)
    batch[lane] = row
    return batch
