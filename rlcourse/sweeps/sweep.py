"""Sweeping an algorithm by name."""

import dataclasses
import inspect
import itertools
import math
import numbers
import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlcourse import algos
from rlcourse._system.errors import UsageError, unknown
from rlcourse.core.settings import Settings

if TYPE_CHECKING:
    from rlcourse.runs.run import Run
    from rlcourse.sweeps.result import Sweep

MAX_RUNS = 2000


def sweep(
    algo: str,
    *,
    seeds: int | Iterable[int],
    first_seed: int = 0,
    grid: Mapping[str, Iterable[Any]] | None = None,
    out: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    backend: str = "local",
    address: str = "",
    progress: bool = True,
    **keywords: Any,
) -> "Sweep":
    """Train each seed at each point of a grid of settings, on all cores.

        rlcourse.sweep("ppo", seeds=5, grid={"clip": [0.1, 0.3]}, policy_loss=my_loss).runs

    Ctrl-C raises KeyboardInterrupt. Once the sweep has begun, its `sweep` is the result so far.

    Args:
        seeds: How many, counted from `first_seed`, or the seeds themselves.
        out: A folder for the runs. A sweep resumes from what it finds there.
        jobs: How many runs train at once. By default, as many as there are cores for.
        backend: "local", or "ray" for the cluster at `address` or else a Ray of its own.
        keywords: Settings and rules for every run, as `rlcourse.train` takes them.
    """
    from rlcourse.sweeps import runner
    from rlcourse.sweeps.folder import SweepFolder
    from rlcourse.sweeps.user_code import SweepCode

    algo = algos.known_name(algo)
    settings, rules = _split(algo, keywords)
    make = partial(algos.module_of(algo).Config, **settings)
    chosen = _seeds(seeds, first_seed)
    names, configs = _grid(algo, grid, settings, len(chosen))
    chosen = [make(**_values(configs[0], names), seed=seed).seed for seed in chosen]
    _check_machine(algo, configs, backend)

    factory = settings["env"] if callable(settings.get("env")) else None
    env_ids = sorted({config.env for config in configs if isinstance(config.env, str)})
    code = SweepCode(rules | ({"env": factory} if factory else {}), env_ids)
    folder = None
    if out is not None:
        about = {
            "algo": algo,
            "settings": {name: _stored(getattr(configs[0], name)) for name in settings},
            "grid": names,
        }
        difference = partial(_difference, algo, make, names)
        folder = SweepFolder(Path(out).expanduser(), about, code, difference)
    return runner.sweep(
        partial(_train, algo, code.worker_set_up(), **settings, **rules),
        chosen,
        [_values(config, names) for config in configs],
        folder=folder,
        env=factory,
        jobs=jobs,
        cores_each=max(getattr(config, "workers", 1) for config in configs) or 1,
        backend=backend,
        address=address,
        progress=progress,
    )


def _train(algo: str, set_up: list[Callable[[], None]], **keywords: Any) -> "Run":
    for step in set_up:
        step()
    return algos.train(algo, progress=False, **keywords)


def _split(algo: str, keywords: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings, and the rules that are not the algorithm's own."""
    module = algos.module_of(algo)
    fields = module.Config.declared()
    usual = {name: p.default for name, p in inspect.signature(module.train).parameters.items()}
    del usual["config"]
    for name in keywords:
        if name not in fields and name not in usual:
            raise unknown(f"{algo} setting", name, [*fields, *usual])
    if "seed" in keywords:
        raise UsageError("A sweep takes seeds and first_seed, not seed.")
    rules = {k: v for k, v in keywords.items() if k in usual and v is not usual[k]}
    if "observe" in rules:
        raise UsageError("An instrument would stay behind in a worker. Give it to rlcourse.train.")
    return {k: v for k, v in keywords.items() if k in fields}, rules


def _seeds(seeds: Any, first: Any) -> list[Any]:
    if isinstance(seeds, numbers.Integral) and int(seeds) > 0:
        if not isinstance(first, numbers.Integral) or int(first) < 0:
            raise UsageError(f"first_seed must be a whole number, at least 0, not {first!r}.")
        seeds = range(int(first), int(first) + int(seeds))
    elif not _is_many(seeds):
        raise UsageError(f"seeds must be a count of at least 1, or the seeds, not {seeds!r}.")
    elif first != 0:
        raise UsageError("first_seed goes with a count of seeds, not with a list of them.")
    return list(itertools.islice(seeds, MAX_RUNS + 1))


def _grid(
    algo: str, grid: Any, settings: dict[str, Any], seeds: int
) -> tuple[list[str], list[Settings]]:
    """The names that vary, and a checked config for every combination of their values."""
    config = algos.module_of(algo).Config
    if not isinstance(grid, Mapping | None):
        raise UsageError("grid must be a dict, such as {'gamma': [0.9, 0.99]}.")
    axes = {}
    for name, values in (grid or {}).items():
        if name not in config.declared():
            raise unknown(f"{algo} setting", str(name), config.declared())
        if name == "seed":
            raise UsageError("Seeds are no part of the grid. Give them as seeds.")
        if name in settings:
            raise UsageError(f"{name} is both in the grid and fixed. Give it once.")
        axes[name] = list(itertools.islice(values, MAX_RUNS + 1)) if _is_many(values) else []
        if not axes[name]:
            raise UsageError(f"The grid needs a list of values for {name}, not {values!r}.")
        if any(map(callable, axes[name])):
            raise UsageError(f"The grid's {name} values name folders, so none can be a function.")
    if max(seeds, 1) * math.prod(map(len, axes.values())) > MAX_RUNS:
        raise UsageError(f"A sweep makes at most {MAX_RUNS:,} runs. Use fewer seeds or values.")
    points = (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))
    return list(axes), [config(**settings, **point) for point in points]


def _check_machine(algo: str, configs: list[Settings], backend: str) -> None:
    """Refuse once, and now, an env id or a device that would fail every run."""
    from rlcourse.core.devices import pick_device
    from rlcourse.runs.training import Training
    from rlcourse.sweeps.registrations import travels_as_code
    from rlcourse.teams.runs import TeamTraining

    if backend == "local":  # a cluster's nodes have devices of their own
        for device in {config.device for config in configs}:
            pick_device(device)
    kind = TeamTraining if configs[0].ENVS == "team" else Training
    for env, config in {c.env: c for c in configs if isinstance(c.env, str)}.items():
        if travels_as_code(env):  # making one here could change what the workers get
            continue
        try:
            kind.checked_envs(algo, dataclasses.replace(config, num_envs=1)).close()
        except UsageError:
            raise
        except Exception:
            continue  # a fault in the env's own code, which its runs will report with a traceback


def _difference(
    algo: str, make: Callable[..., Settings], names: list[str], run: "Run"
) -> str | None:
    """How `run` differs from what the sweep would train with that seed, at that grid point."""
    if run.algo != algo:
        return f"algorithm {run.algo}, not {algo}"
    try:
        ours = make(**{name: run.config[name] for name in ["seed", *names] if name in run.config})
    except UsageError:
        return "settings that do not go with these"
    # A setting that the run lacks is newer than the run, which behaved as the default does.
    preset = ours.PRESETS.get(ours.env, {}) if isinstance(ours.env, str) else {}
    for name, (_, declared) in ours.declared().items():
        if name == "eval_every" and ours.until is None:  # it then has no effect
            continue
        theirs = run.config.get(name, _stored(preset.get(name, declared.usual)))
        if theirs != (value := _stored(getattr(ours, name))):
            return f"{name} {theirs}, not {value}"
    return None


def _values(config: Settings, names: list[str]) -> dict[str, Any]:
    return {name: getattr(config, name) for name in names}


def _stored(value: Any) -> Any:
    """A setting as run.json has it."""
    return None if callable(value) else list(value) if isinstance(value, tuple) else value


def _is_many(values: Any) -> bool:
    return isinstance(values, Iterable) and not isinstance(values, str | bytes)
