"""Asking somebody's agent, which is a pair of functions or an object with those methods."""

from typing import Any

from rlcourse._system.errors import UsageError
from rlcourse.debug.arrays import copy_values


def act_and_value(agent: Any) -> tuple[Any, Any]:
    """The two functions, unchecked. One that an object lacks is None."""
    if isinstance(agent, tuple | list) and len(agent) == 2:
        return agent[0], agent[1]
    return getattr(agent, "act", None), getattr(agent, "value", None)


def one_number(answer: Any, demand: str) -> float:
    """`demand` begins the error for an answer that is anything else."""
    array = copy_values(answer)
    if array.size != 1 or array.dtype.kind not in "iuf":
        raise UsageError(f"{demand}, not {answer!r:.80}.")
    return float(array.item())
