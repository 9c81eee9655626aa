"""Tasks with no preset: each package's default settings, for the same CPU time."""

from statistics import median

from benchmarks.speed.common import SEEDS, kept, table
from benchmarks.speed.peer import Timed, ours, theirs

# The algorithm, the env, the return to reach, and how many seeds.
TASKS = [
    ("ppo", "Acrobot-v1", -100, 10),
    ("dqn", "Acrobot-v1", -100, 10),
    ("ppo", "LunarLander-v3", 200, 5),
    ("sac", "LunarLanderContinuous-v3", 200, 3),
]


def by_default(algo: str, env: str, seed: int) -> list[Timed]:
    own = ours(algo, env, seed)
    return [own, theirs(algo, env, seed, steps=own.steps, seconds=own.seconds)]


def measure(algos: list[str]) -> str:
    rows = []
    for algo, env, goal, count in (task for task in TASKS if task[0] in algos):
        pairs = [kept(by_default, algo, env, seed) for seed in SEEDS[:count]]
        sides = [list(zip(*runs, strict=True)) for runs in zip(*pairs, strict=True)]
        reached = " / ".join(str(sum(x >= goal for x in side[2])) for side in sides)
        scores = [" / ".join(f"{of(side[2]):.0f}" for side in sides) for of in (median, min)]
        steps = " / ".join(f"{median(side[1]):,.0f}" for side in sides)
        seconds = f"{median(sides[0][0]):.0f}"
        rows.append([f"`{algo}`", env, goal, f"{reached} of {count}", *scores, steps, seconds])
    return table("Algorithm | Env | Goal | Reached | Median | Worst | Env steps | Seconds", rows)
