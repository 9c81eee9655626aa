"""Finding epsilon: the number with which a uniform draw is compared just before an env step."""

from __future__ import annotations

import random
from typing import TYPE_CHECKING, Any

import numpy as np

from rlcourse.doctor.probe.patches import Original, Patches
from rlcourse.doctor.probe.places import NOWHERE, Place, here

if TYPE_CHECKING:
    from rlcourse.doctor.probe.observers.ledger import Env


class Exploration:
    """`chances` has the first such number and the latest, and `place` the comparison's line."""

    def __init__(self, patches: Patches) -> None:
        self.chances: list[float] = []
        self.place = NOWHERE
        self._drawn: Place | None = None  # the line of the last draw, until there is a place
        self._compared: list[tuple[float, Place]] = []
        for name in ("random", "uniform"):
            patches.wrap(random, name, self._draw)
        for name in ("random", "uniform", "rand"):
            patches.wrap(np.random, name, self._draw)
        draw = self._draw

        class Generator(np.random.Generator):  # whose own methods cannot be patched
            def random(self, *args: Any, **kwargs: Any) -> Any:
                return draw(super().random, *args, **kwargs)

        def made(original: Original, *args: Any, **kwargs: Any) -> Generator:
            return Generator(original(*args, **kwargs).bit_generator)

        patches.wrap(np.random, "default_rng", made)

    def acting(self, env: Env) -> list[float]:
        if self._compared:
            chance, self.place = self._compared.pop()
            self.chances = [*(self.chances[:1] or [chance]), chance]
        elif self.place == NOWHERE:
            self.place = self._drawn or env.step_place
        return self.chances

    def _draw(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        number = original(*args, **kwargs)
        if self.place == NOWHERE:
            self._drawn = here()
        if type(number) is not float or kwargs or args not in ((), (0, 1)):
            return number
        draw = _Draw(number)
        draw.compared = self._compared
        return draw


class _Draw(float):
    """A random number that tells what it is compared with."""

    compared: list[tuple[float, Place]]

    def _tell(self, other: Any) -> float:
        if isinstance(other, (int, float)):
            self.compared[:] = [(float(other), here())]
        return float(self)

    def __lt__(self, other: Any) -> Any:
        return self._tell(other) < other

    def __le__(self, other: Any) -> Any:
        return self._tell(other) <= other

    def __gt__(self, other: Any) -> Any:
        return self._tell(other) > other

    def __ge__(self, other: Any) -> Any:
        return self._tell(other) >= other
