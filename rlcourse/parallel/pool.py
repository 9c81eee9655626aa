"""Many independent calls of one function, on workers that are replaced when they die."""

import contextlib
import pickle
import threading
from collections import Counter, deque
from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import Any, NamedTuple

from tqdm import tqdm

from rlcourse._system.errors import WorkerError
from rlcourse.parallel.cores import usable_cores
from rlcourse.parallel.pickling import dumps
from rlcourse.parallel.process_workers import Processes
from rlcourse.parallel.workers import MAX_WORKERS, Failure

TRIES = 3


class Failed(NamedTuple):
    """A task's failure. Unlike a `Failure`, it does not end the worker that reports it."""

    summary: str
    traceback: str = ""


def call_each(
    function: Callable[[Any], Any],
    tasks: Sequence[Any],
    count: int | None = None,
    backend: str = "local",
    address: str = "",
    cores_each: int = 1,
) -> Generator[tuple[int, Any], None, None]:
    """Yield each task's index with `function(task)`, or with a `Failed`, as they finish.

    `count` calls run at once. By default that is as many as there are cores for.
    """
    work = partial(_calls, code=dumps(function))

    def room(cores: Callable[[], int]) -> int:
        return min(count or max(1, cores() // cores_each), len(tasks), MAX_WORKERS)

    with contextlib.ExitStack() as stack:
        workers: Any
        if backend == "ray":
            from rlcourse.parallel.ray_cluster import cluster_cores, connected
            from rlcourse.parallel.ray_workers import RayWorkers

            stack.enter_context(connected(address))
            # Ray reports a dead worker before it knows whether the node went too. So every
            # death may be a lost node, and earns the task another try.
            workers, cores, tries = RayWorkers(0, work), cluster_cores, TRIES
        else:
            workers, cores, tries = Processes(0, work), usable_cores, 1
        stack.callback(workers.close)
        yield from _hand_out(workers, tasks, partial(room, cores), tries)


def _hand_out(
    workers: Any, tasks: Sequence[Any], room: Callable[[], int], tries: int
) -> Generator[tuple[int, Any], None, None]:
    """Keep `room()` workers busy. It is asked again and again, as a cluster can change."""
    waiting, deaths, false_starts = deque(range(len(tasks))), Counter[int](), 0
    alive, idle, doing = set[int](), set[int](), dict[int, int]()
    while waiting or doing:
        wanted = room()
        while waiting and idle and len(doing) < wanted:
            number = idle.pop()
            doing[number] = waiting.popleft()
            workers.ask(number, tasks[doing[number]])
        while len(alive) < min(wanted, len(doing) + len(waiting)):
            number = min(set(range(wanted)) - alive)
            workers.start(number)
            alive.add(number)
        try:
            number, answer = workers.answer()
        except WorkerError as error:
            assert error.worker is not None
            number = error.worker
            alive.remove(number)
            if number in idle:
                idle.remove(number)
            elif number not in doing:  # no task is to blame, and a new worker may fare no better
                false_starts += 1
                if false_starts > wanted * TRIES:
                    raise
            else:
                index = doing.pop(number)
                deaths[index] += 1
                if deaths[index] < tries:
                    waiting.appendleft(index)
                else:
                    yield index, Failed(str(error))
        else:
            idle.add(number)
            false_starts = 0
            if number in doing:  # else this was the end of its set-up
                yield doing.pop(number), answer


def _calls(number: int, code: bytes) -> Generator[Any, Any, None]:
    tqdm.set_lock(threading.RLock())  # its own lock is a semaphore, which a killed worker leaks
    answer = None
    while True:
        task = yield answer
        try:
            # A fresh copy each time, so that what a function keeps cannot reach the next task.
            answer = pickle.loads(code)(task)
        except (Exception, SystemExit) as error:
            answer = Failed(*Failure.of(error))
