"""From whatever the user names to the curves that it holds."""

import dataclasses
import glob
import itertools
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from rlcourse._system.errors import UsageError
from rlcourse._system.words import listed
from rlcourse.logs.columns import Columns, is_evaluation
from rlcourse.logs.files import read_files
from rlcourse.runs.curves import Curve
from rlcourse.runs.run import Run

DEPTH = 3  # folders below the one that is given
_PROGRESS = ("progress.csv", "progress.txt")
# What a pattern such as runs/* picks up on the way: pictures, models, and a sweep's own record.
_NO_LOGS = (".json", ".png", ".svg", ".pdf", ".gif", ".zip", ".pkl", ".pt", ".yml")


def find_curves(source: Any, columns: Columns, notes: list[str]) -> list[Curve]:
    """Read a Run, a path, a glob pattern, anything with `.runs`, or a list of those."""
    found = list(_found(source, notes))
    paths = list({p.resolve(): p for p in found if isinstance(p, Path)}.values())
    if repeats := sum(isinstance(p, Path) for p in found) - len(paths):
        notes.append(f"{repeats} of the paths repeat another. Each counts once.")
    curves = [curve for curve in found if isinstance(curve, Curve)]
    curves += [
        Curve.of(Run.load(path, imports=False), str(path)) for path in paths if path.is_dir()
    ]
    files = _one_log_each([path for path in paths if not path.is_dir()], notes)
    return curves + _read(files, columns, notes)


def _read(files: list[Path], columns: Columns, notes: list[str]) -> list[Curve]:
    curves = read_files([path for path in files if not _of_evaluation(path)], columns, notes)
    evaluations = read_files([path for path in files if _of_evaluation(path)], columns, notes)
    return curves + [dataclasses.replace(c, evaluation=True, window=1) for c in evaluations]


def find_by_source(
    paths: list[Path], columns: Columns, notes: list[str]
) -> tuple[list[Curve], list[str]]:
    """The curves, and for each the folder or pattern that it came from, or else its own name."""
    paths = [path for path in paths if not _is_no_log(path)] or paths
    # Files are read together, for they may be the envs of one run.
    curves = _read([path for path in paths if path.is_file()], columns, notes)
    files = [str(path) for path in paths]
    sources = [next((f for f in files if c.name.startswith(f"{f} (")), c.name) for c in curves]
    for path in (path for path in paths if not path.is_file()):
        found = find_curves(path, columns, notes)
        curves, sources = curves + found, sources + [str(path)] * len(found)
    return curves, sources


def _found(source: Any, notes: list[str]) -> Iterator[Curve | Path]:
    """Curves, the folders of saved runs, and logs."""
    if isinstance(source, Curve):
        yield source
    elif isinstance(source, Run):
        yield Curve.of(source)
    elif isinstance(source, str | os.PathLike):
        yield from _at(Path(source).expanduser(), notes)
    elif hasattr(source, "runs"):
        notes += _missing([job.status for job in getattr(source, "jobs", ())], "the sweep")
        yield from _found(list(source.runs), notes)
    elif isinstance(source, Iterable) and not isinstance(source, dict | bytes):
        items = list(source)
        for item in items:
            if not (len(items) > 1 and isinstance(item, str | Path) and _is_no_log(Path(item))):
                yield from _found(item, notes)
            elif Path(item).name == "sweep.json":
                notes += _missing(_states(Path(item)), str(Path(item).parent))
    else:
        raise UsageError(
            f"Give runs, paths or a sweep's result to compare, not {type(source).__name__}."
        )


def _is_no_log(path: Path) -> bool:
    return path.suffix.lower() in _NO_LOGS and path.is_file()


def _at(path: Path, notes: list[str]) -> Iterator[Curve | Path]:
    if path.name == "episodes.csv" and path.is_file() and (path.parent / "run.json").is_file():
        yield path.parent  # which also knows the env and the settings
    elif path.is_file():
        yield path
    elif path.is_dir():
        if not (inside := _inside(path, DEPTH, notes)):
            if (path / "sweep.json").is_file():
                going = (path / ".running").is_dir()
                way_out = (
                    f"Those in progress are in {path / '.running'}." if going else "Run it again."
                )
                raise UsageError(f"The sweep in {path} has no finished run. {way_out}")
            raise UsageError(f"{path} holds no runs and no logs. Give the folder that does.")
        yield from inside
    elif matches := sorted(glob.glob(str(path))):  # noqa: PTH207 (the pattern may be absolute)
        yield from _found([match for match in matches if Path(match).exists()], notes)
    else:
        raise UsageError(
            f"{path} is not a folder or a file. Give a run, a log, or a folder of them."
        )


def _inside(folder: Path, depth: int, notes: list[str]) -> list[Path]:
    """A folder's saved runs, or else its logs, or else those of the folders in it."""
    if (folder / "run.json").is_file():
        return [folder]
    entries = [path for path in folder.iterdir() if not path.name.startswith(".")]
    entries.sort(key=lambda p: (p.name.rstrip("0123456789"), len(p.name), p.name))
    runs = [path for path in entries if (path / "run.json").is_file()]
    if (folder / "sweep.json").is_file():
        notes += _missing(_states(folder / "sweep.json"), str(folder))
        return runs
    files = [path for path in entries if path.is_file()]
    logs = [p for p in files if p.suffix.lower() in (".csv", ".tsv") or p.name in _PROGRESS]
    if not (runs or logs) and depth:
        logs = [log for p in entries if p.is_dir() for log in _inside(p, depth - 1, notes)]
    return runs or logs + [path for path in files if path.name == "evaluations.npz"]


def _one_log_each(files: list[Path], notes: list[str]) -> list[Path]:
    """Without the further logs of the same runs, which would pass for more seeds."""
    sheets = [path for path in files if path.suffix.lower() != ".npz"]
    # What the paths share says nothing of any one of them.
    levels = zip(*(path.absolute().parent.parts for path in sheets), strict=False)
    shared = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, levels)))
    own = {path: "/".join(path.absolute().parts[shared:]) for path in sheets}
    training = [path for path in sheets if not is_evaluation(own[path])] or sheets
    best: dict[Path, int] = {}
    for path in training:
        best[path.parent] = min(_rank(path), best.get(path.parent, 2))
    kept = {path for path in training if _rank(path) == best[path.parent]}
    if others := [path for path in sheets if path not in kept]:
        notes.append(f"Passed over, as evaluations or further logs of a run: {listed(others, 3)}.")
    return [path for path in files if path not in others]


def _rank(path: Path) -> int:
    """A folder's monitor files have every episode, and its progress file their means."""
    return 0 if path.name.lower().endswith("monitor.csv") else 1 if path.name in _PROGRESS else 2


def _of_evaluation(path: Path) -> bool:
    return path.name.lower().startswith("eval") or path.parent.name.lower() == "eval"


def _states(path: Path) -> list[str]:
    try:
        return [job["status"] for job in json.loads(path.read_bytes())["jobs"].values()]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise UsageError(f"{path} is damaged. Give the runs beside it instead.") from error


def _missing(states: list[str], where: str) -> Iterator[str]:
    """What became of a sweep's jobs that left no run."""
    of = f"of the {len(states)} runs in {where}"
    if count := states.count("failed"):
        yield f"{count} {of} failed. Leaving those out flatters the rest: read their errors."
    if count := states.count("waiting"):
        yield f"{count} {of} did not finish. Run the sweep again to resume it."
