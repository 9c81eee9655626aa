"""A twin's hooks: they change what the script is told by its envs and its networks."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn

from rlcourse.doctor.probe.experiments.plans import HUGE
from rlcourse.doctor.probe.experiments.twin import Twin
from rlcourse.doctor.probe.experiments.watched_run import identity
from rlcourse.doctor.probe.hooks import Hooks
from rlcourse.doctor.probe.observers.ledger import Env, as_array
from rlcourse.doctor.probe.observers.network_inputs import rows_of
from rlcourse.doctor.probe.patches import Original

SHIFT, SINK = 100.0, -100 * HUGE


class Poisons(Hooks):
    def __init__(self, twin: Twin) -> None:
        super().__init__(twin)
        self._twin, self._change = twin, twin.change
        leak = twin.probe if twin.change.leak else None
        self._marked = {bytes.fromhex(leak.shown)} if leak else set[bytes]()
        self._rows: Tensor | None = None  # which rows of the current input are marked

    def call(self, original: Original, module: nn.Module, *args: Any, **kwargs: Any) -> Any:
        if self._marked and not self._busy and self._ours() and args:
            self._report(self._find_marked, args[0])
        out = super().call(original, module, *args, **kwargs)
        shift = SHIFT * self._change.shift + SINK * (self._change.sink and self._twin.poisoned)
        if not isinstance(module, nn.Linear) or (self._rows is None and not shift):
            return out
        weight = self._twin.weights.find(module.weight)
        is_value = weight is not None and identity(weight) in self._twin.record.heads
        if shift:
            return out + shift * is_value
        if self._rows is None or self._rows.numel() != out.shape[:-1].numel():
            return out
        size = SHIFT if is_value else 0.5  # more could overflow a standard deviation
        if self._change.leak:
            size = HUGE / 3 * (is_value and module.out_features == 1)
        # The same for all units would cancel in a softmax or a layer norm.
        uneven = 1 + torch.arange(out.shape[-1]).mul(2.4).sin().to(out) / 2
        # Adding 0 leaves the other rows exactly as they were.
        return out + size * uneven * self._rows.view(*out.shape[:-1], 1).to(out)

    def _find_marked(self, given: Any) -> None:
        env = self._twin.ledger.main
        size = len(next(iter(self._marked))) // 4
        if not (
            size
            and isinstance(given, Tensor | np.ndarray)
            and given.ndim
            and given.shape[-1] >= size
        ):
            return
        keys = rows_of(as_array(given[..., :size], np.float32), size)
        found = [key in self._marked for key in keys]
        if any(found):
            self._rows = torch.tensor(found)
            self._twin.met_in_batches |= env is not None and len(found) > env.count
        elif given.shape[-1] == size or not self._change.leak:
            self._rows = None  # a value head may be called on its own, with a trunk's features

    def stepped(self, env: Env, actions: Any, result: Any) -> Any:
        twin, change = self._twin, self._change
        probe = twin.probe if change.leak and twin.probe else None
        due = probe and twin.ledger.calls == probe.call and probe.lane < len(env.lanes)
        due = due and probe and env.lanes[probe.lane].obs.hex() == probe.obs
        events = self._report(twin.stepped, env, actions, result)
        if events is None or not (due or any(events)):
            return result
        obs, reward, terminated, truncated, info = result
        if due and probe:
            reward, twin.poisoned = _changed(env, reward, [probe.lane], lambda r: r + HUGE), True
        if change.sink and events.truncated:
            reward, twin.poisoned = _changed(env, reward, events.truncated, lambda _: HUGE), True
            twin.open_window()
        if change.reward:
            # Past zero, so that clipping the reward or taking its sign does not undo it.
            reward = _changed(
                env, reward, getattr(events, change.reward), lambda r: 37.0 - 113.0 * (r > 0)
            )
        if change.swap and (lanes := getattr(events, change.swap)):
            terminated = _changed(env, terminated, lanes, lambda _: change.swap == "truncated")
            truncated = _changed(env, truncated, lanes, lambda _: change.swap == "terminated")
        if change.final and (lanes := getattr(events, change.final)):
            same_step = env.vector and "final_obs" in info
            finals = info["final_obs"] if same_step else obs
            if change.in_networks:
                rows = [finals[lane] for lane in lanes] if env.vector else [finals]
                self._marked |= {as_array(row, np.float32).tobytes() for row in rows}
            else:
                finals = _changed(env, finals, lanes, lambda row: _poisoned(row, env.observations))
                obs, info = (obs, info | {"final_obs": finals}) if same_step else (finals, info)
        return obs, reward, terminated, truncated, info


def _changed(env: Env, value: Any, lanes: list[int], change: Callable[[Any], Any]) -> Any:
    """A copy of one of step's results, with `change` applied in these lanes."""
    if not env.vector:
        return change(value) if lanes else value
    if isinstance(value, dict):
        return {key: _changed(env, part, lanes, change) for key, part in value.items()}
    if isinstance(value, tuple):
        return tuple(_changed(env, part, lanes, change) for part in value)
    value = value.clone() if isinstance(value, Tensor) else np.array(value)
    for lane in lanes:
        value[lane] = change(value[lane])
    return value


def _poisoned(obs: Any, space: Any) -> Any:
    """Another observation of the same type."""
    if isinstance(obs, dict):
        return {key: _poisoned(part, space[key]) for key, part in obs.items()}
    if isinstance(obs, tuple):
        return tuple(map(_poisoned, obs, space))
    if isinstance(space, gym.spaces.Discrete):
        return type(obs)((obs - space.start + 1) % space.n + space.start)
    if isinstance(obs, Tensor):
        return obs * 0.5 + 0.37
    array = np.asarray(obs)
    return (array * 0.5 + 0.37 if array.dtype.kind == "f" else array ^ 1).astype(array.dtype)
