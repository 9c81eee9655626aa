"""A sweep's folder: sweep.json, and a saved run for each finished job. See docs/formats.md.

The runs themselves say what is finished, and each appears by one rename. So whenever the
process is killed, the folder tells the truth. sweep.json adds what no run records: the user's
rules and envs, the failures, and the scores.
"""

import contextlib
import json
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import filelock

from rlcourse._system.errors import UsageError
from rlcourse._system.files import unused_name, write_atomically, writing_to
from rlcourse._system.formats import NewerFormatError, check_format
from rlcourse.runs.run import FINISHED, Run
from rlcourse.runs.storage import holds_run
from rlcourse.sweeps.result import Job, point_of
from rlcourse.sweeps.user_code import SweepCode

FORMAT = 2
RUNNING = ".running"  # holds the runs that are training, each written by its worker
_JOB_NAME = r"(.*_)?seed\d+"


class SweepFolder:
    """The one writer of a sweep's record, and of its finished runs.

    Args:
        about: What the sweep is: "algo", "settings" and "grid" (the names).
        difference: Says how a run differs from one that this sweep would make, or gives None.
    """

    def __init__(
        self,
        path: Path,
        about: dict[str, Any],
        code: SweepCode,
        difference: Callable[[Run], str | None],
    ) -> None:
        self.path, self._about, self._code, self._difference = path, about, code, difference
        self._records: dict[str, dict[str, Any]] = {}

    @contextlib.contextmanager
    def opened(self, jobs: list[Job]) -> Iterator[None]:
        """Hold the folder, and fill in the jobs that it has finished. Refuses another sweep's."""
        if (self.path / "run.json").exists():
            raise UsageError(f"{self.path} holds a single run. Give the sweep a folder of its own.")
        with contextlib.ExitStack() as stack:
            with writing_to(self.path):
                is_new = not self.path.exists()
                self.path.mkdir(parents=True, exist_ok=True)
                stack.enter_context(self._locked())
                found = self._finished_runs()
                for leftover in self.path.glob(".*.tmp"):  # of a save that a kill cut short
                    if re.fullmatch(rf"\.{_JOB_NAME}\.[0-9a-f]{{8}}\.tmp", leftover.name):
                        shutil.rmtree(leftover, ignore_errors=True)
                for job in jobs:
                    self._resume(job, found.get(job.name))
            self._code.warn_of_unknowns()
            self.note(*jobs)  # before any run, so that none is ever without its rules
            try:
                yield
            except UsageError:  # such as a wrong address, which should leave no trace
                if is_new and not run_folders(self.path):
                    stack.close()
                    with contextlib.suppress(OSError):
                        for name in ("sweep.json", ".lock"):
                            (self.path / name).unlink(missing_ok=True)
                        self.path.rmdir()
                raise

    def keep(self, job: Job) -> None:
        if job.run:
            job.folder = job.run.save(self.path / job.name)
            shutil.rmtree(self.path / RUNNING / job.name, ignore_errors=True)
            with contextlib.suppress(OSError):
                (self.path / RUNNING).rmdir()
        self.note(job)

    def note(self, *jobs: Job) -> None:
        self._records |= {j.name: j.record() | {"traceback": j.traceback or None} for j in jobs}
        record = {"format": FORMAT, **self._about, "jobs": self._records}
        with writing_to(self.path):
            write_atomically(self.path / "sweep.json", json.dumps(record, indent=2) + "\n")

    def _locked(self) -> filelock.AcquireReturnProxy:
        """The system holds the lock, so it ends with the process, however that ends."""
        try:
            return filelock.FileLock(self.path / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise UsageError(
                f"Another sweep is running in {self.path}. Wait for it, or choose a new folder."
            ) from None

    def _finished_runs(self) -> dict[str, Run]:
        stored, runs = _read_record(self.path / "sweep.json"), {}
        for folder in run_folders(self.path):
            with contextlib.suppress(UsageError):  # a damaged run is an unfinished one
                runs[folder.name] = Run.load(folder)
        for name, run in runs.items():
            if difference := self._difference(run):
                raise self._taken(f"{name} has {difference}")
            point = point_of(run.config, self._about["grid"])
            if name != Job(point, run.config["seed"]).name:
                raise self._taken(f"{name} is no run of this grid")
        if runs and (reason := self._code.difference(stored, list(runs.values()))):
            raise self._taken(reason)
        self._clear_running(stored)
        if not runs:  # with none to mix with, a sweep that only failed can be mended in place
            stored = {}
        self._about = self._about | self._code.record(stored)
        self._records = stored.get("jobs", {})
        return {name: run for name, run in runs.items() if run.stopped in FINISHED}

    def _clear_running(self, stored: dict[str, Any]) -> None:
        """Leave only the runs that can go on. Going on after a NaN would hide that failure."""
        for folder in filter(holds_run, sorted((self.path / RUNNING).glob("*"))):
            with contextlib.suppress(UsageError):
                run = Run.load(folder)
                same = not (self._difference(run) or self._code.difference(stored, [run]))
                if same and run.stopped != "non-finite":
                    continue
            self._set_aside(folder, "held no run that could go on")

    def _set_aside(self, folder: Path, why: str) -> None:
        aside = folder.rename(unused_name(self.path / ".unfinished"))
        print(f"{folder} {why}. It is now {aside}.", file=sys.stderr)

    def _resume(self, job: Job, run: Run | None) -> None:
        folder = self.path / job.name
        if run:
            job.status, job.run, job.folder, job.resumed = "finished", run, folder, True
            record = self._records.get(job.name, {})
            if record.get("train_seconds") == run.train_seconds:  # the score is this very run's
                score = record.get("eval_return")
                job.eval_return = score if isinstance(score, float) else None
        elif folder.exists():
            self._set_aside(folder, "held no finished run")

    def _taken(self, reason: str) -> UsageError:
        return UsageError(f"{self.path} holds another sweep: {reason}. Choose a new folder.")


def run_folders(path: Path) -> list[Path]:
    """The saved runs directly below `path`, with seed2 before seed10."""
    found = [file.parent for file in path.glob("*/run.json") if file.parent.name[0] != "."]
    return sorted(found, key=lambda p: (p.name.rstrip("0123456789"), len(p.name), p.name))


def _read_record(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    try:
        record = json.loads(path.read_bytes())
        check_format(record["format"], FORMAT, path)
        code = [*record["rules"].values(), *record.get("envs", {}).values()]
        entries = [*(entry.get("parts", {}) for entry in code), *record["jobs"].values()]
        if not all(isinstance(entry, dict) for entry in entries):
            raise TypeError
        return record
    except NewerFormatError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise UsageError(
            f"{path} is damaged. Restore it, or delete it if the sweep had no rule or env of yours."
        ) from None
