"""Commands from start to exit, by the clock. Run it on an idle machine."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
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


def other_commands() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        timed(folder, "start", "--no-lab")
        times = {
            words: statistics.median(timed(folder, *words.split())[0] for _ in range(3))
            for words in ("--help", "status", "hint gae")
        }
        for lesson in lessons():
            file = Path(ROOT, "solutions", lesson.file)
            times[lesson.file] = statistics.median(
                timed(folder, "grade", file)[0] for _ in range(3)
            )
    return times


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
    rows.append(["`grade FILE`", *_spread([*graded.values()]), f"{len(graded)} lessons' solutions"])
    rows += [
        [f"`grade {name}`", f"{x:.1f}", "", "Trains a whole agent"] for name, x in whole.items()
    ]
    rows += [[f"`{words}`", f"{seconds:.2f}", "", ""] for words, seconds in times.items()]
    return table("Command | Seconds, median | Slowest | Note", rows)


def _spread(seconds: tuple[float, ...] | list[float]) -> list[str]:
    return [f"{statistics.median(seconds):.1f}", f"{max(seconds):.1f}"]
