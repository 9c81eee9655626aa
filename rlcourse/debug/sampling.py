"""What the statistical instruments share: an interval for a mean, and private random streams."""

import contextlib
import math
import random
from collections.abc import Iterable, Iterator
from statistics import NormalDist

import numpy as np
import torch

from rlcourse._system.errors import UsageError
from rlcourse.core.devices import private_torch_state


def student_quantile(miss: float, freedom: int) -> float:
    """The size that Student's t exceeds with the chance `miss`, to about 1%."""
    z = NormalDist().inv_cdf(miss / 2)
    return math.sqrt(freedom * math.expm1(z**2 * (freedom - 1.5) / (freedom - 1) ** 2))


def mean_and_margin(samples: np.ndarray, miss: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """[N, K] -> each column's mean, deviation, and the half-width of an interval for its mean.

    A skewed sample that lacks its rare large values has both the wrong mean and too small a
    deviation, so Student's interval misses far more often than `miss`. As in Wilson's interval
    for a proportion, the variance is here allowed to grow with the distance from the mean.
    """
    count, mean = len(samples), samples.mean(axis=0, dtype=np.float64)
    centred = samples - mean
    variance = (centred * centred).sum(axis=0) / (count - 1)
    growth = np.abs((centred * centred * centred).mean(axis=0)) / np.where(variance, variance, 1)
    reach = student_quantile(miss, count - 1) ** 2 / count
    shift = reach * growth  # twice Wilson's, since a sample understates its own skew too
    return mean, np.sqrt(variance), shift + np.sqrt(shift**2 + reach * variance)


def check_count(name: str, value: object, least: int) -> None:
    if not isinstance(value, int | np.integer) or value < least:
        raise UsageError(f"{name} must be a whole number of at least {least}, not {value!r}.")


@contextlib.contextmanager
def private_streams(seed: int, devices: Iterable[torch.device] = ()) -> Iterator[None]:
    """Seed the global generators of Python, NumPy and torch, and put them back afterwards."""
    check_count("seed", seed, 0)
    seed, dtype, default = int(seed) % 2**32, torch.get_default_dtype(), torch.get_default_device()
    with contextlib.ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())
        random.seed(seed)
        np.random.seed(seed)
        for device in {default, *devices}:
            restore.enter_context(private_torch_state(seed, device))
        # The caller's functions run in here, and expect the caller's defaults.
        torch.set_default_dtype(dtype)
        if default.type != "cpu":
            restore.enter_context(default)
        yield
