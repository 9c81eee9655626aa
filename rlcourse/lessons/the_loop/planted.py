"""The planted bug. Both versions take a `Transition` of the lesson."""

from typing import Any


def version_a(step: Any, next_value: float, gamma: float) -> float:
    """A value's target, which takes every ending for the end of the task."""
    nothing_follows = step.terminated or step.truncated
    return step.reward + (0.0 if nothing_follows else gamma * next_value)


def version_b(step: Any, next_value: float, gamma: float) -> float:
    """A value's target, which bootstraps after a truncation."""
    nothing_follows = step.terminated
    return step.reward + (0.0 if nothing_follows else gamma * next_value)


# The lesson asks which is which, so its cells must not say.
wrong, right = version_a, version_b
