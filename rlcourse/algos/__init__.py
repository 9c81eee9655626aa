"""The algorithms, one file each. Importing this package loads none of them."""

import importlib
import os
import pkgutil
from types import ModuleType
from typing import TYPE_CHECKING, Any

from rlcourse._system.errors import unknown

if TYPE_CHECKING:
    from rlcourse.runs.run import Run

# Every file here is an algorithm, so adding one changes no list.
__all__ = [module.name for module in pkgutil.iter_modules(__path__)]
NAMES = tuple(name.replace("_", "-") for name in __all__)


def known_name(algo: str) -> str:
    name = algo.lower().replace("_", "-")
    if name not in NAMES:
        raise unknown("algorithm", algo, NAMES)
    return name


def module_of(algo: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{known_name(algo).replace('-', '_')}")


def train(
    algo: str,
    *,
    out: str | os.PathLike[str] | None = None,
    resume: str | os.PathLike[str] | None = None,
    tensorboard: bool = False,
    **keywords: Any,
) -> "Run":
    """Train an algorithm by name.

    Each other keyword is a field of the algorithm's `Config`, or a keyword of its `train`:

        rlcourse.train("ppo", env="Pendulum-v1", seed=1, policy_loss=my_loss)

    Once training has begun, an exception's `run` is the run so far, also after Ctrl-C.

    Args:
        out: A new folder, which holds the run from its start.
        resume: Such a folder. Its run goes on there, with its own settings, to `steps` in all.
        tensorboard: Also write event files there.
    """
    from rlcourse.runs.request import Request

    return Request(known_name(algo), module_of(algo), keywords, resume).train(out, tensorboard)
