"""What the parts share: the seeds, a store of finished measurements, and tables."""

import hashlib
import json
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from rlcourse._system.files import write_atomically

ROOT = Path(__file__).resolve().parents[2]
WORK = ROOT / "benchmarks" / "work" / "speed"
SEEDS = range(3000, 3005)  # the presets were tuned on seeds below 200
CARTPOLE, PENDULUM = "CartPole-v1", "Pendulum-v1"
SOLVED = {CARTPOLE: 475, PENDULUM: -200}
TASKS = dict.fromkeys(("ppo", "a2c", "trpo", "dqn"), CARTPOLE)
TASKS |= dict.fromkeys(("ddpg", "td3", "sac"), PENDULUM)


def kept(measure: Callable[..., Any], *args: Any) -> Any:
    """`measure(*args)`, as JSON gives it back. It is taken once, so that the command resumes."""
    name = f"{measure.__name__}{args}"
    path = WORK / f"{measure.__name__}-{hashlib.sha256(name.encode()).hexdigest()[:12]}.json"
    if not path.exists():
        WORK.mkdir(parents=True, exist_ok=True)
        write_atomically(path, json.dumps({"name": name, "result": (result := measure(*args))}))
        print(name, json.dumps(result), file=sys.stderr, flush=True)
    return json.loads(path.read_text("utf-8"))["result"]


def table(header: str, rows: Iterable[Iterable[object]]) -> str:
    """Markdown. `header` has a | between its cells."""
    lines = [header, "|".join(["---"] * (header.count("|") + 1))]
    lines += [" | ".join(map(str, row)) for row in rows]
    return "\n".join(f"|{line}|" if line.startswith("---") else f"| {line} |" for line in lines)
