"""What a second worker gains. Run it on an idle machine."""

import json
import subprocess
import sys
import tempfile
import time

import numpy as np

import rlcourse
from benchmarks.speed.commands import timed
from benchmarks.speed.common import ROOT, kept, table
from rlcourse.algos import module_of

PAIRS = 5
LONG = 600_000  # four times the steps of a default A3C run


def seconds(what: str, workers: int) -> float:
    """By the clock, with the workers' start."""
    with tempfile.TemporaryDirectory() as folder:
        module_of("ppo" if what == "sweep" else "a3c")  # the caller's own imports
        start = time.perf_counter()
        if what == "sweep":
            rlcourse.sweep("ppo", seeds=8, jobs=workers, out=folder, progress=False)
        else:
            rlcourse.train("a3c", mode=what, workers=workers, progress=False)
        return time.perf_counter() - start


def in_a_new_program(what: str, workers: int) -> list[float]:
    """The seconds of its first call, which waits for the workers' torch, and of its second."""
    command = [sys.executable, "-m", __name__, what, str(workers)]
    return json.loads(subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout)


def one_and_two(what: str, pair: int) -> list[list[float]]:
    return [in_a_new_program(what, workers) for workers in (1, 2)]


def as_commands(what: str, pair: int, *flags: object) -> list[list[float]]:
    """For one worker and two: the seconds from start to exit, and those less the imports."""
    words = ["train", "a3c", "--mode", what, "--workers"]
    if what == "sweep":
        words = ["sweep", "ppo", "--seeds", "8", "--jobs"]
    with tempfile.TemporaryDirectory() as folder:
        imports, _ = timed(folder, *words[:2], "--help")
        whole = [timed(folder, *words, count, *flags, "--out", count)[0] for count in (1, 2)]
    return [[x, x - imports] for x in whole]


def ratios_of(what: str, pair: int) -> np.ndarray:
    ratios = [np.divide(*kept(f, what, pair)) for f in (as_commands, one_and_two)]
    if what != "sweep":
        ratios.append(np.divide(*kept(as_commands, what, pair, "--steps", LONG))[:1])
    return np.concatenate(ratios)


def measure(algos: list[str]) -> str:
    names = {"sweep": "`sweep ppo --seeds 8`"}
    names |= {mode: f"`a3c --mode {mode}`" for mode in ("hogwild", "gradients", "data")}
    rows = []
    for what, name in names.items():
        ratios = np.array([ratios_of(what, pair) for pair in range(PAIRS)])
        cells = [f"**{np.median(x):.2f}** ({x.min():.1f} to {x.max():.1f})" for x in ratios.T]
        rows.append([name, *cells])
    header = f"Work | Command | Less its imports | First call | Next call | Command, {LONG:,} steps"
    return table(header, [row + [""] * (6 - len(row)) for row in rows])


if __name__ == "__main__":
    print(json.dumps([seconds(sys.argv[1], int(sys.argv[2])) for _ in range(2)]))
