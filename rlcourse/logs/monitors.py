"""Stable-Baselines3's monitor files: a row r,l,t for each episode of an env."""

import dataclasses
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rlcourse._system.errors import UsageError
from rlcourse.logs.columns import Columns, among, places
from rlcourse.logs.order import shuffled
from rlcourse.logs.sheets import Sheet
from rlcourse.runs.curves import Curve

SLACK = 0.25  # seconds by which the files of one run may disagree
FIRST = 50  # episodes that are checked for that; later, a reset may have dropped some steps
_NUMBERED = r"((env|rank|worker|monitor)\D?)?[\d.]+\.(csv\.)?monitor\.csv"


class Monitor(NamedTuple):
    """`ends` has the time at which each episode ended, until the log was first resumed."""

    path: Path
    curve: Curve
    ends: np.ndarray


def is_monitor(sheet: Sheet) -> bool:
    return all(len(among(sheet.header, name)) == 1 for name in "rl")


def read_monitor(sheet: Sheet, columns: Columns, notes: list[str]) -> Monitor:
    """Further columns are the user's own, and mean nothing unless `y` names one."""
    header, rows = sheet.header, range(len(sheet.rows))
    roles = {"return": (places(header, columns.y) or among(header, "r"))[0]}
    roles["length"] = among(header, "l")[0]
    if clock := among(header, "t"):
        roles["time"] = clock[0]
    numbers = sheet.numbers(roles, rows)
    time, order = numbers.get("time", np.array(rows)), np.array(rows, int)
    falls = np.flatnonzero(np.diff(time) < 0)
    if len(falls) > 1 and (np.diff(time) <= 0).all():  # a spreadsheet sorted the newest first
        order, falls = order[::-1], falls[:0]
    elif len(falls) > 3 and shuffled(time):
        raise UsageError(
            f"The rows of {sheet.path} are not in the order in which they were written. Give the "
            "file as the monitor wrote it, or sort it by t if the run was never resumed."
        )
    elif len(falls):
        notes.append(f"{sheet.path} was resumed. Its {len(falls) + 1} parts follow one another.")
    step = numbers["length"][order].cumsum()
    named = re.search(r"""env_id["':;,\s]+([\w/:.-]+)""", sheet.preamble)
    env = named[1] if named and named[1] not in ("None", "null") else None
    curve = Curve(
        str(sheet.path), step, numbers["return"][order], int(step.max(initial=0)), env=env
    )
    start = re.search(r"t_start\W+(\d+(\.\d+)?)", sheet.preamble)
    ends = time[order][: min(falls, default=len(time)) + 1] + (float(start[1]) if start else 0)
    return Monitor(sheet.path, curve, ends)


def monitor_runs(monitors: list[Monitor], notes: list[str]) -> list[Curve]:
    """A curve for each file, but one for the numbered files of a vector env."""
    runs: list[list[Monitor]] = []
    for monitor in sorted(monitors, key=lambda monitor: not len(monitor.ends)):
        for run in runs:
            if _same_run(run[0], monitor):
                run.append(monitor)
                break
        else:
            runs.append([monitor])
    for run in runs:
        if len(run) > 1:
            notes.append(
                f"{len(run)} monitor files in {run[0].path.parent} step together, so they are one "
                "run's envs. Seeds each need a folder of their own."
            )
    return [_merged(run) if len(run) > 1 else run[0].curve for run in runs]


def _same_run(a: Monitor, b: Monitor) -> bool:
    """The envs of a run step together: what ends at an earlier step ends at an earlier time."""
    numbered = all(re.fullmatch(_NUMBERED, m.path.name.lower()) for m in (a, b))
    if not numbered or a.path.parent != b.path.parent or a.curve.env != b.curve.env:
        return False
    if not len(b.ends):
        return True
    ends = np.concatenate([m.ends[:FIRST] for m in (a, b)])
    step = np.concatenate([m.curve.step[: len(m.ends[:FIRST])] for m in (a, b)])
    ends = ends[np.argsort(step, kind="stable")]
    overlap = max(a.ends[0], b.ends[0]) <= min(a.ends[-1], b.ends[-1])
    return bool(overlap and (np.maximum.accumulate(ends) - ends).max() <= SLACK)


def _merged(run: list[Monitor]) -> Curve:
    """With N envs, the run has taken N steps for each that one of them counts."""
    step = np.concatenate([monitor.curve.step for monitor in run]) * len(run)
    returns = np.concatenate([monitor.curve.returns for monitor in run])
    order = np.argsort(step, kind="stable")
    return dataclasses.replace(
        run[0].curve,
        name=str(run[0].path.parent),
        step=step[order],
        returns=returns[order],
        steps=int(step.max(initial=0)),
    )
