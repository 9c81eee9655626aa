"""The process that runs the script, once.

Its job and its answer are JSON files in the doctor's private folder.
"""

from __future__ import annotations

import itertools
import os
import random
import runpy
import sys
import threading
import traceback
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

from rlcourse._system.files import write_atomically
from rlcourse._system.own_process import keep_litter_in, silence
from rlcourse.doctor.probe import wire
from rlcourse.doctor.probe.copies import MAX_ENTRIES, Copy
from rlcourse.doctor.probe.patches import Patches
from rlcourse.doctor.probe.shadow import Shadow

_finishing, _shadow = threading.Lock(), Shadow()


def prepare() -> None:
    _shadow.install()  # first, so that no library keeps a reference to the real functions

    import torch

    import rlcourse.doctor.probe.jobs  # noqa: F401

    torch.optim.SGD([torch.zeros(1)])  # the first optimizer spends a second on imports
    _shadow.cover_libraries()


def work(requests: BinaryIO, replies: BinaryIO, folder: Path) -> NoReturn:
    from rlcourse.doctor.probe import jobs

    if not requests.read(1):  # the doctor is gone, and the launcher will tidy up
        threading.Event().wait()
    job = wire.loads((folder / "job").read_bytes())
    if "change" in job:
        silence(1, 2)
    (folder / "tmp").mkdir()
    keep_litter_in(folder / "tmp")
    copy = Copy(Path(job["copy"]), job["confined"])
    script, _shadow.copy = _move_into(copy, Path(job["script"])), copy

    def answer(make: Any) -> NoReturn:
        """Leave at once: the script's `finally` blocks and exit handlers are not for a cut run."""
        _finishing.acquire()
        try:
            write_atomically(folder / "answer", wire.dumps(make()))
        except BaseException:
            traceback.print_exc()
        os._exit(0)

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
        if isinstance(exit.code, (int, type(None))):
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
