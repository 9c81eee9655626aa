"""The checks that need twin runs: which experiments to run, and what their answers mean."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from rlcourse.bugs.kinds import ENDINGS
from rlcourse.doctor.inquiries import credit, endings, steering
from rlcourse.doctor.inquiries.pool import Pool, Twins, Undecided
from rlcourse.doctor.probe.verdicts import Verdicts, distorted_by
from rlcourse.doctor.ranking import hidden
from rlcourse.doctor.script_runs import Runs

# The kinds that each judges, in the order of how often they are found.
_INQUIRIES: dict[tuple[str, ...], Callable[[Twins, Verdicts], None]] = {
    ENDINGS: endings.judge,
    (credit.CREDIT,): credit.judge,
    (steering.FLIPPED, steering.NEVER_ACTS): steering.judge,
}


class Inquiries:
    """Each inquiry is a thread that waits for twins' answers. Close it, so that they end."""

    def __init__(self, runs: Runs, deadline: float, lone_worker: int = 0) -> None:
        """With a `lone_worker`, twins run only that one of the processes that train."""
        self._pool, self._deadline = Pool(runs, deadline, lone_worker), deadline
        self._threads = ThreadPoolExecutor(len(_INQUIRIES))
        self._verdicts = [self._threads.submit(self._inquire, i) for i in range(len(_INQUIRIES))]

    def run_beside(self, done: Callable[[], bool]) -> None:
        """Use the cores that the watched run leaves, until it is `done`."""
        self._tend(self._pool.cores - 1, list(range(len(_INQUIRIES))), done)

    def finish(self, say: Verdicts) -> int:
        """Add the verdicts that those of the watched run leave open. Returns how many twins ran."""
        moot = hidden(say).keys()
        ranks = [i for i, kinds in enumerate(_INQUIRIES) if not (say.blind or moot >= {*kinds})]
        self._tend(self._pool.cores, ranks, lambda: all(self._verdicts[i].done() for i in ranks))
        self.close()
        doubtful = credit.DISTORTED_BY & say.found.keys()
        for rank in ranks:
            verdicts = self._verdicts[rank].result()
            if doubtful and credit.CREDIT in verdicts.found:
                del verdicts.found[credit.CREDIT]
                verdicts.unseen(credit.CREDIT, distorted_by(min(doubtful)))
            say.merge(verdicts)
        return self._pool.answered

    def close(self) -> None:
        self._pool.close()
        self._threads.shutdown()

    def _tend(self, cores: int, ranks: list[int], done: Callable[[], bool]) -> None:
        while not done() and time.time() < self._deadline:
            self._pool.tend(cores, ranks)
            time.sleep(0.02)

    def _inquire(self, rank: int) -> Verdicts:
        (kinds, judge), say = list(_INQUIRIES.items())[rank], Verdicts()
        try:
            judge(Twins(self._pool, rank), say)
        except Undecided as why:
            for kind in kinds:
                say.unseen(kind, str(why))
        return say


def without_twins(say: Verdicts, why: str) -> None:
    for kinds in _INQUIRIES:
        say.reasons |= dict.fromkeys(kinds, why)
