"""Workers that run one program on their own shares of the envs, and average what they find.

The caller's process is the last worker, and keeps the record. All make the same step from the same
averages, so their weights stay equal without being sent.
"""

import contextlib
import datetime
import hashlib
import tempfile
from collections.abc import Callable, Generator, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from rlcourse._system.errors import UsageError, WorkerError, first_line
from rlcourse.core.events import Observer
from rlcourse.parallel.replica import Replica
from rlcourse.parallel.workers import Workers, start_workers
from rlcourse.runs.state import Arrays, arrays_of, restore
from rlcourse.runs.training import Training

JOIN_TIME = datetime.timedelta(seconds=10)  # every worker is set up before any of them joins
WAIT_TIME = datetime.timedelta(hours=24)  # a slow env is no fault, and a death is seen otherwise
_GLANCE = datetime.timedelta(seconds=0.2)

Program = Callable[..., Iterator[Any]]
MakeOptimizer = Callable[[Any], torch.optim.Optimizer]


class LostPeer(RuntimeError):
    """Another worker has gone. The cause is that worker's to tell."""


class Group:
    """One worker's place in a `torch.distributed` group, which listens on loopback only.

    It is no default group, so the caller is free to have one of their own.
    """

    def __init__(self, file: str, rank: int, size: int, check: Callable[[], None] = lambda: None):
        gloo: Any = dist.ProcessGroupGloo
        options = gloo._Options()  # torch has no public way to choose the address
        options._devices, options._timeout = [gloo.create_device(hostname="127.0.0.1")], JOIN_TIME
        store = dist.FileStore(file, size)  # type: ignore[attr-defined]
        store.set_timeout(JOIN_TIME)
        try:
            self._group = gloo(store, rank, size, options)
        except RuntimeError as error:
            raise LostPeer(first_line(error)) from error
        self._size, self._check = size, check

    def average(self, tensor: Tensor) -> Tensor:
        """The mean of every worker's `tensor`, the same on all to the last bit. No gradient."""
        total = tensor.detach().to("cpu", copy=True).contiguous()
        options: Any = dist.AllreduceOptions()  # a sum
        options.timeout = WAIT_TIME
        work = self._group.allreduce([total], options)
        while True:
            finished = work.is_completed()
            try:
                work.wait(_GLANCE)  # in short waits, so that Ctrl-C is heard
            except RuntimeError as error:
                if finished:
                    raise LostPeer(first_line(error)) from error
                self._check()
            else:
                return (total / self._size).to(tensor.device)


@contextlib.contextmanager
def data_parallel(
    training: Training[Any],
    size: int,
    program: Program,
    make_optimizer: MakeOptimizer,
    observe: Observer | None,
) -> Iterator[Iterator[Any]]:
    """Run the generator `program(agent, optimizer, envs, average, observe)` in `size` workers.

    Each `next` of the result takes all of them through one update, and gives the caller's figures.
    """
    agent, optimizer = training.agent, make_optimizer(training.agent)
    training.keep(optimizer)
    own = partial(program, agent, optimizer, training.envs)
    if size == 1:
        yield own(None, observe)
        return
    if not (dist.is_available() and dist.is_gloo_available()):
        raise UsageError("This build of torch has no torch.distributed with Gloo. Use one worker.")

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        file = str(Path(folder, "meeting"))
        replica = Replica(training, str(agent.device))
        work = partial(_follow, program, make_optimizer, arrays_of(optimizer), replica, file, size)
        with start_workers("local", size - 1, work) as others:
            try:
                yield _lead(training, own, observe, others, file, size)
            except LostPeer as error:
                raise _cause(others, size, error) from None


def _lead(
    training: Training[Any],
    program: Program,
    observe: Observer | None,
    others: Workers,
    file: str,
    size: int,
) -> Iterator[Any]:
    agent, answers = training.agent, dict[int, Any]()

    def listen(timeout: float | None = 0) -> None:
        with contextlib.suppress(TimeoutError):
            number, answers[number] = others.answer(timeout)
            if isinstance(answers[number], LostPeer):
                raise answers[number]

    updates = None
    while True:
        for number in range(size - 1):
            others.ask(number, agent.normalizer)
        if updates is None:
            group = Group(file, size - 1, size, listen)
            updates = program(group.average, observe)
        figures = next(updates)
        while len(answers) < size - 1:
            listen(None)
        for number in sorted(answers):  # in order, so that one seed gives one run
            report, weights = answers.pop(number)
            report.add_to(training)
            if weights != _fingerprint(agent):
                raise WorkerError(
                    f"Worker {number}'s weights differ from the others'. A rule must not bring "
                    "random numbers or a worker's own data into the step.",
                    number,
                )
        yield figures


def _follow(
    program: Program,
    make_optimizer: MakeOptimizer,
    state: Arrays,
    replica: Replica,
    file: str,
    size: int,
    number: int,
) -> Generator[Any, Any, None]:
    with contextlib.closing(replica.open(number)) as own:
        restore(optimizer := make_optimizer(own.agent), state)
        own.follow((yield))
        try:
            group = Group(file, number, size)
            for _ in program(own.agent, optimizer, own.envs, group.average, None):
                own.follow((yield own.report(), _fingerprint(own.agent)))
        except LostPeer as error:
            yield error  # as an answer, or it would hide the failure that caused it


def _cause(others: Workers, size: int, lost: LostPeer) -> WorkerError:
    try:
        for _ in range(size):
            others.answer(timeout=5)
    except WorkerError as error:
        return error
    except TimeoutError:
        pass
    return WorkerError(f"The workers lost their connection: {lost}.")


def _fingerprint(model: nn.Module) -> bytes:
    weights = torch.cat([p.detach().flatten() for p in model.parameters()])
    return hashlib.sha256(weights.cpu().numpy().tobytes()).digest()
