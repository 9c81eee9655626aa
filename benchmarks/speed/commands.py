"""Commands from start to exit, by the clock. Run it on an idle machine."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.speed.common import ROOT, SEEDS, SOLVED, TASKS, kept, table
from rlcourse.course.syllabus import lessons


def timed(folder: str, *words: object) -> tuple[float, str]:
    command, start = [sys.executable, "-m", "rlcourse", *map(str, words)], time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return time.perf_counter() - start, done.stdout


def default_run(algo: str, seed: int) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        seconds, printed = timed(folder, "train", algo, "--seed", seed, "--json")
    return [seconds, json.loads(printed)["eval_return"]]


def other_commands() -> dict[str, list[float]]:
    commands = {words: words.split() for words in ("--help", "status", "hint gae")}
    commands |= {x.file: ["grade", str(Path(ROOT, "solutions", x.file))] for x in lessons()}
    with tempfile.TemporaryDirectory() as folder:
        timed(folder, "start", "--no-lab")
        return {
            name: [timed(folder, *words)[0] for _ in range(3)] for name, words in commands.items()
        }


def measure(algos: list[str]) -> str:
    rows = []
    for algo in algos:
        seconds, scores = zip(*(kept(default_run, algo, seed) for seed in SEEDS[:3]), strict=True)
        solved = sum(score >= SOLVED[TASKS[algo]] for score in scores)
        note = f"Final weights solved: {solved} of {len(scores)}"
        rows.append([f"`train {algo}`", *_spread(seconds), note])
    times = kept(other_commands)
    graded = {name: times.pop(name) for name in list(times) if name.endswith(".py")}
    whole = {name: graded.pop(name) for name in ("ppo.py", "dqn.py")}
    pooled = [x for runs in graded.values() for x in runs]
    rows.append(["`grade FILE`", *_spread(pooled), f"{len(graded)} lessons' solutions"])
    rows += [[f"`grade {name}`", *_spread(x), "Trains a whole agent"] for name, x in whole.items()]
    rows += [[f"`{words}`", *_spread(x, digits=2), ""] for words, x in times.items()]
    return table("Command | Seconds, median | Slowest | Note", rows)


def _spread(seconds: Sequence[float], digits: int = 1) -> list[str]:
    return [f"{x:.{digits}f}" for x in (statistics.median(seconds), max(seconds))]
