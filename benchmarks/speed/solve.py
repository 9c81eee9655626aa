"""Time to solve: each package with its own tuned settings, in turn."""

import math
import statistics
from typing import Any

import numpy as np

from benchmarks.speed.common import CARTPOLE, ROOT, SEEDS, SOLVED, TASKS, kept, table
from benchmarks.speed.peer import Timed, ours, theirs
from rlcourse._system.files import write_atomically
from rlcourse.viz.style import BLUE, RED, figure

# The RL Zoo's settings: github.com/DLR-RM/rl-baselines3-zoo, in hyperparams/.
_DETERMINISTIC = {
    **{"steps": 20_000, "gamma": 0.98, "buffer_size": 200_000, "learning_rate": 1e-3},
    **{"learning_starts": 10_000, "train_freq": (1, "episode"), "gradient_steps": -1},
    **{"noise_std": 0.1, "policy_kwargs": {"net_arch": [400, 300]}},
}
ZOO: dict[str, dict[str, Any]] = {
    "ppo": {
        **{"steps": 100_000, "num_envs": 8, "n_steps": 32, "batch_size": 256, "n_epochs": 20},
        **{"gamma": 0.98, "gae_lambda": 0.8},
        **{"learning_rate": lambda left: 1e-3 * left, "clip_range": lambda left: 0.2 * left},
    },
    "a2c": {"steps": 500_000, "num_envs": 8},
    "trpo": {
        **{"steps": 100_000, "num_envs": 2, "n_steps": 512, "batch_size": 512, "gae_lambda": 0.98},
        **{"cg_damping": 1e-3, "learning_rate": 1e-3, "n_critic_updates": 20},
    },
    "dqn": {
        **{"steps": 50_000, "learning_rate": 2.3e-3, "batch_size": 64, "buffer_size": 100_000},
        **{"learning_starts": 1000, "target_update_interval": 10, "train_freq": 256},
        **{"gradient_steps": 128, "exploration_fraction": 0.16, "exploration_final_eps": 0.04},
        "policy_kwargs": {"net_arch": [256, 256]},
    },
    "ddpg": _DETERMINISTIC,
    "td3": _DETERMINISTIC,
    "sac": {"steps": 20_000, "learning_rate": 1e-3},
}


def solve(algo: str, seed: int) -> list[Timed]:
    env = TASKS[algo]
    stop: dict[str, Any] = {"until": SOLVED[env], "eval_every": 1000 if env == CARTPOLE else 400}
    return [ours(algo, env, seed, **stop), theirs(algo, env, seed, **stop, **ZOO[algo])]


def measure(algos: list[str]) -> str:
    runs = {algo: np.array([kept(solve, algo, seed) for seed in SEEDS]) for algo in algos}
    rows, ratios = [], []
    for algo, results in runs.items():
        seconds, steps, score = results.T  # each [2 packages, seeds]
        solved = score >= SOLVED[TASKS[algo]]
        time, length = (np.median(np.where(solved, x, math.inf), axis=1) for x in (seconds, steps))
        ratios.append(time[1] / time[0])
        pairs = (time, ".3g"), (length, ",.0f"), (solved.sum(axis=1), "")
        cells = (" / ".join(format(x, style) for x in pair) for pair, style in pairs)
        rows.append([f"`{algo}`", TASKS[algo], f"**{ratios[-1]:.1f}**", *cells])
    rows.append(["Geometric mean", "", f"**{statistics.geometric_mean(ratios):.1f}**", "", "", ""])
    write_atomically(ROOT / "docs" / "speed.png", _figure(runs))
    return table(f"Algorithm | Env | Ratio | Seconds | Env steps | Solved, of {len(SEEDS)}", rows)


def _figure(runs: dict[str, np.ndarray]) -> bytes:
    fig, ax = figure("Seconds to solve, for each algorithm, package and seed.", size=(7.5, 4))
    sides = ("rlcourse", BLUE, "o"), ("Stable-Baselines3, RL Zoo settings", RED, "s")
    for row, (algo, results) in enumerate(runs.items()):
        for side, (name, color, marker) in enumerate(sides):
            seconds, _, score = results[:, side].T
            solved, height = score >= SOLVED[TASKS[algo]], np.full(len(score), row + side / 4 - 0.1)
            label = None if row else name
            ax.plot(seconds[solved], height[solved], marker, color=color, alpha=0.6, label=label)
            ax.plot(seconds[~solved], height[~solved], "x", color="black")
    ax.plot([], [], "x", color="black", label="Out of steps, unsolved")
    ax.set_yticks(range(len(runs)), list(runs))
    ax.set(xscale="log", xlabel="CPU seconds to solve, one mark for each seed")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.invert_yaxis()
    fig.legend(loc="outside upper center", ncols=3, frameon=False)
    return fig.png()
