"""Finding the lines that make targets and returns, by following one huge reward through sums."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from rlcourse.doctor.probe.experiments.experiment import HUGE
from rlcourse.doctor.probe.patches import Original, Patches
from rlcourse.doctor.probe.places import Place, here
from rlcourse.doctor.probe.torch_internals import off_tape

MAX_PLACES = 200


class RewardTrace:
    """`places` has the line of each sum that the reward took part in, in order."""

    def __init__(self, patches: Patches) -> None:
        self.places: list[Place] = []
        self.on = False
        for name in ("__add__", "__radd__", "__iadd__"):
            patches.wrap(Tensor, name, self._add)

    def follow(self, reward: float) -> float:
        self.on = True
        return _Traced(reward, self.places)

    def _add(self, original: Original, *args: Any) -> Any:
        result = original(*args)
        if self.on and isinstance(result, Tensor) and len(self.places) < MAX_PLACES:
            with off_tape():
                if not result.requires_grad and bool((result < -HUGE / 1000).any()):
                    self.places.append(here())
        return result


class _Traced(float):
    """A Python number. A sum counts if a part was discounted, which an episode's score is not."""

    def __new__(cls, value: float, places: list[Place] | None = None, scaled: bool = False) -> Any:
        return super().__new__(cls, value)

    def __init__(
        self, value: float, places: list[Place] | None = None, scaled: bool = False
    ) -> None:
        self.places, self.scaled = [] if places is None else places, scaled

    def __add__(self, other: Any) -> Any:
        if type(other) not in (int, float, bool, _Traced):
            return float(self) + other
        if (self.scaled or getattr(other, "scaled", False)) and len(self.places) < MAX_PLACES:
            self.places.append(here())
        return _Traced(float(self) + float(other), self.places)

    def __mul__(self, other: Any) -> Any:
        if type(other) not in (int, float, bool):
            return float(self) * other
        return _Traced(float(self) * other, self.places, self.scaled or 0.5 < other <= 1)

    __radd__, __rmul__ = __add__, __mul__
