"""The planted bug, beside the version that is right."""

import numpy as np


def version_a(buffer: list[np.ndarray], grads: list[np.ndarray]) -> None:
    """Add each gradient into the buffer."""
    for total, grad in zip(buffer, grads, strict=True):
        total += grad


def version_b(buffer: list[np.ndarray], grads: list[np.ndarray]) -> None:
    """Compute each sum, and throw it away."""
    for total, grad in zip(buffer, grads, strict=True):
        total = total + grad
