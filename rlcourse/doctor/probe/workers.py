"""Watching the processes that the script starts with `multiprocessing`, if they train.

A worker is left alone until it uses a network. Then it gets a watch of its own. They talk through
files: a worker leaves ID.trains and later ID.answer, and is asked for that by ID.stop or all.stop.
One that could do the training alone also leaves N.alone, where N counts the processes as made.
"""

from __future__ import annotations

import os
import threading
import time
import weakref
from collections.abc import Callable
from multiprocessing import spawn
from multiprocessing.process import BaseProcess
from pathlib import Path
from types import ModuleType
from typing import Any

from rlcourse._system.files import write_atomically
from rlcourse._system.launcher_child import calling, in_thread
from rlcourse.doctor.probe import wire
from rlcourse.doctor.probe.patches import Original, Patches
from rlcourse.doctor.probe.programs import crash_of, told

LOOK, STILL, PATIENCE = 0.05, 1, 5  # seconds
WHOLE_RUN = 1000  # a worker that ends after fewer steps may have done a slice of the training
HEAD_START = 0.5  # a worker's deadline is so much before the script's


def follow(run_folder: str) -> None:
    """From now on, watch the workers that this process starts, and theirs."""
    folder, patches = Path(run_folder, "workers"), Patches()
    folder.mkdir(exist_ok=True)

    def in_worker(original: Original, process: Any, *args: Any, **kwargs: Any) -> Any:
        process.run = _Worker(folder, process.run, process._identity).run
        return original(process, *args, **kwargs)

    def ending(original: Original, process: Any) -> None:
        _collect(folder, str(process.pid))
        original(process)

    def preparing(original: Original, *args: Any) -> Any:
        return original(*args) | {__name__: _FollowOnArrival(run_folder)}

    patches.wrap(BaseProcess, "_bootstrap", in_worker)
    patches.wrap(spawn, "get_preparation_data", preparing)
    for name in ("terminate", "kill"):
        patches.wrap(BaseProcess, name, ending)


def stop_with_them(run_folder: Path, stop: Callable[[str], object]) -> None:
    """Call `stop` once a worker has seen enough, or has used its share of the time."""

    def wait() -> None:
        while not (asked := run_folder / "workers" / "all.stop").exists():
            time.sleep(2 * LOOK)
        if why := asked.read_text():
            stop(why)

    in_thread(wait)


def collect(run_folder: Path) -> None:
    """Have all workers answer now."""
    _collect(run_folder / "workers", "all")


def answers(run_folder: Path) -> list[Any]:
    """What each worker that trained was seen to do, and the tracebacks of others that crashed."""
    return [wire.loads(path.read_bytes()) for path in sorted(run_folder.glob("workers/*.answer"))]


def train(run_folder: Path) -> bool:
    return any(run_folder.glob("workers/*.trains"))


def share_weights(run_folder: Path) -> bool:
    """Whether a worker that trained used weights which other processes can move."""
    return (run_folder / "workers" / "shared").exists()


def first_to_learn_alone(run_folder: Path) -> int:
    """The number of a worker that acts and moves shared weights, as A3C's do, or else 0."""
    return min((int(path.stem) for path in run_folder.glob("workers/*.alone")), default=0)


def run_here(
    number: int, ended: Callable[[str | None], object], stalled: Callable[[], object]
) -> None:
    """For a twin: that worker runs in this process, and no later one starts. So it repeats."""

    def notice_a_stall() -> None:
        used = -1.0
        while time.process_time() > used + STILL / 200:
            used = time.process_time()
            time.sleep(STILL)
        stalled()

    def starting(original: Original, process: Any) -> None:
        if process._identity == (number,):
            in_thread(notice_a_stall)
            ended(crash_of(process.run))
        original(process)

    Patches().wrap(BaseProcess, "start", starting)


def _collect(folder: Path, whom: str) -> None:
    (folder / f"{whom}.stop").touch()
    deadline = time.time() + PATIENCE
    for trains in folder.glob("*.trains" if whom == "all" else f"{whom}.trains"):
        while not trains.with_suffix(".answer").exists() and time.time() < deadline:
            time.sleep(LOOK)


class _FollowOnArrival:
    """A worker that is no fork gets this among the first things that multiprocessing sends it."""

    def __init__(self, run_folder: str) -> None:
        self._code = calling(follow, run_folder)

    def __reduce__(self) -> tuple[Any, ...]:
        return exec, (self._code, {})


class _Worker:
    def __init__(self, folder: Path, work: Callable[[], None], numbers: tuple[int, ...]) -> None:
        self._numbers = numbers  # its own, after those of the workers that started it
        self._folder, self._work, self._id = folder, work, os.getpid()
        self._watch: Any = None
        self._gradients, self._steps, self._asked, self._over = 0, 0, False, False
        self._owners = weakref.WeakValueDictionary[int, Any]()  # its modules and optimizers
        self._answering, self._patches = threading.Lock(), Patches()

    def run(self) -> None:
        self._patches.when_imported("torch", self._wait_for_a_network)
        crash = None
        try:
            self._work()
        except BaseException as error:
            crash = told(error)
            raise
        finally:
            self._over = True
            whole = self._steps >= WHOLE_RUN and not self._shares_weights()
            if self._gradients and (crash or whole):
                self._watch.ended(crash)
            elif self._gradients:
                self._watch.stop("time")
            elif crash and not self._is_asked():
                write_atomically(self._folder / f"{self._id}.answer", wire.dumps(crash))

    def _wait_for_a_network(self, torch: ModuleType) -> None:
        self._patches.wrap(torch.nn.Module, "__call__", self._calling)
        for kind in (torch.nn.Module, torch.optim.Optimizer):
            self._patches.wrap(kind, "__init__", self._making)
        for name in ("backward", "grad"):
            self._patches.wrap(torch.autograd, name, self._differentiating)

    def _calling(self, original: Original, module: Any, *args: Any, **kwargs: Any) -> Any:
        self._owners[id(module)] = module
        if self._begin():
            return module(*args, **kwargs)  # once more, so that the watch sees it
        return original(module, *args, **kwargs)

    def _making(self, original: Original, *args: Any, **kwargs: Any) -> None:
        self._begin()
        original(*args, **kwargs)

    def _differentiating(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        self._begin()
        self._gradients += 1
        if self._gradients == 1 and os.getpid() == self._id:
            (self._folder / f"{self._id}.trains").touch()
            in_thread(self._answer_when_asked)
        return original(*args, **kwargs)

    def _begin(self) -> bool:
        if self._watch is not None or os.getpid() != self._id:
            return False
        self._watch = False  # the imports below may make modules
        from torch.optim.optimizer import register_optimizer_step_post_hook

        from rlcourse.doctor.probe.old_torch import show_indexing

        show_indexing()
        job = wire.loads((self._folder.parent / "job").read_bytes())
        job |= {"deadline": job["deadline"] - HEAD_START, "worker": True}
        from rlcourse.doctor.probe import jobs  # it imports torch

        self._watch = jobs.begin(job, self._answer)  # type: ignore[arg-type]
        register_optimizer_step_post_hook(self._stepped)
        return True

    def _stepped(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        self._steps += 1
        self._owners[id(optimizer)] = self._kept = optimizer  # it is asked after the work has ended
        if self._asked:
            self._watch.stop("time")

    def _shares_weights(self) -> bool:
        from rlcourse.doctor.probe.torch_internals import off_tape

        weights = []
        for owner in list(self._owners.values()):
            groups = getattr(owner, "param_groups", None) or [{"params": owner.parameters()}]
            weights += [weight for group in groups for weight in group["params"]]
        with off_tape():
            return any(weight.is_cpu and weight.is_shared() for weight in weights)

    def _is_asked(self) -> bool:
        return any((self._folder / f"{whom}.stop").exists() for whom in ("all", self._id))

    def _answer_when_asked(self) -> None:
        while not self._is_asked():
            time.sleep(LOOK)
        self._asked = True  # it is best answered between two updates, by the worker's own thread
        time.sleep(10 * LOOK)
        self._watch.stop("time")

    def _answer(self, make: Callable[[], Any]) -> None:
        """Unlike the script, a worker goes on: others may be waiting for it."""
        path = self._folder / f"{self._id}.answer"
        with self._answering:
            if self._gradients and os.getpid() == self._id and not path.exists():
                if self._shares_weights():
                    (self._folder / "shared").touch()
                    if self._steps and self._watch.ledger.steps and len(self._numbers) == 1:
                        (self._folder / f"{self._numbers[0]}.alone").touch()
                write_atomically(path, wire.dumps(watched := make()))
                if not (self._over or self._is_asked()):
                    write_atomically(self._folder / "all.stop", watched.stopped)
