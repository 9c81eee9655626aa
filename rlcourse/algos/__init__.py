"""The algorithms, one file each. Importing this package loads none of them."""

import importlib
import inspect
import os
import pkgutil
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from rlcourse._system.errors import WorkerError, unknown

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


def train(algo: str, *, out: str | os.PathLike[str] | None = None, **keywords: Any) -> "Run":
    """Train an algorithm by name, and save the run to the folder `out` if one is given.

    Each keyword is a field of the algorithm's `Config`, or a keyword of its `train`:

        rlcourse.train("ppo", env="Pendulum-v1", seed=1, policy_loss=my_loss)

    Ctrl-C raises KeyboardInterrupt. Once training has begun, its `run` is the run so far.
    """
    from rlcourse.runs.storage import check_free

    module = module_of(algo)
    fields = module.Config.declared()
    rules = list(inspect.signature(module.train).parameters)[1:]
    for name in keywords:
        if name not in fields and name not in rules:
            raise unknown(f"{algo} setting", name, [*fields, *rules])
    config = module.Config(**{k: v for k, v in keywords.items() if k in fields})
    if out is not None:
        check_free(Path(out).expanduser())
    try:
        run = module.train(config, **{k: v for k, v in keywords.items() if k in rules})
    except (KeyboardInterrupt, WorkerError) as error:
        if out is not None and (so_far := getattr(error, "run", None)):
            error.add_note(f"The run so far is saved in {so_far.save(out)}.")
        raise
    if out is not None:
        run.save(out)
    return run
