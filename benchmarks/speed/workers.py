"""What a second worker gains, from a command's start to its exit. Run it on an idle machine."""

import statistics
import tempfile

from benchmarks.speed.commands import timed
from benchmarks.speed.common import kept, table

PAIRS = 3
COMMANDS = {
    "sweep ppo --seeds 8": "--jobs",
    **{f"train a3c --mode {mode}": "--workers" for mode in ("hogwild", "gradients", "data")},
}


def one_and_two(command: str, pair: int) -> list[float]:
    words = [*command.split(), COMMANDS[command]]
    with tempfile.TemporaryDirectory() as folder:
        return [timed(folder, *words, count, "--out", count)[0] for count in (1, 2)]


def measure(algos: list[str]) -> str:
    rows = []
    for command in COMMANDS:
        pairs = [kept(one_and_two, command, pair) for pair in range(PAIRS)]
        ratios = [one / two for one, two in pairs]
        spread = f"{min(ratios):.1f} to {max(ratios):.1f}"
        seconds = " / ".join(f"{statistics.median(x):.1f}" for x in zip(*pairs, strict=True))
        rows.append([f"`{command}`", f"**{statistics.median(ratios):.2f}**", spread, seconds])
    return table("Command | Ratio | Over the pairs | Seconds, one worker / two", rows)
