"""Does a killed and resumed run end as well as an unbroken one? Prints the table of docs/runs.md.

    python -m benchmarks.resume [--seeds N] [ALGO ...]

Each run is killed outright at 40% of its steps, and resumes from a save at about 30%.
"""

import argparse
import pkgutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

import rlcourse
from benchmarks.seeds import TARGETS
from rlcourse import algos
from rlcourse.core.events import Progress
from rlcourse.parallel.starting import start_process
from rlcourse.runs.folder import SOONEST

USUAL = ("a2c", "ppo", "dqn", "td3", "sac")


def train_until_killed(algo: str, env: str, seed: int, folder: Path) -> None:
    steps, waited = algos.module_of(algo).Config(env=env).steps, False

    def observe(event: object) -> None:
        nonlocal waited
        if isinstance(event, Progress) and event.step >= 0.3 * steps and not waited:
            time.sleep(SOONEST)  # these runs are so short that no save would be due
            waited = True
        elif isinstance(event, Progress) and event.step >= 0.4 * steps:
            psutil.Process().kill()

    rlcourse.train(algo, env=env, seed=seed, out=folder, observe=[observe], progress=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("algos", nargs="*", default=USUAL)
    parser.add_argument("--seeds", type=int, default=8)
    args = parser.parse_args()

    print("| Algorithm | Env | Target | Unbroken | Killed and resumed |\n|---|---|---|---|---|")
    for algo in args.algos:
        env, target = next((env, target) for name, env, target, _ in TARGETS if name == algo)
        assert target is not None
        unbroken, resumed = [], []
        for seed in range(3000, 3000 + args.seeds):
            unbroken.append(rlcourse.train(algo, env=env, seed=seed, progress=False))
            with tempfile.TemporaryDirectory() as folder:
                work = "benchmarks.resume:train_until_killed"  # a child does not have this __main__
                start_process(
                    "run", pkgutil.resolve_name(work), algo, env, seed, Path(folder)
                ).join()
                killed = rlcourse.load(folder)
                assert killed.stopped == "running" and killed.steps > 0
                resumed.append(rlcourse.train(algo, resume=folder, progress=False))
        cells = []
        for runs in (unbroken, resumed):
            scores = [run.evaluate().mean for run in runs]
            print(algo, *(f"{score:.1f}" for score in scores), file=sys.stderr)
            reached = sum(score >= target for score in scores)
            cells.append(f"{reached} of {len(runs)}, mean {statistics.fmean(scores):.0f}")
        print(f"| `{algo}` | {env} | {target} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
