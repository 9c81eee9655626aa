"""Logs with a column of steps: progress files, TensorBoard's and W&B's exports, plain CSVs."""

import dataclasses
import re

import numpy as np

from rlcourse._system.errors import UsageError
from rlcourse.logs.columns import (
    LENGTHS,
    STEPS,
    WINDOWS,
    Columns,
    among,
    is_evaluation,
    key,
    places,
    quoted,
    return_places,
)
from rlcourse.logs.order import in_order
from rlcourse.logs.sheets import OR_LEAVE_OUT, Sheet
from rlcourse.runs.curves import ENV_STEPS, ROWS, Curve

MAX_RUNS = 200
_RANGE = ("__MIN", "__MAX")
# Columns that part the rows of one file into runs.
_LABELS = {
    "run": "run runid trial",
    "seed": "seed",
    "algo": "algo algorithm method",
    "env": "env envid environment",
    "phase": "phase split mode tag",
}


def table_curves(sheet: Sheet, columns: Columns, notes: list[str]) -> list[Curve]:
    """One curve, or one for each label that the file's run and seed columns hold."""
    y, metric = _returns(sheet, columns)
    x, summed = _steps(sheet, columns)
    # Without a column of steps, skipping an episode would shift all the later ones.
    rows = list(range(len(sheet.rows))) if summed else _filled(sheet, y, metric)
    roles = {"length" if summed else "step": x, "return": y}
    steps, returns = sheet.numbers(roles, rows).values()
    curves = []
    for labels, own in _runs(sheet, rows):
        which = ", ".join(f"{role} {labels[role]}" for role in ("run", "seed") if role in labels)
        name = f"{sheet.path} ({which})" if which else str(sheet.path)
        if summed:
            own = _by_episode(sheet, rows, own)
            step = steps[own].cumsum()
        else:
            sure = bool(places(sheet.header, columns.x) or among(sheet.header, LENGTHS))
            lines = [sheet.lines[rows[i]] for i in own]
            own = own[in_order(steps[own], sheet.header[x], sure, name, lines, notes)]
            step = steps[own]
        curve = _curve(name, step, returns[own], metric)
        curves.append(
            dataclasses.replace(
                curve,
                algo=labels.get("algo", "").lower() or None,
                env=labels.get("env") or _cleanrl_env(sheet.path.name),
                seed=re.sub(r"[.,]0+$", "", labels.get("seed", "")) or None,
                evaluation=curve.evaluation or is_evaluation(labels.get("phase", "")),
                axis=ENV_STEPS if summed else _axis(sheet.header[x], step),
            )
        )
    return curves


def is_wandb(sheet: Sheet) -> bool:
    return any(" - " in name and name.upper().endswith("__MIN") for name in sheet.header) or (
        key(sheet.header[0]) in STEPS.split() and all(" - " in name for name in sheet.header[1:])
    )


def wandb_curves(sheet: Sheet, columns: Columns, notes: list[str]) -> list[Curve]:
    """A chart's export: its x axis, then "RUN - METRIC" with __MIN and __MAX for each line."""
    header = sheet.header
    split = {i: name.rpartition(" - ") for i, name in enumerate(header) if " - " in name}
    lines = {i: (run, m) for i, (run, _, m) in split.items() if m[-5:].upper() not in _RANGE}
    metrics = list(dict.fromkeys(metric for _, metric in lines.values()))
    columns.seen += metrics
    axes = [name for name in header if " - " not in name]
    chosen = [i for i in places(header, columns.y) if i in lines]
    if not chosen and len(found := return_places(metrics, columns.y)) == 1:
        chosen = [i for i, (_, metric) in lines.items() if metric == metrics[found[0]]]
    if not chosen:
        raise UsageError(f"{sheet.path} charts {quoted(metrics)}. Name the return with --y.")
    if len(found := places(axes, columns.x) or among(axes, STEPS)) != 1:
        raise UsageError(
            f"{sheet.path} is charted over {quoted(axes)}. If that counts env steps, name it with "
            "--x. If not, export the chart with env steps as its x axis."
        )
    x = header.index(axes[found[0]])
    if header[x] == "Step" and not columns.x:
        notes.append(
            f"The Step of {sheet.path} is taken for env steps. W&B counts calls of log in it, "
            "unless the script gives step=."
        )
    curves = []
    for y in chosen:
        run, metric = lines[y]
        rows = _filled(sheet, y, metric)
        ends = [i for end in _RANGE for i in places(header, header[y] + end)]
        # W&B names a group "KEY: VALUE", and gives the range of its runs beside their mean.
        if ": " in run and any(len({sheet.rows[r][i] for i in ends}) > 1 for r in rows):
            raise UsageError(
                f"{sheet.path}: {run!r} is the mean of a group of runs, and no seed. "
                "Export the chart with grouping turned off."
            )
        step, returns = sheet.numbers({"step": x, "return": y}, rows).values()
        order = np.argsort(step, kind="stable")
        curve = _curve(f"{sheet.path} ({run})", step[order], returns[order], metric)
        curves.append(
            dataclasses.replace(curve, env=_cleanrl_env(run), axis=_axis(header[x], step))
        )
    return curves


def _filled(sheet: Sheet, y: int, metric: str) -> list[int]:
    """The rows with a return. Loggers of means write nan where no episode has ended."""
    empty = ("",) if WINDOWS.get(key(metric)) in (1, None) else ("", "nan")
    return [i for i, row in enumerate(sheet.rows) if row[y].lower() not in empty]


def _curve(name: str, step: np.ndarray, returns: np.ndarray, metric: str) -> Curve:
    evaluation = is_evaluation(metric)
    return Curve(
        name,
        step,
        returns,
        int(step.max(initial=0)),
        window=1 if evaluation else WINDOWS.get(key(metric)),
        evaluation=evaluation,
    )


def _axis(column: str, step: np.ndarray) -> str:
    """Whatever its name, a column that rises by 1 a row does not count env steps."""
    gaps = np.diff(np.unique(step))
    named = re.search("episode|epoch|iter|update", key(column)) and "step" not in key(column)
    return ROWS if named or (len(gaps) and np.median(gaps) == 1) else ENV_STEPS


def _returns(sheet: Sheet, columns: Columns) -> tuple[int, str]:
    """The column of returns, and the name of what it holds."""
    keys = {key(name) for name in sheet.header if name}
    found = return_places(sheet.header, columns.y)
    if (keys == {"step", "value"} or keys >= {"walltime", "step", "value"}) and (
        not found or found == among(sheet.header, "value")
    ):
        # TensorBoard's export names the scalar in the file's name, or nowhere.
        _, tagged, tag = sheet.path.stem.rpartition("-tag-")
        tag = re.sub(r" ?\(\d+\)$", "", tag)  # as a browser numbers downloads
        if tagged and not found and not re.search("rew|ret|score", tag.lower()):
            raise UsageError(
                f"{sheet.path} charts {tag!r}. If that is a return, give --y Value. {OR_LEAVE_OUT}"
            )
        if not tagged:
            tag = "ep_rew_mean" if "eprewmean" in key(tag) else "value"
        return among(sheet.header, "value")[0], tag
    if len(found) != 1:
        raise sheet.question("has several columns of returns" if found else "is in no known format")
    return found[0], sheet.header[found[0]]


def _steps(sheet: Sheet, columns: Columns) -> tuple[int, bool]:
    """The column of steps, and whether it holds lengths that add up to them."""
    header = sheet.header
    for found, summed in (
        (places(header, columns.x), False),
        (places(header, columns.lengths), True),
        (among(header, STEPS), False),
        (among(header, LENGTHS), True),
    ):
        if len(found) == 1:
            return found[0], summed
        if found:
            raise sheet.question("has several columns of steps")
    raise sheet.question("has no known column of env steps")


def _runs(sheet: Sheet, rows: list[int]) -> list[tuple[dict[str, str], np.ndarray]]:
    """Each run's labels, and its places in `rows`."""
    found = {role: among(sheet.header, names) for role, names in _LABELS.items()}
    columns = {role: places[0] for role, places in found.items() if places}
    for role in columns.keys() & {"run", "seed"}:
        # Merged cells are saved like this. The unnamed rows of all runs would pass for one run.
        if 0 < len(empty := [r for r in rows if not sheet.rows[r][columns[role]]]) < len(rows):
            raise UsageError(
                f"{sheet.path}, line {sheet.lines[empty[0]]}: the {role} is empty. "
                "Fill it in on every row."
            )
    groups: dict[tuple[str, ...], list[int]] = {}
    for place, row in enumerate(rows):
        groups.setdefault(tuple(sheet.rows[row][i] for i in columns.values()), []).append(place)
    if len(groups) > MAX_RUNS:
        raise UsageError(f"{sheet.path} holds {len(groups):,} runs, and a set may have {MAX_RUNS}.")
    runs = [
        ({role: cell for role, cell in zip(columns, cells, strict=True) if cell}, np.array(own))
        for cells, own in groups.items()
    ]
    phases = {labels.get("phase", "") for labels, _ in runs}
    if len(training := sorted(phase for phase in phases if not is_evaluation(phase))) > 1:
        name = sheet.header[columns["phase"]]
        raise UsageError(f"{sheet.path} mixes {quoted(training)} in {name!r}. Keep one of them.")
    return runs or [({}, np.empty(0, int))]


def _by_episode(sheet: Sheet, rows: list[int], own: np.ndarray) -> np.ndarray:
    """Lengths add up in the order of the file, unless a column numbers the episodes."""
    for place in among(sheet.header, "episode"):
        cells = [sheet.rows[rows[i]][place] for i in own]
        if all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells):
            return own[np.argsort([float(cell) for cell in cells])]
    return own


def _cleanrl_env(name: str) -> str | None:
    """CleanRL names a run ENV__SCRIPT__SEED__TIME."""
    found = re.search(r"([A-Za-z0-9]+-v\d+)__", name)
    return found[1] if found else None
