"""Does each algorithm, with its defaults, reach its target? Prints the table of docs/algorithms.md.

    python -m benchmarks.seeds [--seeds N] [--first SEED] [--env ID] [ALGO ...]

The presets were tuned on seeds below 200, so the default seeds, from 1000 on, are others. Each
seed's score goes to standard error.
"""

import argparse
import statistics
import sys
from typing import Any

import rlcourse

# The algorithm and a flag, the env, the return to reach, and how many seeds. Teams take minutes.
TARGETS = [
    *((algo, "CartPole-v1", 475, 20) for algo in ("reinforce", "a2c", "trpo", "ppo", "dqn")),
    *((f"a3c --mode {mode}", "CartPole-v1", 475, 50) for mode in ("data", "gradients", "hogwild")),
    ("trpo --workers 2", "CartPole-v1", 475, 10),
    *((algo, "Pendulum-v1", -250, 20) for algo in ("trpo", "ppo")),
    *((algo, "Pendulum-v1", -200, 20) for algo in ("ddpg", "td3", "sac-v1", "sac")),
    *((algo, "mpe/simple_speaker_listener-v4", -13, 10) for algo in ("maddpg", "iql")),
    *((algo, "mpe/simple_spread-v4", None, 5) for algo in ("maddpg", "iql")),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("algos", nargs="*")
    parser.add_argument("--env")
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--first", type=int, default=1000)
    args = parser.parse_args()

    print("| Algorithm | Env | Target | Seeds that reach it | Median | Worst | Steps |")
    print("|---|---|---|---|---|---|---|")
    for command, env, target, count in TARGETS:
        algo, *flag = command.split()
        if (args.algos and not {algo, command} & set(args.algos)) or args.env not in (None, env):
            continue
        seeds = range(args.first, args.first + (args.seeds or count))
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
