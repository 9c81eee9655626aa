"""One answer from those of the script's process and of its workers."""

from rlcourse.doctor.probe import workers
from rlcourse.doctor.probe.verdicts import Verdicts
from rlcourse.doctor.probe.watched import Watched
from rlcourse.doctor.script_runs import Run

# Their checks take it that weights move only where the watched process moves them.
_NEED_STILL_WEIGHTS = ("ratio-not-one", "target-update-reversed")


def with_workers(own: Watched, run: Run) -> tuple[Watched, int]:
    """What all the script's processes showed, and how many workers trained if it did not itself."""
    answers = workers.answers(run.child.folder)
    trained = [answer for answer in answers if isinstance(answer, Watched)]
    trained.sort(key=lambda worker: -worker.record.updates)
    crashes = [worker.crash for worker in trained if worker.crash]
    if own.record.steps and own.record.updates:
        for worker in trained:
            own.verdicts.merge(worker.verdicts)
        trained = []
    elif trained:
        first, *others = trained
        if own.record.updates:  # it applies their gradients, and saw too little to call one fine
            others.append(own._replace(verdicts=Verdicts(found=own.verdicts.found)))
        for other in others:
            first.verdicts.merge(other.verdicts)
            first.record.steps += other.record.steps
            first.record.updates += other.record.updates
        own = first._replace(stopped=own.stopped, crash=own.crash)
    else:  # a worker's crash may be why nothing trained
        crashes = answers
    if workers.share_weights(run.child.folder):
        for kind in _NEED_STILL_WEIGHTS:
            if own.verdicts.found.pop(kind, None):
                own.verdicts.incomplete(kind, "several processes move the same weights at once")
    if crashes and not own.crash:
        own = own._replace(stopped="crashed", crash=f"In a worker process:\n{crashes[0]}")
    return own, len(trained)
