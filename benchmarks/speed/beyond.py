"""Tasks with no preset, on the usual settings."""

from statistics import median

from benchmarks.speed.common import SEEDS, kept, table
from benchmarks.speed.peer import ours

# The algorithm, the env, the return to reach, and how many seeds.
TASKS = [
    ("ppo", "Acrobot-v1", -100, 10),
    ("dqn", "Acrobot-v1", -100, 10),
    ("ppo", "LunarLander-v3", 200, 5),
    ("sac", "LunarLanderContinuous-v3", 200, 3),
]


def measure(algos: list[str]) -> str:
    rows = []
    for algo, env, goal, count in (task for task in TASKS if task[0] in algos):
        runs = [kept(ours, algo, env, SEEDS.start + n) for n in range(count)]
        _, steps, scores = zip(*runs, strict=True)
        reached = f"{sum(score >= goal for score in scores)} of {count}"
        figures = f"{median(scores):.0f}", f"{min(scores):.0f}", f"{median(steps):,.0f}"
        rows.append([f"`{algo}`", env, goal, reached, *figures])
    return table("Algorithm | Env | Goal | Reached | Median | Worst | Env steps", rows)
