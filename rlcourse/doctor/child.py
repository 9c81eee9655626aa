"""The process that runs the script. Its arguments are a scratch folder and the doctor's process id.

It imports torch, and waits for jobs. That import is most of a twin's cost, so on Linux it forks for
each job. Elsewhere it takes one. Jobs and answers are pickles that never leave the doctor's own
pipes and its private folder.
"""

import contextlib
import itertools
import os
import pickle
import random
import runpy
import shutil
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import Any, NoReturn

import psutil

from rlcourse.core.confinement import confine
from rlcourse.core.files import write_atomically
from rlcourse.core.processes import die_with, exit_with_descendants, keep_litter_in, silence
from rlcourse.doctor.copies import MAX_ENTRIES, Copy
from rlcourse.doctor.patches import Patches
from rlcourse.doctor.shadow import Shadow

_finishing = threading.Lock()


def main() -> None:
    parent = psutil.Process(int(sys.argv[2]))
    shadow = Shadow()
    shadow.install()  # first, so that no library keeps a reference to the real functions

    import torch._dynamo  # noqa: F401 - the first optimizer would import it, on the clock

    import rlcourse.doctor.jobs  # noqa: F401

    shadow.cover_libraries()
    with contextlib.suppress(EOFError):  # the doctor is gone
        while True:
            job = pickle.load(sys.stdin.buffer)
            if not job["fork"] or _is_forked_worker(job["folder"]):
                confine([job["folder"]])
                die_with(parent)
                _work(job, job["folder"], shadow)
    time.sleep(1)  # for the runs to notice
    shutil.rmtree(sys.argv[1], ignore_errors=True)


def _is_forked_worker(folder: Path) -> bool:
    """Forks twice. The process in the middle only writes down how the worker ended."""
    if sys.platform == "win32" or os.fork():
        return False
    if worker := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
        write_atomically(folder / "status", pickle.dumps(status))
        os._exit(0)
    return True


def _work(job: dict[str, Any], folder: Path, shadow: Shadow) -> NoReturn:
    from rlcourse.doctor import jobs

    silence(*((0, 1, 2) if "change" in job else (0,)))
    (folder / "tmp").mkdir()
    keep_litter_in(folder / "tmp")
    copy = Copy(job["copy"], job["confined"])
    script, shadow.copy = _move_into(copy, Path(job["script"])), copy

    def answer(make: Any) -> NoReturn:
        """Leave at once: the script's `finally` blocks and exit handlers are not for a cut run."""
        _finishing.acquire()
        try:
            write_atomically(folder / "answer", pickle.dumps(make()))
        except BaseException:
            traceback.print_exc()
        exit_with_descendants(0)

    _seed_everything()
    ended, process = jobs.begin(job, answer), os.getpid()
    crash = _run(str(script), job["args"])
    if os.getpid() != process:  # a fork of the script's own has no answer to give
        os._exit(0)
    ended(crash)


def _move_into(copy: Copy, script: Path) -> Path:
    """Have the working folder, the home folder and the project's imports lie in the copy."""
    cwd, home = Path.cwd().resolve(), Path.home().resolve()
    copy.fill(script, cwd)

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
    return copy.fetch(copy.place(script))


def _run(script: str, args: list[str]) -> str | None:
    """Run it as `python script args` would. Returns its traceback, if it crashes."""
    sys.argv = [script, *args]
    sys.path.insert(0, str(Path(script).parent))
    try:
        runpy.run_path(script, run_name="__main__")
    except SystemExit as exit:
        if isinstance(exit.code, int | None):
            return f"The script exited with status {exit.code}." if exit.code else None
        return f"The script exited: {exit.code}"
    except BaseException as error:
        told = traceback.TracebackException.from_exception(error)
        own = (str(Path(__file__).parent), "<frozen runpy>", runpy.__file__)
        told.stack[:] = [frame for frame in told.stack if not frame.filename.startswith(own)]
        return "".join(told.format()).rstrip()
    return None


def _seed_everything() -> None:
    """Twins must repeat the run, so whatever the script leaves unseeded gets a seed of ours."""
    import numpy as np
    import torch
    from gymnasium.utils import seeding

    counter, process, patches = itertools.count(1_000_003), os.getpid(), Patches()

    def seeded(original: Any, *args: Any, **kwargs: Any) -> Any:
        unseeded = all(value is None for value in (*args, *kwargs.values()))
        # Forked workers would all count alike.
        if unseeded and os.getpid() == process:
            return original(next(counter))
        return original(*args, **kwargs)

    for owner, name in ((seeding, "np_random"), (np.random, "default_rng"), (np.random, "seed")):
        patches.wrap(owner, name, seeded)
    patches.wrap(random, "seed", seeded)
    random.seed()
    np.random.seed()
    torch.manual_seed(next(counter))
