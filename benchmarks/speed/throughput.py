"""Code alone: both packages do the same work, with networks of 64 x 64."""

import statistics
from typing import Any

from benchmarks.speed.common import SEEDS, TASKS, kept, table
from benchmarks.speed.peer import ours, theirs

TURNS = 3
# Envs, steps of each in a round, batch size, epochs, and the run's env steps. The first line of
# each algorithm has the sizes of its preset, and the second those of Stable-Baselines3's defaults.
SIZES = [
    ("ppo", 16, 128, 512, 3, 8192),
    ("ppo", 1, 2048, 64, 10, 2048),
    ("dqn", 32, 1, 256, 1, 9600),
    ("dqn", 1, 4, 32, 1, 2000),
    ("sac", 8, 1, 128, 1, 1600),
    ("sac", 1, 1, 256, 1, 456),
]


def same_work(
    algo: str, envs: int, length: int, batch: int, epochs: int, steps: int, seed: int
) -> list[float]:
    """The steps a second of each package."""
    both: dict[str, Any] = {"steps": steps, "num_envs": envs, "gamma": 0.99, "learning_rate": 3e-4}
    own = both | {"hidden": (64, 64), "normalize_obs": False, "value_scale": 1, "anneal": False}
    peer: dict[str, Any] = both | {"batch_size": batch, "policy_kwargs": {"net_arch": [64, 64]}}
    if algo == "ppo":
        own |= {"rollout_steps": length, "minibatch_size": batch, "epochs": epochs}
        peer |= {"n_steps": length, "n_epochs": epochs}
    else:
        own |= {"learn_every": length, "batch_size": batch, "warmup": batch}
        peer |= {"train_freq": length, "learning_starts": batch}
    if algo == "dqn":
        own |= {"n_steps": 1, "double": False, "dueling": False, "explore_share": 0.1}
        own |= {"epsilon": 0.05, "target_every": 100}
        peer |= {"target_update_interval": 100 * envs * length}
    runs = ours(algo, TASKS[algo], seed, **own), theirs(algo, TASKS[algo], seed, **peer)
    return [run.steps / run.seconds for run in runs]


def in_turns(*args: Any) -> list[float]:
    """The same over several turns, since a machine's speed can change between two short runs."""
    turns = [same_work(*args) for _ in range(TURNS)]
    return [statistics.harmonic_mean(side) for side in zip(*turns, strict=True)]


def measure(algos: list[str]) -> str:
    rows = []
    for sizes in (sizes for sizes in SIZES if sizes[0] in algos):
        speeds = [kept(in_turns, *sizes, seed) for seed in SEEDS]
        ratios = [own / peer for own, peer in speeds]
        each = " / ".join(f"{statistics.median(side):,.0f}" for side in zip(*speeds, strict=True))
        algo, envs, length, batch, epochs, _ = sizes
        work = f"{envs} x {length} steps, then " + (
            f"{epochs} epochs in batches of {batch}" if algo == "ppo" else f"a batch of {batch}"
        )
        spread = f"{min(ratios):.1f} to {max(ratios):.1f}"
        rows.append([f"`{algo}`", work, f"**{statistics.median(ratios):.2f}**", spread, each])
    return table("Algorithm | A round | Ratio | Over the seeds | Env steps a second", rows)
