"""Does each algorithm, with its defaults, reach its target? Prints the table of docs/algorithms.md.

    python -m benchmarks.seeds [--seeds N] [--first SEED] [--env ID] [ALGO ...]

The presets were tuned on seeds below 200, so the default seeds are others. Each seed's
score goes to standard error.
"""

import argparse
import statistics
import sys
from typing import Any

import rlcourse
from benchmarks.bands import SEEDS as BAND
from rlcourse.envs.ids import NO_VELOCITY

HALF = BAND[:12]
TWENTY, TEN, FIVE = (range(1000, 1000 + count) for count in (20, 10, 5))
# The algorithm and a flag, the env, the return to reach, and the seeds. Teams take minutes.
TARGETS = [
    *((algo, "CartPole-v1", 475, BAND) for algo in ("reinforce", "a2c", "trpo", "ppo", "dqn")),
    ("a3c --mode data", "CartPole-v1", 475, HALF),
    ("a3c --mode gradients", "CartPole-v1", 475, BAND),
    ("a3c --mode hogwild", "CartPole-v1", 475, HALF),
    ("trpo --workers 2", "CartPole-v1", 475, TEN),
    ("ppo-lstm", NO_VELOCITY, 475, FIVE),
    ("ppo", NO_VELOCITY, 475, FIVE),
    *((algo, "Pendulum-v1", -250, TWENTY) for algo in ("trpo", "ppo")),
    *((algo, "Pendulum-v1", -200, BAND) for algo in ("ddpg", "td3", "sac-v1", "sac")),
    *((algo, "mpe/simple_speaker_listener-v4", -13, TEN) for algo in ("maddpg", "iql")),
    *((algo, "mpe/simple_spread-v4", None, FIVE) for algo in ("maddpg", "iql")),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("algos", nargs="*")
    parser.add_argument("--env")
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--first", type=int)
    args = parser.parse_args()

    print("| Algorithm | Env | Target | Seeds that reach it | Median | Worst | Steps |")
    print("|---|---|---|---|---|---|---|")
    for command, env, target, usual in TARGETS:
        algo, *flag = command.split()
        if (args.algos and not {algo, command} & set(args.algos)) or args.env not in (None, env):
            continue
        first = usual.start if args.first is None else args.first
        seeds = range(first, first + (args.seeds or len(usual)))
        settings: dict[str, Any] = {"env": env, "progress": False}
        if flag:
            settings[flag[0][2:]] = int(flag[1]) if flag[1].isdigit() else flag[1]
        runs = [rlcourse.train(algo, seed=seed, **settings) for seed in seeds]
        scores = [run.evaluate().mean for run in runs]
        print(command, env, *(f"{score:.1f}" for score in scores), file=sys.stderr)
        reached = f"none | {len(runs)} run"
        if target is not None:
            reached = f"{target} | {sum(s >= target for s in scores)} of {len(runs)}"
        print(
            f"| `{command}` | {env} | {reached} | {statistics.median(scores):.3g} "
            f"| {min(scores):.3g} | {runs[0].config['steps']:,} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
