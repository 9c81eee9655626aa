"""Workers as Ray actors, spread over a cluster's nodes."""

import contextlib
import pickle
import sys
import time
from collections import Counter
from typing import Any

from rlcourse._system.errors import UsageError, WorkerError
from rlcourse._system.version import __version__
from rlcourse.parallel.pickling import dumps
from rlcourse.parallel.ray_cluster import connected, node_cores
from rlcourse.parallel.ray_starts import cannot_start, failed_starts
from rlcourse.parallel.workers import Work, delivered

GRACE_SECONDS = 1.0  # for a worker to finish its request and close its envs
KILL_SECONDS = 5.0
PING_SECONDS = 1.0
START_SECONDS = 30.0  # until then, a failed start in Ray's log is somebody else's


class RayWorkers:
    """`Workers` on Ray. Each gets its own copy of `shared`, since nodes share no memory.

    They reserve no CPUs: an actor that does not fit would wait for ever, and the learner with it.
    Messages go as bytes, because Ray hands over arrays as read-only views of its own memory.
    """

    def __init__(
        self, count: int, work: Work, shared: tuple[Any, ...] = (), address: str = ""
    ) -> None:
        self._work = dumps((work, shared))
        self._actors: dict[int, Any] = {}
        self._nodes: dict[int, str] = {}
        self._asked: dict[Any, int] = {}  # by Ray's reference to the answer, oldest first
        self._pings: dict[Any, int] = {}
        self._unborn: dict[int, tuple[float, int]] = {}  # since when, and the failed starts by then
        self._pinged = time.monotonic()
        self._connection = contextlib.ExitStack()
        self._ray = self._connection.enter_context(connected(address))
        try:
            self._class = self._ray.remote(_actor_class())
            for number in range(count):
                self.start(number)
        except BaseException:
            self.close()
            raise

    def start(self, number: int) -> None:
        """Start a worker, or a new one in place of one that failed. Its first answer is None."""
        cores, load = node_cores(), Counter(self._nodes.values())
        if not cores:
            raise UsageError("No node of this Ray cluster has a CPU. Add one that has.")
        node = self._nodes[number] = min(cores, key=lambda node: load[node] / cores[node])
        place = self._ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node, soft=True)
        # One byte, because Ray puts an actor that asks for nothing on a random node.
        actor = self._class.options(num_cpus=0, memory=1, scheduling_strategy=place).remote()
        self._actors[number] = actor
        self._unborn[number] = time.monotonic(), len(failed_starts())
        self._pings[actor.ping.remote()] = number  # answered as soon as it has a process
        self._asked[actor.start.remote(__version__, sys.path, number, self._work)] = number

    def ask(self, number: int, request: Any) -> None:
        self._asked[self._actors[number].send.remote(pickle.dumps(request))] = number

    def answer(self, timeout: float | None = None) -> tuple[int, Any]:
        deadline = None if timeout is None else time.monotonic() + timeout
        pause = 0.2 if timeout is None else min(timeout, 0.2)  # short, so that Ctrl-C gets through
        while True:
            self._ping_the_idle()
            if not (expected := [*self._pings, *self._asked]):
                time.sleep(pause)
            elif ready := self._ray.wait(expected, timeout=pause)[0]:
                if ready[0] in self._asked:
                    return self._receive(self._asked.pop(ready[0]), ready[0])
                self._get(self._pings.pop(ready[0]), ready[0])
                continue
            self._check_the_unborn()
            if deadline is not None and time.monotonic() >= deadline:
                raise TimeoutError

    def close(self) -> None:
        with self._connection:
            self._end(list(self._actors))

    def _ping_the_idle(self) -> None:
        """Ray tells of an actor's death only in answer to a call."""
        if time.monotonic() > self._pinged + PING_SECONDS:
            self._pinged = time.monotonic()
            for number in self._actors.keys() - {*self._asked.values(), *self._pings.values()}:
                self._pings[self._actors[number].ping.remote()] = number

    def _check_the_unborn(self) -> None:
        """Slowness alone is no fault, since a runtime_env may take minutes to install."""
        for number, (since, before) in self._unborn.items():
            late = time.monotonic() > since + START_SECONDS
            if late and (reasons := failed_starts()[before:]):
                self._end([number], wait=False)
                raise cannot_start(number, reasons[-1])

    def _receive(self, number: int, reference: Any) -> tuple[int, Any]:
        message = self._get(number, reference)
        if isinstance(message, str):
            way_out = f"Install rlcourse {__version__} on every node."
            raise UsageError(f"{message}. {way_out}")
        try:
            return delivered(number, pickle.loads(message))
        except WorkerError:
            self._end([number])
            raise

    def _get(self, number: int, reference: Any) -> Any:
        errors = self._ray.exceptions
        self._unborn.pop(number, None)
        try:
            return self._ray.get(reference)
        except errors.RayError as error:
            self._end([number], wait=False)
            if isinstance(error, errors.ActorUnschedulableError | errors.RuntimeEnvSetupError):
                raise cannot_start(number, str(error)) from error
            cause = "Its node may be lost, memory may have run out, or an env may have crashed."
            raise WorkerError(f"Worker {number} died. {cause}", number) from error

    def _end(self, numbers: list[int], wait: bool = True) -> None:
        ray, actors = self._ray, [self._actors.pop(number) for number in numbers]
        self._nodes = {n: node for n, node in self._nodes.items() if n not in numbers}
        self._unborn = {n: start for n, start in self._unborn.items() if n not in numbers}
        self._asked = {ref: n for ref, n in self._asked.items() if n not in numbers}
        self._pings = {ref: n for ref, n in self._pings.items() if n not in numbers}
        try:
            if actors and wait:
                closing = [actor.close.remote() for actor in actors]
                ray.wait(closing, num_returns=len(closing), timeout=GRACE_SECONDS)
        finally:  # also after a second Ctrl-C
            for actor in actors:
                ray.kill(actor)
        deadline = time.monotonic() + KILL_SECONDS
        for actor in actors if wait else ():  # `kill` returns before the deed is done
            with contextlib.suppress(ray.exceptions.RayError):
                while (left := deadline - time.monotonic()) > 0:
                    ray.get(actor.ping.remote(), timeout=left)


def _actor_class() -> type:
    """Made in a function, the class travels as code. So it can say that a node lacks rlcourse."""

    class Worker:
        def start(self, version: str, paths: list[str], number: int, work: bytes) -> bytes | str:
            """Text in place of an answer says why this node cannot be used."""
            import os
            import platform

            os.dup2(2, 1)  # an env may print, and Ray may pass that on to the caller's output
            os.environ["OMP_NUM_THREADS"] = "1"
            try:
                from rlcourse._system.version import __version__ as installed
            except ImportError as error:
                return f"Ray node {platform.node()} cannot import rlcourse: {error}"
            if installed != version:
                return f"Ray node {platform.node()} has rlcourse {installed}"
            sys.path += [path for path in paths if path not in sys.path]  # the user's modules

            def life() -> Any:
                function, shared = pickle.loads(work)
                yield from function(number, *shared)

            self._life = life()
            return self.send(pickle.dumps(None))

        def send(self, request: bytes) -> bytes:
            from rlcourse.parallel.workers import Failure

            try:
                return pickle.dumps(self._life.send(pickle.loads(request)))
            except BaseException as error:
                return pickle.dumps(Failure.of(error))

        def ping(self) -> None:
            pass

        def close(self) -> None:
            with contextlib.suppress(Exception):
                self._life.close()

    return Worker
