"""Watching training inside this process, as in a notebook."""

import contextlib
import threading
from collections.abc import Iterator

import torch

from rlcourse._system.errors import UsageError
from rlcourse.bugs.kinds import NEED_TWINS
from rlcourse.doctor.diagnosis import Diagnosis
from rlcourse.doctor.playing_apart import play_apart
from rlcourse.doctor.probe.hooks import Hooks
from rlcourse.doctor.probe.watcher import Watcher

WHOLE_RUN = 1000  # a block with fewer optimizer steps may be a slice of a longer training
_watching = threading.Lock()


@contextlib.contextmanager
def watch() -> Iterator[Diagnosis]:
    """Watch the training in a `with` block. The report is filled in when the block ends.

    It makes every check that needs no twin run. The block's exceptions pass through.
    """
    report = Diagnosis(summary="Still watching: the report is ready when the block ends.")
    watcher, stopped = Watcher(), "crashed"
    watcher.pulse.play = play_apart
    try:
        with attached(watcher):
            yield report
        stopped = "finished"
    except KeyboardInterrupt:
        stopped = "interrupted"
        raise
    finally:
        steps, updates = watcher.ledger.steps, watcher.weights.updates
        say = watcher.conclude(stopped == "finished" and updates >= WHOLE_RUN)
        for kind in NEED_TWINS:
            say.unseen(kind, "it needs twin runs, so run `rlcourse doctor` on a script")
        report.take(say)
        report.summary = f"Watched {steps:,} env steps and {updates:,} optimizer steps."
        report.stopped = stopped


@contextlib.contextmanager
def attached(watcher: Watcher) -> Iterator[None]:
    """Tell `watcher` of all that this thread does meanwhile."""
    if not _watching.acquire(blocking=False):
        raise UsageError("A watch is already running. Use one at a time.")
    hooks = Hooks(watcher)
    try:
        hooks.install()
        # Compiled code would skip the hooks.
        with torch.compiler.set_stance("force_eager"):
            yield
    finally:
        hooks.remove()
        _watching.release()
