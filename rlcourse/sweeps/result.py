"""What a sweep returns: one job for each seed at each point of the grid."""

import hashlib
import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rlcourse._system.errors import UsageError
from rlcourse.core.named import from_json
from rlcourse.runs.curves import Curve
from rlcourse.runs.scores import score_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from rlcourse.runs.run import Run

FAILURES_SHOWN = 10


@dataclass(eq=False)
class Job:
    """One run to be made, and what became of it.

    Attributes:
        settings: Its point of the grid. Empty if there is no grid.
        status: "finished", "failed", or "waiting" if the sweep ended before its turn did.
        error: For a failed job, the cause in one line. `traceback` has the rest.
        eval_return: The mean of 20 greedy episodes.
        resumed: It was found finished in the folder, and not trained again.
    """

    settings: dict[str, Any]
    seed: int
    status: str = "waiting"
    error: str | None = None
    eval_return: float | None = None
    folder: Path | None = None
    resumed: bool = False
    run: "Run | None" = field(default=None, repr=False)
    traceback: str = field(default="", repr=False)

    @property
    def name(self) -> str:
        """Of its folder. Every file system takes it, and the grid's order does not change it."""
        point = "".join(f"{name}-{_text(self.settings[name])}_" for name in sorted(self.settings))
        safe = re.sub(r"[^A-Za-z0-9_.+-]", "-", point)[:100]
        if safe != point:  # two points could now look alike
            safe += f"{hashlib.sha256(point.encode()).hexdigest()[:8]}_"
        return f"{safe}seed{self.seed}"

    def record(self) -> dict[str, Any]:
        """For JSON, which has no NaN."""
        score = self.eval_return
        return {
            "settings": self.settings,
            "seed": self.seed,
            "status": self.status,
            "error": self.error,
            "eval_return": score if score is not None and math.isfinite(score) else None,
            "train_seconds": self.run.train_seconds if self.run else None,
        }


@dataclass(repr=False, eq=False)
class Sweep:
    """The jobs, by grid point and then by seed. It prints as a table."""

    jobs: list[Job]
    folder: Path | None = None

    @property
    def runs(self) -> list["Run"]:
        """The finished runs."""
        return [job.run for job in self.jobs if job.run]

    @property
    def failed(self) -> list[Job]:
        return [job for job in self.jobs if job.status == "failed"]

    @property
    def interrupted(self) -> bool:
        return any(job.status == "waiting" for job in self.jobs)

    def plot(self) -> "Figure":
        """The finished runs' learning curves by setting, as `rlcourse plot` draws them."""
        from rlcourse.viz.settings import settings_figure

        if not self.runs:
            raise UsageError("No run of this sweep has finished. Print the sweep to see why.")
        return settings_figure([Curve.of(run) for run in self.runs])

    def __repr__(self) -> str:
        points: dict[tuple[str, ...], list[Job]] = {}
        for job in self.jobs:
            points.setdefault(tuple(map(_text, job.settings.values())), []).append(job)
        rows = [[*self.jobs[0].settings, "finished", "failed", "mean return", "worst", "best"]]
        if any_early := any(run.stopped == "until" for run in self.runs):
            rows[0] += ["reached until", "steps"]
        for point, jobs in points.items():
            scores = [job.eval_return for job in jobs if job.eval_return is not None]
            states = [job.status for job in jobs]
            counts = f"{states.count('finished')} of {len(jobs)}", str(states.count("failed"))
            # NumPy's, because `min` and `max` would pass over a NaN.
            summaries = np.mean, np.min, np.max
            figures = [score_text(float(f(scores))) if scores else "-" for f in summaries]
            rows.append([*point, *counts, *figures, *(_lengths(jobs) if any_early else ())])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.rjust, row, widths)) for row in rows]
        lines += [f"{job.name} failed: {job.error}" for job in self.failed[:FAILURES_SHOWN]]
        if len(self.failed) > FAILURES_SHOWN:
            lines.append(f"... and {len(self.failed) - FAILURES_SHOWN} more.")
        return "\n".join(lines)


def point_of(config: dict[str, Any], names: list[str]) -> dict[str, Any]:
    """Where on a grid with these names the run with this `config` lies."""
    arguments = from_json(config.get("env_kwargs", {}))
    values = config | {f"env.{name}": value for name, value in arguments.items()}
    sizes = {
        name: tuple(x)
        for name, x in config.items()
        if isinstance(x, list) and name not in ("wrappers", "network")
    }
    return {name: (values | sizes).get(name) for name in names}


def _lengths(jobs: list[Job]) -> tuple[str, str]:
    """A run that `until` stopped is scored when it did well, and after fewer steps than others."""
    runs = [job.run for job in jobs if job.run]
    steps = [run.steps for run in runs]
    span = f"{min(steps):,} to {max(steps):,}" if runs else "-"
    return str(sum(run.stopped == "until" for run in runs)), span


def _text(value: Any) -> str:
    return "x".join(map(str, value)) or "none" if isinstance(value, tuple | list) else str(value)
