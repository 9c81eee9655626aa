"""What an evaluation gives."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Score:
    """The mean return, with a 95% bootstrap interval over episodes (not over training seeds)."""

    mean: float
    low: float
    high: float
    returns: tuple[float, ...]

    @staticmethod
    def of(returns: Sequence[float]) -> "Score":
        array = np.array(returns)
        return Score(float(array.mean()), *interval(array), tuple(array.tolist()))

    def __str__(self) -> str:
        interval = f"95% interval {self.low:.1f} to {self.high:.1f}"
        return f"{self.mean:.1f} ({interval}, {len(self.returns)} episodes)"


def interval(returns: np.ndarray) -> tuple[float, float]:
    rng = np.random.default_rng(0)
    means = [rng.choice(returns, (100, len(returns))).mean(axis=1) for _ in range(20)]
    low, high = np.quantile(means, [0.025, 0.975]).tolist()
    return low, high
