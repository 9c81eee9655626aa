"""Sweeping any training function over seeds and settings.

Finished runs travel back to the caller, who saves them, so workers need no folder in common.
"""

import contextlib
import numbers
import pkgutil
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from rlcourse._system.errors import UsageError, unknown
from rlcourse._system.interrupts import carry
from rlcourse._system.progress import progress_bar
from rlcourse.core.settings import EnvSource
from rlcourse.parallel.pool import Failed, call_each
from rlcourse.parallel.workers import MAX_WORKERS
from rlcourse.runs.run import FINISHED, Run
from rlcourse.runs.storage import FACTS
from rlcourse.runs.weights import KINDS, rebuild, to_arrays
from rlcourse.sweeps.folder import SweepFolder
from rlcourse.sweeps.result import Job, Sweep


def sweep(
    train: Callable[..., Run],
    seeds: Iterable[int],
    points: Sequence[dict[str, Any]] = ({},),
    *,
    folder: SweepFolder | None = None,
    env: EnvSource | None = None,
    jobs: int | None = None,
    cores_each: int = 1,
    backend: str = "local",
    address: str = "",
    progress: bool = True,
) -> Sweep:
    """Call `train(seed=seed, **point)` for each seed at each point, `jobs` at a time.

    `env` is the factory that `train` uses, if it uses one: a run does not store it.
    Ctrl-C raises KeyboardInterrupt, whose `sweep` has the runs that had finished.
    """
    _check(jobs, backend, address)
    seeds = list(seeds)
    every = [Job(dict(point), seed) for point in points for seed in seeds]
    _check_distinct(every)
    outcome = Sweep(every, folder.path if folder else None)
    try:
        with folder.opened(every) if folder else contextlib.nullcontext():
            for job in every:
                if job.run:
                    job.run._env = env
                    if job.eval_return is None:
                        job.eval_return = job.run.evaluate().mean
            if folder:
                folder.note(*every)
            if left := [job for job in every if not job.run]:
                tasks = [{**job.settings, "seed": job.seed} for job in left]
                how = jobs, backend, address, cores_each
                results = call_each(partial(_train_and_score, train), tasks, *how)
                counts = {"total": len(every), "initial": len(every) - len(left)}
                with (
                    contextlib.closing(results),
                    progress_bar(progress, desc="sweep", unit="run", **counts) as bar,
                ):
                    for index, result in results:
                        _take(left[index], result, env)
                        if folder:
                            folder.keep(left[index])
                        bar.update()
    except KeyboardInterrupt as stop:
        words = f"The sweep stopped with {len(outcome.runs)} of {len(every)} runs finished."
        carry(stop, "sweep", outcome, words)
        raise
    return outcome


def _check(jobs: int | None, backend: str, address: str) -> None:
    if backend not in ("local", "ray"):
        raise unknown("backend", str(backend), ("local", "ray"))
    if address and backend != "ray":
        raise UsageError("An address is that of a Ray cluster. Choose backend 'ray' with it.")
    if jobs is not None and not (isinstance(jobs, numbers.Integral) and 1 <= jobs <= MAX_WORKERS):
        raise UsageError(f"jobs must be a whole number from 1 to {MAX_WORKERS}, not {jobs!r}.")


def _check_distinct(jobs: list[Job]) -> None:
    if not jobs:
        raise UsageError("There is nothing to sweep. Give at least one seed.")
    names = set()
    for job in jobs:
        if job.name.lower() in names:  # macOS and Windows ignore a folder's case
            raise UsageError(f"{job.name} would run twice. List each seed and grid value once.")
        names.add(job.name.lower())


def _train_and_score(train: Callable[..., Run], keywords: dict[str, Any]) -> Any:
    """In the worker. The run goes back as plain values and arrays, like a saved one."""
    run = train(**keywords)
    if run.stopped not in FINISHED:
        return Failed(f"Training stopped early, as {run.stopped!r}")
    facts = {name: getattr(run, name) for name in FACTS}
    return facts, run.agent.spec, to_arrays(run.agent), run.tables, run.evaluate().mean


def _take(job: Job, result: Any, env: EnvSource | None) -> None:
    if isinstance(result, Failed):
        job.status, job.error, job.traceback = "failed", result.summary, result.traceback
    else:
        facts, spec, arrays, tables, job.eval_return = result
        kind = pkgutil.resolve_name(KINDS[spec["kind"]][1])
        job.run = kind(**facts, agent=rebuild(spec, arrays), tables=tables, _env=env)
        job.status = "finished"
