"""Logs that do not say whether their values are single episodes or a running mean."""

import numbers
from collections.abc import Callable

from rlcourse._system.errors import UsageError
from rlcourse.debug.comparison.verdict import Comparison
from rlcourse.logs.columns import SB3_WINDOW
from rlcourse.logs.sets import CurveSet, zigzag


def judged(
    judge: Callable[..., Comparison], sets: list[CurveSet], window: int | None
) -> Comparison:
    """`judge(*sets)`. What stays unknown is judged both ways, and only agreement counts."""
    if window is not None:
        sets = _with_stated(sets, window)
    sets = [s.with_window(1) if s.window is None and zigzag(s.curves) else s for s in sets]
    unsaid = [runs for runs in sets if runs.window is None]
    if len(unsaid) != 1:
        return judge(*sets)
    usual = next((runs.window for runs in sets if runs.window not in (1, None)), SB3_WINDOW)
    single, means = (
        judge(*(runs.with_window(n) if runs.window is None else runs for runs in sets))
        for n in (1, usual)
    )
    if single.side == means.side:
        return single
    if len(sets) == 1 and "below" not in (single.side, means.side):  # no bug either way
        return means if single.side else single
    raise UsageError(
        f"{unsaid[0].curves[0].name} does not say whether its values are single episodes or a "
        "running mean, and the verdict depends on it. Give --window 1 for episodes, or the "
        f"number that each value is the mean of: --window {SB3_WINDOW} for Stable-Baselines3's."
    )


def _with_stated(sets: list[CurveSet], window: int) -> list[CurveSet]:
    """Of two sets, the user's window is for the one that leaves it open."""
    if not isinstance(window, numbers.Integral) or window < 1:
        raise UsageError(f"--window is a number of episodes, 1 or more, not {window!r}.")
    means = [runs for runs in sets if runs.window != 1]
    if not means and window != 1:
        raise UsageError(
            f"--window is for logs of means, and {sets[0].curves[0].name} has the "
            f"{sets[0].curves[0].measure}. Leave it out, or name the column mean_return."
        )
    unsaid = [runs for runs in means if runs.window is None]
    meant = [runs for runs in unsaid if not zigzag(runs.curves)] or unsaid or means
    return [runs.with_window(int(window)) if runs in meant else runs for runs in sets]
