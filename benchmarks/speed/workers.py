"""What a second worker gains. Run it on an idle machine."""

import math
import tempfile
import time

import numpy as np

import rlcourse
from benchmarks.speed.common import kept, table


def seconds(what: str, workers: int) -> tuple[float, float]:
    """By the clock: the whole call, and the part after the workers have started."""
    start = time.perf_counter()
    if what == "sweep":
        with tempfile.TemporaryDirectory() as folder:
            rlcourse.sweep("ppo", seeds=8, jobs=workers, out=folder, progress=False)
        return time.perf_counter() - start, math.nan
    run = rlcourse.train("a3c", mode=what, workers=workers, progress=False)
    return time.perf_counter() - start, run.train_seconds


def two_workers(what: str) -> list[float]:
    ratios = [np.divide(seconds(what, 1), seconds(what, 2)) for _ in range(5)]
    return np.median(ratios, axis=0).tolist()


def measure(algos: list[str]) -> str:
    names = {"sweep": "`sweep ppo --seeds 8`"}
    names |= {mode: f"`a3c --mode {mode}`" for mode in ("hogwild", "gradients", "data")}
    rows = [
        [name, *("" if math.isnan(x) else f"{x:.2f}" for x in kept(two_workers, what))]
        for what, name in names.items()
    ]
    return table("Command | With the workers' start | Without it", rows)
