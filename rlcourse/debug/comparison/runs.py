"""Bug or bad seed? See docs/compare.md."""

from functools import partial
from typing import Any

from rlcourse._system.errors import UsageError
from rlcourse.debug.comparison.bands import find_band
from rlcourse.debug.comparison.sets import against_set
from rlcourse.debug.comparison.verdict import Comparison, against_band
from rlcourse.debug.comparison.windows import judged
from rlcourse.logs.columns import Columns
from rlcourse.logs.sets import gather


def compare(
    runs: Any,
    other: Any = None,
    *,
    algo: str | None = None,
    env: str | None = None,
    x: str | None = None,
    y: str | None = None,
    lengths: str | None = None,
    window: int | None = None,
) -> Comparison:
    """Hold a set of runs against the reference band, or against the set `other`.

    Args:
        runs, other: Each a Run, a sweep's result, a path (a run, a log, a folder of either, a
            glob pattern), or a list of those. A set's runs differ only in seed.
        algo, env: Which band, for runs that do not say.
        x, y: In a CSV of no known format, the columns of env steps and of returns.
        lengths: In place of x, a column of episode lengths.
        window: How many episodes each return in a log is the mean of.
    """
    if other is not None and (algo or env):
        raise UsageError("algo and env pick a band, which two sets do not use. Leave them out.")
    columns = Columns(x, y, lengths)
    sets = [gather(source, columns) for source in ([runs] if other is None else [runs, other])]
    columns.check_found()
    if other is not None:
        return judged(against_set, sets, window)
    found = sets[0]
    # A factory's own class may be anything, but an id says which task it is.
    task = found.env or (found.task if "-v" in (found.task or "") else None)
    if env and task and env.lower() != task.lower():
        raise UsageError(f"These runs are on {task}, not on {env}. Leave the env out.")
    band = find_band(algo or found.algo, env or found.env)
    return judged(partial(against_band, band=band), sets, window)
