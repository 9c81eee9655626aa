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
from rlcourse._system.words import counted, printable
from rlcourse.doctor.catalogue import KINDS
from rlcourse.doctor.diagnosis import Diagnosis
from rlcourse.doctor.inquiries import Inquiries, without_twins
from rlcourse.doctor.interpreters import WAY_OUT, Interpreter, choose
from rlcourse.doctor.merging import with_workers
from rlcourse.doctor.notebooks import python_cells
from rlcourse.doctor.probe import workers
from rlcourse.doctor.probe.programs import IN_CELL, Program
from rlcourse.doctor.probe.verdicts import Verdicts
from rlcourse.doctor.probe.watched import Record, Watched
from rlcourse.doctor.ranking import Finding
from rlcourse.doctor.refusals import UNCONFINED, refusal
from rlcourse.doctor.script_runs import Run, Runs

SHORTEST, LONGEST = 3, 3600
TO_REPORT, TO_TIDY = 1.2, 0.8  # seconds that are kept back
IN_WORKERS = "it needs twin runs, which can repeat training in worker processes only as A3C does it"
_ENDS = {
    "finished": "It ran to its end.",
    "crashed": "",
    "enough": "That was enough, so it was stopped.",
    "time": "Then its share of the time was up.",
}


def examine(
    script: str | os.PathLike[str] | None = None,
    args: Sequence[str] = (),
    *,
    module: str | None = None,
    python: str | os.PathLike[str] | None = None,
    seconds: float = 60,
    yes: bool = False,
) -> Diagnosis:
    """Run `python script *args` for a short while, and look for silent bugs.

    It takes at most `seconds` in all. The script runs in a copy of its project, and writes that
    would reach real files are refused. On a system that cannot do that, it runs only with `yes`.

    Args:
        script: A Python file, or a notebook.
        module: In place of a script, what `python -m` would run.
        python: An interpreter, or its environment's folder. By default it is the active
            environment's, or else the project's, or else this one.
    """
    deadline = time.time() + checked_seconds(seconds) - TO_TIDY
    if not (yes or confinement.available()):
        raise UsageError(f"{UNCONFINED} To run it all the same, pass yes=True.")
    program, interpreter = _requested(script, args, module, python)
    with (
        tempfile.TemporaryDirectory(prefix="rlcourse-", ignore_cleanup_errors=True) as scratch,
        contextlib.closing(Runs(Path(scratch).resolve(), program, interpreter)) as runs,
        contextlib.closing(Inquiries(runs, deadline)) as inquiries,
    ):
        run = runs.start(deadline=deadline - TO_REPORT)
        inquiries.run_beside(lambda: run.done or workers.train(run.child.folder))
        if in_workers := workers.train(run.child.folder):
            inquiries.close()  # these twins could tell nothing, and each has workers of its own
            runs.end_all_but(run)
        while not run.done and time.time() < deadline:
            time.sleep(0.02)
        watched, trained = with_workers(run.answer() or _unanswered(run, interpreter), run)
        refused = watched.crash and refusal(watched.crash, run.child.output(), run.copy)
        lone_worker = workers.first_to_learn_alone(run.child.folder)
        runs.end(run)  # and all that it started, which would slow the twins
        say, record, count = watched.verdicts, watched.record, 0
        if not in_workers:
            count = inquiries.finish(say)
        elif lone_worker:
            with contextlib.closing(Inquiries(runs, deadline, lone_worker)) as on_one_worker:
                count = on_one_worker.finish(say)
        else:
            without_twins(say, IN_WORKERS)

    def real(text: str) -> str:
        return run.with_real_paths(text, Path(program.file))

    report = Diagnosis(stopped=watched.stopped, output=real(run.child.output()))
    report.take(say)
    report.findings = [_placed(finding, real(finding.file)) for finding in report.findings]
    report.crash, ending = watched.crash and real(watched.crash), _ENDS[watched.stopped]
    if refused:
        report.output += f"{report.crash}\n"
        report.stopped, report.crash, ending = "refused", None, real(refused)
    name = program.module or Path(program.file).name
    name += f", with {counted(trained, 'worker')}," if trained else ""
    sentences = [
        f"Watched {name} for {record.steps:,} env steps and {record.updates:,} optimizer steps.",
        ending,
        f"{counted(count, 'twin run')} followed." if count else "",
        f"Its Python was {interpreter}.",
    ]
    report.summary, report.python = " ".join(filter(None, sentences)), interpreter.path
    return report


def assert_healthy(
    script: str | os.PathLike[str] | None = None,
    args: Sequence[str] = (),
    *,
    module: str | None = None,
    python: str | os.PathLike[str] | None = None,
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
    report = examine(script, args, module=module, python=python, seconds=seconds, yes=yes)
    faults = [f"it has the bug {kind}" for kind in report.bugs if kind not in allowed]
    unchecked = report.not_checked | report.cannot_apply
    faults += [f"{kind} was not checked" for kind in required if kind in unchecked]
    if report.crash is not None:
        faults.append("it crashed")
    if not report.checked:
        faults.append("nothing was checked")
    if faults:
        name = Path(script).name if script else module
        raise AssertionError(f"{name}: {', and '.join(faults)}.\n\n{report}")
    return report


def checked_seconds(seconds: float) -> float:
    if not (
        isinstance(seconds, int | float)
        and math.isfinite(seconds)
        and SHORTEST <= seconds <= LONGEST
    ):
        raise UsageError(f"seconds must be from {SHORTEST} to {LONGEST}, not {seconds}.")
    return seconds


def _requested(
    script: str | os.PathLike[str] | None,
    args: Sequence[str],
    module: str | None,
    python: str | os.PathLike[str] | None,
) -> tuple[Program, Interpreter]:
    if isinstance(args, str):
        raise UsageError(f"Give the script's arguments as a list, such as {args.split()}.")
    words = list(map(str, args))
    if module is not None and script is None:
        interpreter = choose(python, Path.cwd().resolve())
        return Program(str(interpreter.module_file(module)), words, module), interpreter
    if module is not None or script is None:
        raise UsageError("Name one thing to examine: a script, a notebook or a module.")
    path = Path(script).expanduser()
    if not path.is_file():
        what = "is a folder" if path.is_dir() else "does not exist"
        raise UsageError(f"{path} {what}. Name the Python file or notebook that trains your agent.")
    cells = python_cells(path) if path.suffix.lower() == ".ipynb" else None
    path = path.resolve()
    return Program(str(path), words, cells=cells), choose(python, path.parent)


def _placed(finding: Finding, file: str) -> Finding:
    notebook, in_cell, cell = file.rpartition(IN_CELL)
    if in_cell and cell.isdigit():
        return dataclasses.replace(finding, file=notebook, cell=int(cell))
    return dataclasses.replace(finding, file=file)


def _kinds(names: Iterable[str]) -> list[str]:
    kinds = [names] if isinstance(names, str) else list(names)
    for kind in kinds:
        if kind not in KINDS:
            raise unknown("kind", kind, KINDS)
    return kinds


def _unanswered(run: Run, python: Interpreter) -> Watched:
    """The child was still starting or stuck in compiled code, or it died with no traceback."""
    if (status := run.child.status) is None:
        why = "time ran out before the script could be looked at. Raise --seconds"
        return Watched(Verdicts(blind=why), Record(), "time")
    if not run.began:
        last = run.child.output().strip().rpartition("\n")[2].split("UsageError: ")[-1]
        cause = printable(last[:300]).rstrip(".") or f"It ended with status {status}"
        raise UsageError(f"The doctor cannot start in {python.path}. {cause}. {WAY_OUT}")
    crash = f"Its process ended abruptly, with status {status}."
    blind = "the script's process ended without a word"
    return Watched(Verdicts(blind=blind), Record(), "crashed", crash)
