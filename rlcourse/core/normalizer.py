"""Running statistics that bring every observation feature to a similar scale."""

import numpy as np
import torch
from torch import Tensor


class RunningNormalizer:
    """The mean and variance of all rows seen so far. Until the first update, the identity.

    The last `untouched` of the `size` numbers, which are an action mask, always pass as they are.
    """

    def __init__(self, size: int, untouched: int = 0) -> None:
        self.count, self.untouched = 0, untouched
        self.mean = np.zeros(size)
        self.var = np.ones(size)

    def update(self, batch: np.ndarray) -> None:
        """Merge a batch [B, size] into the statistics."""
        mean = batch.mean(axis=0, dtype=np.float64)
        self._add(len(batch), mean, np.square(batch - mean).mean(axis=0))

    def merge(self, other: "RunningNormalizer") -> None:
        """Count the rows that `other` has seen, too."""
        if other.count:
            self._add(other.count, other.mean, other.var)

    def _add(self, count: int, mean: np.ndarray, var: np.ndarray) -> None:
        share, shift = count / (self.count + count), mean - self.mean
        # Spread within each of the two groups, plus the spread between their means.
        self.var = (1 - share) * self.var + share * var + share * (1 - share) * shift**2
        self.mean = self.mean + share * shift
        self.count += count
        if self.untouched:
            self.mean[-self.untouched :], self.var[-self.untouched :] = 0, 1

    def __call__(self, obs: np.ndarray) -> np.ndarray:
        """Standardise obs [..., size]. The clip tames a feature that has barely varied yet."""
        if self.count == 0:
            return obs
        scaled = (obs - self.mean) / np.sqrt(self.var + 1e-8)
        return scaled.clip(-10, 10).astype(np.float32)

    def tensor(self, obs: Tensor) -> Tensor:
        """The same for a tensor, on its own device."""
        if self.count == 0:
            return obs
        statistics = np.array([self.mean, np.sqrt(self.var + 1e-8)], dtype=np.float32)
        mean, deviation = torch.as_tensor(statistics, device=obs.device)
        return ((obs - mean) / deviation).clamp(-10, 10)
