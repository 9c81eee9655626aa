"""Examining a script: one watched run, then its twins, all within a limit of time."""

import contextlib
import dataclasses
import math
import os
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from rlcourse._system import confinement
from rlcourse._system.errors import UsageError, unknown
from rlcourse._system.words import counted
from rlcourse.doctor.catalogue import KINDS
from rlcourse.doctor.diagnosis import Diagnosis
from rlcourse.doctor.probe.experiments.endings import judge_endings
from rlcourse.doctor.probe.experiments.plans import Record, Watched
from rlcourse.doctor.probe.experiments.pool import Twins
from rlcourse.doctor.probe.verdicts import Verdicts
from rlcourse.doctor.refusals import UNCONFINED, refusal
from rlcourse.doctor.script_runs import Runs

SHORTEST, LONGEST = 3, 3600
TO_REPORT, TO_TIDY = 0.7, 0.8  # seconds that are kept back
_ENDS = {
    "finished": "It ran to its end.",
    "crashed": "",
    "enough": "That was enough, so it was stopped.",
    "time": "Then its share of the time was up.",
}


def examine(
    script: str | os.PathLike[str],
    args: Sequence[str] = (),
    *,
    seconds: float = 60,
    yes: bool = False,
) -> Diagnosis:
    """Run `python script *args` for a short while, and look for silent bugs.

    It takes at most `seconds` in all. The script runs in a copy of its project, and writes that
    would reach real files are refused. On a system that cannot do that, it runs only with `yes`.
    """
    deadline, path = time.time() + checked_seconds(seconds) - TO_TIDY, checked_script(script)
    if isinstance(args, str):
        raise UsageError(f"Give the script's arguments as a list, such as {args.split()}.")
    if not (yes or confinement.available()):
        raise UsageError(f"{UNCONFINED} To run it all the same, pass yes=True.")
    with (
        tempfile.TemporaryDirectory(prefix="rlcourse-", ignore_cleanup_errors=True) as scratch,
        contextlib.closing(Runs(Path(scratch).resolve(), path, list(map(str, args)))) as runs,
    ):
        run = runs.start(deadline=deadline - TO_REPORT)
        while not run.done and time.time() < deadline:
            time.sleep(0.02)
        watched = run.answer() or _unanswered(run.child.status)
        refused = watched.crash and refusal(watched.crash, run.child.output(), run.copy)
        say, record = watched.verdicts, watched.record
        twins = Twins(runs, record, deadline)
        judge_endings(record, twins, say)
    findings, checked, not_checked = say.ranked()
    findings = [dataclasses.replace(f, file=run.with_real_paths(f.file, path)) for f in findings]
    stopped, crash = watched.stopped, watched.crash and run.with_real_paths(watched.crash, path)
    output, ending = run.with_real_paths(run.child.output(), path), _ENDS[stopped]
    if refused:
        output += f"{crash}\n"
        stopped, crash, ending = "refused", None, run.with_real_paths(refused, path)
    summary = f"Watched {path.name} for {record.steps:,} env steps and "
    summary += f"{record.updates:,} optimizer steps. {ending}".strip()
    if count := len(twins.outcomes):
        summary += f" {counted(count, 'twin run')} followed."
    return Diagnosis(findings, checked, not_checked, summary, stopped, crash, output)


def assert_healthy(
    script: str | os.PathLike[str],
    args: Sequence[str] = (),
    *,
    seconds: float = 60,
    require: Iterable[str] = (),
    allow: Iterable[str] = (),
    yes: bool = False,
) -> Diagnosis:
    """For a test: fail, with the report, if `script` crashes or has a bug, or nothing was checked.

    The kinds in `require` must have been checked, and bugs of the kinds in `allow` are let pass.
    """
    __tracebackhide__ = True
    required, allowed = _kinds(require), _kinds(allow)
    report = examine(script, args, seconds=seconds, yes=yes)
    faults = [f"it has the bug {kind}" for kind in report.bugs if kind not in allowed]
    faults += [f"{kind} was not checked" for kind in required if kind in report.not_checked]
    if report.crash is not None:
        faults.append("it crashed")
    if not report.checked:
        faults.append("nothing was checked")
    if faults:
        raise AssertionError(f"{Path(script).name}: {', and '.join(faults)}.\n\n{report}")
    return report


def checked_seconds(seconds: float) -> float:
    if not (
        isinstance(seconds, int | float)
        and math.isfinite(seconds)
        and SHORTEST <= seconds <= LONGEST
    ):
        raise UsageError(f"seconds must be from {SHORTEST} to {LONGEST}, not {seconds}.")
    return seconds


def checked_script(script: str | os.PathLike[str]) -> Path:
    path = Path(script).expanduser()
    if path.suffix.lower() == ".ipynb":
        raise UsageError(
            "In a notebook, put the training inside `with rlcourse.doctor.watch() as report:`."
        )
    if not path.is_file():
        what = "is a folder" if path.is_dir() else "does not exist"
        raise UsageError(f"{path} {what}. Name the Python file that trains your agent.")
    return path.resolve()


def _kinds(names: Iterable[str]) -> list[str]:
    kinds = [names] if isinstance(names, str) else list(names)
    for kind in kinds:
        if kind not in KINDS:
            raise unknown("kind", kind, KINDS)
    return kinds


def _unanswered(status: int | None) -> Watched:
    """The child was still starting or stuck in compiled code, or it died with no traceback."""
    if status is None:
        why = "time ran out before the script could be looked at. Raise --seconds"
        return Watched(Verdicts(reasons=dict.fromkeys(KINDS, why)), Record(), "time")
    why = "the script's process ended without a word"
    crash = f"Its process ended abruptly, with status {status}."
    return Watched(Verdicts(reasons=dict.fromkeys(KINDS, why)), Record(), "crashed", crash)
