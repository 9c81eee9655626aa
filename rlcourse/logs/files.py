"""Learning curves from the files of other tools, each read by its format."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rlcourse._system.errors import UsageError
from rlcourse.logs.columns import Columns
from rlcourse.logs.monitors import is_monitor, monitor_runs, read_monitor
from rlcourse.logs.names import told_apart
from rlcourse.logs.sheets import read_sheet
from rlcourse.logs.tables import is_wandb, table_curves, wandb_curves
from rlcourse.runs.curves import Curve

MAX_BYTES = 50_000_000  # of one file


def read_files(paths: Sequence[Path], columns: Columns, notes: list[str]) -> list[Curve]:
    """The runs in these files. What had to be assumed is added to `notes`."""
    curves, monitors = [], []
    for path in paths:
        _check_size(path, path.stat().st_size)
        if path.suffix.lower() == ".npz":
            curves.append(_evaluations(path))
            continue
        sheet = read_sheet(path, columns)
        columns.seen += sheet.header
        if is_monitor(sheet):
            monitors.append(read_monitor(sheet, columns, notes))
        else:
            curves += (wandb_curves if is_wandb(sheet) else table_curves)(sheet, columns, notes)
    return told_apart(curves + monitor_runs(monitors, notes))


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise UsageError(
            f"{path} holds over {MAX_BYTES // 10**6} MB. Give a smaller log of the run, such as "
            "its progress.csv, or the first part of this one."
        )


def _evaluations(path: Path) -> Curve:
    """What Stable-Baselines3's EvalCallback saves: timesteps [E], and results [E, episodes]."""
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(member.file_size for member in archive.infolist()))
        with np.load(path, allow_pickle=False) as arrays:
            step, results = (arrays[name].astype(float) for name in ("timesteps", "results"))
        if step.ndim != 1 or results.ndim < 2 or len(step) != len(results) or not results.size:
            raise ValueError("its arrays do not fit together")
        steps = int(step.max())
    except UsageError:
        raise
    except Exception as error:  # zipfile and NumPy raise a dozen kinds for a damaged file
        raise UsageError(
            f"{path} is no evaluations.npz, with timesteps and a row of results for each, as "
            "plain numbers. Give the file that Stable-Baselines3's EvalCallback wrote."
        ) from error
    if (np.diff(step) <= 0).any():
        raise UsageError(f"The timesteps of {path} start over. Give each attempt its own log_path.")
    return Curve(str(path), step, results.reshape(len(step), -1).mean(1), steps, evaluation=True)
