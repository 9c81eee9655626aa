"""Learning curves from other tools: Stable-Baselines3's monitor files, and plain CSVs."""

import csv
import dataclasses
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rlcourse.core.errors import UsageError, first_line
from rlcourse.core.sheets import HEADER_WITHIN, possible_headers, sheet_text
from rlcourse.runs.curve_numbers import read_numbers
from rlcourse.runs.curves import Curve

MAX_BYTES = 20_000_000  # of all the files of one set
MAX_RUNS = 200

# A column's usual names, the best first, in lower case and with letters only.
_NAMES = {
    "step": "step steps timestep timesteps totaltimesteps timetotaltimesteps totalsteps globalstep "
    "envstep envsteps numtimesteps timestepstotal frame frames",
    "return": "return returns episodereturn episodicreturn chartsepisodicreturn epreturn "
    "meanreturn averagereturn episodereward epreward totalreward meanreward averagereward "
    "episodereturnmean episoderewardmean eprewmean rollouteprewmean reward rewards score r value",
    "length": "l length episodelength episodiclength eplen",
    "time": "t",
    "run": "run runid trial",
    "seed": "seed",
    "algo": "algo algorithm method",
    "env": "env envid environment",
}
_LABELS: tuple[str, ...] = ("run", "seed", "algo", "env")


class _Sheet(NamedTuple):
    """The text above a file's header, and the columns that matter by their role."""

    preamble: str
    numbers: dict[str, np.ndarray]
    labels: dict[str, list[str]]


def read_files(paths: Sequence[Path], notes: list[str]) -> list[Curve]:
    """The runs in these files. What had to be assumed is added to `notes`."""
    if sum(path.stat().st_size for path in paths) > MAX_BYTES:
        raise UsageError(
            f"The CSV files of one set may hold {MAX_BYTES // 10**6} MB together, and {paths[0]}"
            f"{' and the rest hold' if paths[1:] else ' holds'} more. Keep every tenth row."
        )
    curves: list[Curve] = []
    parts: dict[Path, list[tuple[Curve, float, float]]] = {}
    for path in paths:
        sheet = _read_sheet(path)
        found = _curves(str(path), sheet, notes)
        numbered = re.fullmatch(r"\d+\.monitor\.csv", path.name.lower())
        start = re.search(r"t_start\W+(\d+(\.\d+)?)", sheet.preamble)
        if numbered and len(found) == 1 and "time" in sheet.numbers:
            began = float(start[1]) if start else 0.0
            ended = began + sheet.numbers["time"].max(initial=0)
            parts.setdefault(path.parent, []).append((found[0], began, ended))
        else:
            curves += found
    for folder, group in parts.items():
        pieces, starts, ends = zip(*group, strict=True)
        # Files that were written one after another are seeds that happen to be named by number.
        stops = [end for end, piece in zip(ends, pieces, strict=True) if piece.steps]
        if len(pieces) > 1 and max(starts) <= min(stops, default=np.inf):
            curves.append(_merged(str(folder), pieces))
            notes.append(f"The {len(pieces)} monitor files in {folder} are one run's envs.")
        else:
            curves += pieces
    return curves


def _merged(name: str, pieces: Sequence[Curve]) -> Curve:
    """N envs step together, so the run has taken N steps for each that one of them counts."""
    step = np.concatenate([piece.step for piece in pieces]) * len(pieces)
    returns = np.concatenate([piece.returns for piece in pieces])
    order = np.argsort(step, kind="stable")
    return Curve(name, step[order], returns[order], int(step.max(initial=0)), env=pieces[0].env)


def _curves(name: str, sheet: _Sheet, notes: list[str]) -> list[Curve]:
    """One curve, or one for each label that the file's run and seed columns hold."""
    groups: dict[tuple[str, ...], list[int]] = {}
    for row in range(len(sheet.numbers["return"])):
        groups.setdefault(tuple(cells[row] for cells in sheet.labels.values()), []).append(row)
    if len(groups) > MAX_RUNS:
        raise UsageError(f"{name} holds {len(groups):,} runs, and a set may have {MAX_RUNS}.")
    named = re.search(r"""env_id["':;,\s]+([\w/:.-]+)""", sheet.preamble)
    env = named[1] if named and named[1] not in ("None", "null") else None
    whole = Curve(name, np.empty(0), np.empty(0), 0, env=env)

    curves = []
    for key, rows in groups.items():
        labels = {role: cell for role, cell in zip(sheet.labels, key, strict=True) if cell}
        column = {role: values[rows] for role, values in sheet.numbers.items()}
        clock = column.get("step", column.get("time", np.array(rows)))
        order = np.argsort(clock, kind="stable")
        if not labels and (np.diff(clock) < 0).any():
            notes.append(
                f"The rows of {name} are out of order, and were sorted as one run. If it holds "
                "several, add a column named seed."
            )
        step = column["step"][order] if "step" in column else column["length"][order].cumsum()
        which = ", ".join(f"{role} {labels[role]}" for role in ("run", "seed") if role in labels)
        curves.append(
            dataclasses.replace(
                whole,
                name=f"{name} ({which})" if which else name,
                step=step,
                returns=column["return"][order],
                steps=int(step[-1]),
                algo=labels.get("algo", "").lower() or None,
                env=labels.get("env", env),
                seed=re.sub(r"[.,]0+$", "", labels.get("seed", "")) or None,
            )
        )
    return curves or [whole]


def _read_sheet(path: Path) -> _Sheet:
    lines = io.StringIO(sheet_text(path), None).readlines()
    try:
        top, delimiter, header, places = _find_header(path, lines)
        reader = csv.reader(lines[top + 1 :], delimiter=delimiter, skipinitialspace=True)
        cells: dict[str, list[str]] = {role: [] for role in places}
        line_numbers = []
        for raw in reader:
            row, line = [cell.strip() for cell in raw], top + 1 + reader.line_num
            if not any(row) or row == header or row[0].startswith("# "):
                continue
            if any(row[len(header) :]) or len(row) <= max(places.values()):
                raise UsageError(
                    f"{path}, line {line}: the row has {len(row)} cells, and the header has "
                    f"{len(header)}. Correct or remove that line."
                )
            # A logger leaves the return empty where it reports something else. Without a column
            # of steps, though, skipping an episode would shift all the later ones.
            if row[places["return"]] or "step" not in places:
                line_numbers.append(line)
                for role, place in places.items():
                    cells[role].append(row[place])
    except csv.Error as error:
        raise UsageError(f"{path} is no CSV file: {first_line(error)}.") from error
    labels = {role: cells.pop(role) for role in _LABELS if role in cells}
    for role in ("run", "seed"):
        # Merged cells are saved like this. The unnamed rows of all runs would pass for one run.
        if any(names := labels.get(role, [])) and "" in names:
            raise UsageError(
                f"{path}, line {line_numbers[names.index('')]}: the {role} is empty. "
                "Fill it in on every row."
            )
    numbers = read_numbers(cells, line_numbers, delimiter, str(path))
    return _Sheet("".join(lines[:top]), numbers, labels)


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str], dict[str, int]]:
    """The header's line, the delimiter, its cells, and the place of each column by role."""
    for top, delimiter, row in possible_headers(lines):
        words = [re.sub(r"[^a-z]", "", cell.lower()) for cell in row]
        places = {}
        for role, names in _NAMES.items():
            if word := next((name for name in names.split() if name in words), None):
                places[role] = words.index(word)
        if "return" not in places or not places.keys() & {"step", "length"}:
            continue
        if words.count(words[places["return"]]) > 1:
            raise UsageError(
                f"{path}, line {top + 1}: several columns hold returns. Keep one, and tell "
                "the runs apart in a column named seed."
            )
        if "step" in places:
            places = {r: place for r, place in places.items() if r not in ("length", "time")}
        return top, delimiter, [cell.strip() for cell in row], places
    raise UsageError(
        f"{path} has no header that names a step and a return in its first {HEADER_WITHIN} lines. "
        "Give a Stable-Baselines3 monitor.csv, or a CSV with the columns step (env steps, not "
        "episodes) and return. Several runs go one below another, with a column named seed."
    )
