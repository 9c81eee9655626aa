"""Finding the lines that make targets and returns, by following one huge reward through sums."""

from __future__ import annotations

import dis
import functools
import sys
from collections import defaultdict
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import numpy as np
from torch import Tensor

from rlcourse.doctor.probe.patches import Original, Patches
from rlcourse.doctor.probe.places import Place, here, is_installed
from rlcourse.doctor.probe.torch_internals import off_tape

MAX_PLACES = 200


class RewardTrace:
    """`places` has the line of each sum that the reward took part in, in order."""

    def __init__(self, patches: Patches) -> None:
        self.places: list[Place] = []
        self.on, self._reward = False, 0.0
        for name in ("__add__", "__radd__", "__iadd__"):
            patches.wrap(Tensor, name, self._add)

    def follow(self, reward: float, in_numpy: bool) -> float:
        self.on, self._reward = True, reward
        if in_numpy:  # its operators cannot be patched, so the user's lines are stepped through
            sys.settrace(self._entered)
            frame: FrameType | None = sys._getframe()
            while frame:
                frame.f_trace, frame = self._entered(frame), frame.f_back
        return _Traced(reward, self.places)

    def _entered(self, frame: FrameType, *_: Any) -> Any:
        if not (lines := _weighted_sums(frame.f_code)):
            return None
        last = frame.f_lineno

        def after_a_line(frame: FrameType, *_: Any) -> Any:
            nonlocal last
            looking = self.on and last in lines and len(self.places) < MAX_PLACES
            values = map(frame.f_locals.get, lines[last]) if looking else ()
            if any(map(self._shows_in, filter(_is_numpy, values))):
                self.places.append((frame.f_code.co_filename, last))
            last = frame.f_lineno
            return after_a_line

        return after_a_line

    def _shows_in(self, numbers: Any) -> bool:
        part = self._reward / 1000
        return bool((numbers < part if part < 0 else numbers > part).any())

    def _add(self, original: Original, *args: Any) -> Any:
        result = original(*args)
        if self.on and isinstance(result, Tensor) and len(self.places) < MAX_PLACES:
            with off_tape():
                if not result.requires_grad and self._shows_in(result):
                    self.places.append(here())
        return result


@functools.cache
def _weighted_sums(code: CodeType) -> dict[int, list[str]]:
    """The user's lines that both add and multiply, with the names that may hold the result."""
    if code.co_filename.startswith("<frozen") or is_installed(Path(code.co_filename)):
        return {}
    starts, line = dict(dis.findlinestarts(code)), 0
    lines: dict[int, list[dis.Instruction]] = defaultdict(list)
    for step in dis.get_instructions(code):
        line = starts.get(step.offset) or line
        lines[line].append(step)

    def has(steps: list[dis.Instruction], word: str, sign: str) -> bool:
        return any(s.opname.endswith(word) or s.argrepr in (sign, f"{sign}=") for s in steps)

    def names(steps: list[dis.Instruction], use: str) -> list[str]:
        named = [s for s in steps if s.opname.startswith((f"{use}_FAST", f"{use}_NAME"))]
        return [name for s in named for name in s.argrepr.split(", ")]

    return {
        line: names(steps, "STORE") or names(steps, "LOAD")
        for line, steps in lines.items()
        if has(steps, "_ADD", "+") and has(steps, "_MULTIPLY", "*")
    }


def _is_numpy(value: Any) -> bool:
    return isinstance(value, (np.ndarray, np.floating)) and value.dtype.kind == "f"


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
