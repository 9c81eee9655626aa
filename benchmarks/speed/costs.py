"""What the instruments cost, and how a run's time grows with its length."""

import functools

import rlcourse
from benchmarks.speed.common import kept, table
from benchmarks.speed.side_by_side import ratio
from rlcourse.debug import KLTrace, TargetAudit

WATCHED = {"ppo": 20_000, "a2c": 20_000, "trpo": 20_000, "dqn": 40_000, "td3": 8_000, "sac": 8_000}


def train(algo: str, steps: int, watched: bool = False) -> None:
    instrument = KLTrace() if algo in ("ppo", "a2c", "trpo") else TargetAudit()
    rlcourse.train(algo, steps=steps, observe=instrument if watched else None, progress=False)
    instrument.table()


def instrument_cost(algo: str, watched: bool = True) -> float:
    run = functools.partial(train, algo, WATCHED[algo])
    return ratio(functools.partial(run, watched=watched), run)


def ten_times(algo: str, steps: int) -> float:
    long, short = (functools.partial(train, algo, n, True) for n in (10 * steps, steps))
    return ratio(long, short)


def measure(algos: list[str]) -> str:
    rows = [
        [f"`{algo}` with its instrument, against without", f"{kept(instrument_cost, algo):.2f}"]
        for algo in WATCHED
        if algo in algos
    ]
    rows.append(
        ["`ppo` against itself, as a control", f"{kept(instrument_cost, 'ppo', False):.2f}"]
    )
    for algo, steps in {"ppo": 8192, "dqn": 8000}.items():
        name = f"`{algo}` with its instrument: {10 * steps:,} steps, against a tenth"
        rows.append([name, f"{kept(ten_times, algo, steps):.1f}"])
    return table("Measure | Result", rows)
