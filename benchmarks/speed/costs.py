"""What instruments and longer runs cost, each as a ratio."""

import functools
import tracemalloc
from collections.abc import Callable

import torch

import rlcourse
from benchmarks.speed.common import kept, table
from benchmarks.speed.side_by_side import Job, ratio
from rlcourse.core.replay import Replay, Transitions
from rlcourse.debug import KLTrace, TargetAudit

WATCHED = {"ppo": 20_000, "a2c": 20_000, "trpo": 20_000, "dqn": 40_000, "td3": 8_000, "sac": 8_000}


def train(algo: str, steps: int, watched: bool = False) -> None:
    instrument = KLTrace() if algo in ("ppo", "a2c", "trpo") else TargetAudit()
    rlcourse.train(algo, steps=steps, observe=instrument if watched else None, progress=False)
    instrument.table()


def instrument_cost(algo: str, watched: bool = True) -> float:
    run = functools.partial(train, algo, WATCHED[algo])
    return ratio(functools.partial(run, watched=watched), run)


def draws(size: int) -> Job:
    replay, obs = Replay[Transitions](size), torch.randn(size, 4)
    replay.add(Transitions(obs, obs[:, :1], obs[:, 0], obs, obs[:, 0] > 0))
    return lambda: [len(replay.sample(128)) for _ in range(5000)]


def trace(records: int) -> Job:
    policy, log_prob = torch.nn.Linear(4, 2), -torch.rand(128)

    def job() -> None:
        instrument = KLTrace()
        for number in range(records):
            if number % 10 == 0:
                instrument.sync(policy)
            instrument.record(log_prob, log_prob)
        instrument.report()

    return job


LONGER: dict[str, tuple[Callable[[int], Job], int]] = {
    "`ppo`, with its trace: {:,} steps": (lambda n: lambda: train("ppo", n, True), 8192),
    "`dqn`, with its audit: {:,} steps": (lambda n: lambda: train("dqn", n, True), 10_000),
    "Draws from a replay of {:,} rows": (draws, 100_000),
    "A trace of {:,} records, and its report": (trace, 2000),
}


def ten_times(name: str) -> float:
    make, size = LONGER[name]
    return ratio(make(10 * size), make(size))


def memory_growth(algo: str) -> float:
    """Bytes of Python and NumPy memory at the peak, for each further env step."""
    peaks = []
    for steps in (8192, 81_920):
        tracemalloc.start()
        train(algo, steps, watched=True)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    return (peaks[1] - peaks[0]) / (81_920 - 8192)


def measure(algos: list[str]) -> str:
    rows = [
        [f"`{algo}` with its instrument, against without", f"{kept(instrument_cost, algo):.2f}"]
        for algo in WATCHED
        if algo in algos
    ]
    rows.append(
        ["`ppo` against itself, as a control", f"{kept(instrument_cost, 'ppo', False):.2f}"]
    )
    for name, (_, size) in LONGER.items():
        rows.append([f"{name.format(10 * size)}, against a tenth", f"{kept(ten_times, name):.1f}"])
    for algo in ("ppo", "dqn"):
        growth = f"{kept(memory_growth, algo):.0f}"
        rows.append([f"`{algo}`: bytes that each further step adds outside of tensors", growth])
    return table("Measure | Result", rows)
