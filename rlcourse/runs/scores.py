"""What an evaluation gives."""

import math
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
        interval = f"95% interval {score_text(self.low)} to {score_text(self.high)}"
        return f"{score_text(self.mean)} ({interval}, {len(self.returns)} episodes)"


def score_text(score: float) -> str:
    """A return or a score, to three significant digits or more: 487.3, 9.35, 0.955, 0.00123.

    An exact one drops its trailing zeros, so "1.0" is 1, and "1.00" is only near it.
    """
    text = f"{score:.1f}" if 10 <= abs(score) < 1e9 else f"{score:#.3g}"
    exact = abs(score) < 10 and math.isclose(float(text), score, rel_tol=1e-7)
    return str(float(text) + 0.0) if exact else text


def interval(returns: np.ndarray) -> tuple[float, float]:
    rng = np.random.default_rng(0)
    means = [rng.choice(returns, (100, len(returns))).mean(axis=1) for _ in range(20)]
    low, high = np.quantile(means, [0.025, 0.975]).tolist()
    return low, high
