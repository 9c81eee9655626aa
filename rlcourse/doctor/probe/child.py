"""The process that runs the script, once.

Its job and its answer are JSON files in the doctor's private folder.
"""

from __future__ import annotations

import contextlib
import importlib
import io
import os
import sys
import threading
import traceback
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

from rlcourse._system.errors import UsageError
from rlcourse._system.files import write_atomically
from rlcourse._system.own_process import keep_litter_in, silence
from rlcourse.doctor.probe import wire, workers
from rlcourse.doctor.probe.copies import MAX_ENTRIES, Copy
from rlcourse.doctor.probe.places import is_installed
from rlcourse.doctor.probe.programs import Program, crash_of
from rlcourse.doctor.probe.shadow import Shadow

_finishing, _shadow = threading.Lock(), Shadow()


def prepare() -> None:
    _shadow.install()  # first, so that no library keeps a reference to the real functions

    import torch

    if int(torch.__version__.partition(".")[0]) < 2:
        raise UsageError(f"It has torch {torch.__version__}, and the doctor needs 2.0 or later")
    from rlcourse.doctor.probe.old_torch import show_indexing

    for name in ("jobs", "seeding"):
        importlib.import_module(f"rlcourse.doctor.probe.{name}")
    for name in ("gymnasium", "gym"):  # once for all runs; a fault shows if the script imports it
        with contextlib.suppress(Exception), contextlib.redirect_stderr(io.StringIO()):
            importlib.import_module(name)
    torch.optim.SGD([torch.zeros(1)], lr=1)  # the first optimizer spends a second on imports
    _shadow.cover_libraries()
    show_indexing()


def work(requests: BinaryIO, replies: BinaryIO, folder: Path) -> None:
    from rlcourse.doctor.probe import seeding

    if not requests.read(1):  # the doctor is gone, and the launcher will tidy up
        threading.Event().wait()
    job = wire.loads((folder / "job").read_bytes())
    if is_twin := "change" in job:
        silence(1, 2)
    (folder / "tmp").mkdir()
    keep_litter_in(folder / "tmp")
    copy = Copy(Path(job["copy"]), job["confined"])
    program, _shadow.copy = _move_into(copy, job["program"]), copy

    def answer(make: Any) -> NoReturn:
        """Leave at once: the script's `finally` blocks and exit handlers are not for a cut run."""
        _finishing.acquire()
        try:
            made = wire.dumps(make())
            if not is_twin:
                workers.collect(folder)
            write_atomically(folder / "answer", made)
        except BaseException:
            traceback.print_exc()
        os._exit(0)

    seeding.seed_everything()
    from rlcourse.doctor.probe import jobs

    watch, process = jobs.begin(job, answer), os.getpid()
    if not is_twin:
        workers.follow(str(folder))
        workers.stop_with_them(folder, watch.stop)
    elif job["lone_worker"]:
        workers.run_here(job["lone_worker"], watch.ended, lambda: answer(lambda: "stalled"))
    crash = crash_of(program.run)
    if os.getpid() != process:  # a fork of the script's own has no answer to give
        os._exit(0)
    watch.ended(crash)


def _move_into(copy: Copy, program: Program) -> Program:
    """Have the working folder, the home folder and the project's imports lie in the copy."""
    script, home = Path(program.file), Path.home().resolve()
    cwd = script.parent if program.cells else Path.cwd().resolve()  # as Jupyter has it
    copy.fill(None if is_installed(script) else script, cwd)

    def moved(entry: str) -> str:
        return str(copy.read(copy.place(Path(entry).resolve())))

    sys.path[:] = map(moved, sys.path)
    if entries := os.environ.get("PYTHONPATH"):
        os.environ["PYTHONPATH"] = os.pathsep.join(map(moved, entries.split(os.pathsep)))
    for caches in (".cache", ".config"):
        copy.fetch(copy.place(home / caches), most=MAX_ENTRIES)
    os.environ["USERPROFILE" if sys.platform == "win32" else "HOME"] = str(copy.place(home))
    os.environ["PWD"] = str(copy.fetch(copy.place(cwd)))
    os.chdir(os.environ["PWD"])
    return program if program.module else program._replace(file=str(copy.fetch(copy.place(script))))
