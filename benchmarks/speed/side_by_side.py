"""The ratio of two jobs' CPU times, on a machine whose speed drifts from second to second.

Both repeat at once on one core, so the scheduler deals them the same fast and slow moments.
"""

import multiprocessing
import statistics
import time
from collections.abc import Callable
from typing import Any

import cloudpickle
import psutil

Job = Callable[[], object]
SECONDS = 20


def ratio(work: Job, baseline: Job) -> float:
    context = multiprocessing.get_context("spawn")
    start, means = context.Barrier(2), context.Array("d", 2)
    sides = [
        context.Process(target=_repeat, args=(cloudpickle.dumps(job), start, means, side))
        for side, job in enumerate((work, baseline))
    ]
    for process in sides:
        process.start()
    for process in sides:
        process.join()
    if any(process.exitcode for process in sides):
        raise RuntimeError("A job failed; its traceback is above.")
    return means[0] / means[1]


def _repeat(code: bytes, start: Any, means: Any, side: int) -> None:
    job, process, times = cloudpickle.loads(code), psutil.Process(), []
    job()  # the first run pays for imports
    if hasattr(process, "cpu_affinity"):  # macOS has none, and its figures are noisier
        process.cpu_affinity(process.cpu_affinity()[-1:])
    start.wait(timeout=300)
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        before = time.process_time()
        job()
        times.append(time.process_time() - before)
    means[side] = statistics.fmean(times[:-1] or times)  # the last may have had the core alone
