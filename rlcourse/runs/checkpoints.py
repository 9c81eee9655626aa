"""The folder checkpoint/ of a run: all that resuming needs besides the weights.

No file in it ever changes. run.json names those that count, so replacing that switches to a new
checkpoint at one stroke. A replay is stored in pieces, each with the rows that were new.
"""

import contextlib
import functools
import uuid
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch

from rlcourse._system.errors import UsageError, first_line
from rlcourse.runs import state
from rlcourse.runs.journal import write_durably


class Checkpoints:
    """Saves and restores what a loop hands to `keep`.

    Attributes:
        record: For run.json, or None before the first. It has the `step`, the file of the `state`,
            and under `pieces` each replay's files, oldest first, with their counts of rows.
        restored: In words, what `keep` found stored.
    """

    def __init__(self, run: Path, record: dict[str, Any] | None, device: torch.device) -> None:
        self.folder, self._device = run / "checkpoint", device
        self.record = record if self.folder.is_dir() else None  # it may be deleted, to save space
        self.restored: dict[str, str] = {}
        self._things: dict[str, Any] = {}
        self._counts, self._saved_rows = Counter[str](), dict[str, int]()

    @functools.cached_property
    def _stored(self) -> state.Arrays:
        return self._load(self.record["state"]) if self.record else {}

    def keep(self, *things: Any, **by_name: Any) -> None:
        for name, thing in (state.named(things, self._counts) | by_name).items():
            self._things[name] = thing
            with self._reading():
                self._restore(name, thing)

    def _restore(self, name: str, thing: Any) -> None:
        kind, prefix = name.partition(".")[0], f"{name}/"
        own = {k.removeprefix(prefix): x for k, x in self._stored.items() if k.startswith(prefix)}
        if own:
            state.restore(thing, own)
            self.restored[kind] = kind
        elif self.record and (pieces := self.record["pieces"].get(name)):
            for file, _ in pieces:
                state.add_rows(thing, self._load(file), self._device)
            self._saved_rows[name] = thing.added
            self.restored[kind] = f"{kind} ({len(thing):,} rows)"

    def prepare(self, step: int) -> tuple[dict[str, Any] | None, dict[str, int]]:
        """Write a new checkpoint's files. Once run.json names them, give the result to `adopt`."""
        replays = {k: x for k, x in self._things.items() if k.startswith("replay.") and x.added}
        others = {k: x for k, x in self._things.items() if not k.startswith("replay.")}
        arrays = {
            f"{name}/{key}": array
            for name, thing in others.items()
            for key, array in state.arrays_of(thing).items()
        }
        if any(np.isnan(array).any() for array in arrays.values()):
            return self.record, self._saved_rows  # the last one was better
        pieces = {name: self._pieces(name, replay) for name, replay in replays.items()}
        record = {"step": step, "state": self._write("state", arrays), "pieces": pieces}
        return record, {name: replay.added for name, replay in replays.items()}

    def adopt(self, record: dict[str, Any] | None, saved_rows: dict[str, int]) -> None:
        self.record, self._saved_rows, self._stored = record, saved_rows, {}
        if record:
            pieces = (file for files in record["pieces"].values() for file, _ in files)
            needed = {record["state"], *pieces}
            for kind in ("state", "rows"):
                for path in self.folder.glob(f"{kind}-{'?' * 12}.safetensors"):
                    if path.name not in needed:
                        path.unlink()

    def _pieces(self, name: str, replay: Any) -> list[Any]:
        pieces = list(self.record["pieces"].get(name, [])) if self.record else []
        if count := min(replay.added - self._saved_rows.get(name, 0), len(replay)):
            pieces.append([self._write("rows", state.newest_rows(replay, count)), count])
        while sum(count for _, count in pieces[1:]) >= replay.capacity:
            del pieces[0]
        return pieces

    def _write(self, kind: str, arrays: state.Arrays) -> str:
        name = f"{kind}-{uuid.uuid4().hex[:12]}.safetensors"
        write_durably(self.folder / name, safetensors.numpy.save(arrays))
        return name

    def _load(self, file: str) -> state.Arrays:
        return safetensors.numpy.load((self.folder / Path(file).name).read_bytes())

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except UsageError:
            raise
        except Exception as error:  # whatever a damaged file makes a parser raise
            raise UsageError(
                f"{self.folder} is damaged: {first_line(error)}. Restore it, or delete it to "
                "resume from the weights alone."
            ) from error
