"""A saved run: run.json, weights.safetensors, and one CSV a table. See docs/formats.md."""

import contextlib
import csv
import hashlib
import json
import platform
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import safetensors.numpy
import torch

from rlcourse._system.errors import UsageError, first_line
from rlcourse._system.files import scratch_name, writing_to
from rlcourse._system.formats import check_format
from rlcourse._system.imports import check_name, nothing_from
from rlcourse._system.text import decode
from rlcourse._system.version import __version__
from rlcourse.core.named import Named
from rlcourse.runs import journal
from rlcourse.runs.tables import Table, from_csv, layout, to_csv
from rlcourse.runs.weights import KINDS, rebuild, to_arrays

FORMAT = 2
FACTS: dict[str, Any] = {
    "algo": str,
    "config": dict,
    "steps": int,
    "train_seconds": int | float,
    "stopped": str,
    "device": str,
    "versions": dict,
    "factory": str | None,
    "rules": list,
    "resumes": list,
}
_EPISODE_COLUMNS = {"step": "int", "return": "float", "length": "int"}


def library_versions() -> dict[str, str]:
    libraries = {module.__name__: str(module.__version__) for module in (torch, gymnasium, np)}
    return {"rlcourse": __version__, "python": platform.python_version(), **libraries}


def holds_run(folder: Path) -> bool:
    return any((place / "run.json").is_file() for place in (folder / journal.NEXT, folder))


def check_free(folder: Path) -> None:
    """Refuse a folder that a run could not be saved to. Leaves nothing behind."""
    with writing_to(folder):
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            way_out = ", or resume its run" if holds_run(folder) else ""
            raise UsageError(
                f"{folder} already exists and is not empty. Choose a new folder{way_out}."
            )
        absolute = folder.resolve()
        trial = scratch_name(next(p for p in (absolute, *absolute.parents) if p.exists()) / "run")
        trial.mkdir()
        trial.rmdir()


def encode(facts: dict[str, Any], agent: Any, layouts: dict[str, Any]) -> dict[str, bytes]:
    """The weights' file, and run.json."""
    weights = safetensors.numpy.save(to_arrays(agent))
    record = {
        "format": FORMAT,
        **{name: fact for name, fact in facts.items() if fact not in (None, [])},
        "agent": agent.spec,
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
        "tables": layouts,
    }
    text = json.dumps(record, indent=2) + "\n"
    return {"weights.safetensors": weights, "run.json": text.encode()}


def write_run(folder: Path, facts: dict[str, Any], agent: Any, tables: dict[str, Table]) -> Path:
    check_free(folder)
    if odd := [name for name in tables if not name.isidentifier()]:
        raise UsageError(f"Table name {odd[0]!r} must be letters, digits and underscores.")
    files = {f"{name}.csv": to_csv(table).encode() for name, table in tables.items()}
    files |= encode(facts, agent, {name: layout(table) for name, table in tables.items()})

    # A new folder appears whole, by one rename. One that exists may be somebody's working
    # directory or a mount, so it stays and is filled, run.json last.
    exists = folder.exists()
    scratch = scratch_name(folder / "run" if exists else folder)
    with writing_to(folder):
        try:
            scratch.mkdir(parents=True)
            for name, content in files.items():
                (scratch / name).write_bytes(content)
            if exists:
                for name in files:
                    (scratch / name).rename(folder / name)
            else:
                scratch.rename(folder)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    return folder


def read_run(folder: Path, imports: bool, strict: bool) -> tuple[str, dict[str, Any]]:
    """The kind of its agent, and the fields of a `Run`. See `Run.load`."""
    if not holds_run(folder):
        if (folder / "sweep.json").exists():
            raise UsageError(f"{folder} is a sweep. Name one of its runs, or repeat its command.")
        problem = "holds no run.json" if folder.is_dir() else "is not a folder"
        raise UsageError(f"{folder} {problem}. Give the folder that `rlcourse train` wrote.")
    while True:
        text = journal.read(folder, "run.json")
        try:
            return _read(folder, text, imports, strict)
        except UsageError:
            if journal.read(folder, "run.json") == text:  # or else it is training, and has saved
                raise


def _read(folder: Path, text: bytes, imports: bool, strict: bool) -> tuple[str, dict[str, Any]]:
    with _reading(folder / "run.json"):
        record = {"factory": None, "rules": [], "resumes": []} | json.loads(text)
        check_format(record["format"], FORMAT, folder)
        facts = {name: _typed(record, name, kind) for name, kind in FACTS.items()}
        _typed(facts["config"], "env", str | None)
        _typed(facts["config"], "seed", int)
        digest, layouts = record["weights_sha256"], _typed(record, "tables", dict)
        if not _EPISODE_COLUMNS.items() <= dict(layouts["episodes"]["columns"]).items():
            raise ValueError("the episodes table lacks a column")
        if not all(name.isidentifier() for name in layouts):
            raise ValueError("a table's name is not a plain word")
    with _reading(folder / "weights.safetensors") as path:
        weights = journal.read(folder, path.name)
        if hashlib.sha256(weights).hexdigest() != digest:
            raise ValueError("its checksum is not the one in run.json")
    with _reading(folder / "run.json"):
        spec, agent = record["agent"], None
        if spec["kind"] not in KINDS:
            raise ValueError("its agent is of an unknown kind")
        if imports and "network" in spec:
            import_class(Named.of("network", spec["network"]), torch.nn.Module, folder)
        if imports or "network" not in spec:
            agent = rebuild(spec, safetensors.numpy.load(weights))
    tables, growing = {}, facts["stopped"] == "running"
    for name, expected in layouts.items():
        try:
            with _reading(folder / f"{name}.csv") as path:
                content = decode(journal.read(folder, path.name), path)
                tables[name] = from_csv(content, expected, growing)
        except UsageError:
            if strict or journal.read(folder, "run.json") != text:
                raise
            print(f"{path} is not as the run wrote it. Going on without it.", file=sys.stderr)
    places = {"_folder": folder, "_checkpoint": record.get("checkpoint")}
    return spec["kind"], facts | places | {"agent": agent, "tables": tables}


def import_class(named: Named, base: type, folder: Path) -> None:
    """Import a class that the run in `folder` names, if that is safe."""
    check_name(named.name.partition(":")[0], folder)
    with nothing_from(folder):
        named.find(base)


def _typed(record: dict[str, Any], name: str, kind: Any) -> Any:
    if not isinstance(record[name], kind):
        raise ValueError(f"{name!r} has the wrong type")
    return record[name]


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[Path]:
    """Turn whatever a damaged file makes a parser raise into one line that names the file."""
    try:
        yield path
    except UsageError:
        raise
    except (
        OSError,
        ValueError,
        OverflowError,
        LookupError,
        TypeError,
        RuntimeError,
        AssertionError,
        csv.Error,
    ) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else first_line(error)
        cause = (error.strerror or cause) if isinstance(error, OSError) else cause
        raise UsageError(f"{path} is damaged: {cause}. Restore it, or train again.") from error
