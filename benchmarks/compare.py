"""How often `compare` is wrong, on seeds that its bands never saw. Prints docs/compare.md's tables.

    python -m benchmarks.compare [--work DIR] [--jobs N] [ALGO ...]

The runs are kept in the work folder, and the command resumes from them.
"""

import argparse
import dataclasses
import itertools
from collections.abc import Callable, Sequence

import numpy as np

import rlcourse
from benchmarks import bands
from benchmarks.bugs import BUGS
from rlcourse.course.syllabus import find_lesson
from rlcourse.debug.comparison.bands import Band, find_band, shipped_bands
from rlcourse.debug.comparison.sets import LEVEL, iqm_difference
from rlcourse.debug.comparison.verdict import against_band
from rlcourse.logs.columns import SB3_WINDOW
from rlcourse.logs.sets import CurveSet
from rlcourse.runs.curves import SINCE_LAST_ROW, Curve, logged_like, sampled
from rlcourse.runs.statistics import (
    bootstrap_interval,
    interquartile_mean,
    probability_of_improvement,
    rank_test,
)

FRESH_SEEDS, BUG_SEEDS = range(3000, 3012), range(4000, 4006)
SIZES = (3, 5, 10)
SETS = 200  # drawn at random for each algorithm and size
TRIALS, RESAMPLES = 60, 500  # for each algorithm and size, in the table of coverage
# Each with the number of sets that it takes.
STATISTICS: list[tuple[Callable[..., float], int]] = [
    (interquartile_mean, 1),
    (iqm_difference, 2),
    (probability_of_improvement, 2),
]


def side(curves: Sequence[Curve], band: Band) -> str | None:
    return against_band(CurveSet(list(curves), []), band).side


def cut(curve: Curve, steps: int) -> Curve:
    """The run, had it been stopped at `steps`."""
    kept = curve.step <= steps
    return dataclasses.replace(
        curve, step=curve.step[kept], returns=curve.returns[kept], steps=steps
    )


def cut_when_good(curve: Curve, band: Band) -> Curve:
    """A stand-in for `until`: stopped once its returns are 80% of the way up the band's median."""
    median = np.median(band.returns[:, np.isfinite(band.returns).all(0)], axis=0)
    good = sampled([curve], band.at)[0] >= median[0] + 0.8 * (median.max() - median[0])
    if not good.any():
        return curve
    return dataclasses.replace(cut(curve, int(band.at[good][0])), stopped="until")


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def header(*cells: str) -> None:
    print(f"\n| {' | '.join(cells)} |\n{'|---' * len(cells)}|")


def false_alarms(fresh: dict[str, list[Curve]]) -> None:
    sizes = (f"{n} seeds" for n in SIZES)
    header("Algorithm", *sizes, "5, cut short", "5, cut when good", "Disjoint sets of 3, 5, 10")
    rates, counts = [], []
    for algo, curves in fresh.items():
        band, rng = find_band(algo, curves[0].env), np.random.default_rng(0)
        draws = {
            n: [[curves[i] for i in rng.permutation(len(curves))[:n]] for _ in range(SETS)]
            for n in SIZES
        }
        first = band.at[np.isfinite(band.returns).all(0)][0]  # before it, no episode has ended
        ends = (rng.uniform(0.15, 1, SETS) * band.at[-1]).clip(first).astype(int).tolist()
        short = [[cut(c, end) for c in some] for some, end in zip(draws[5], ends, strict=True)]
        good = [[cut_when_good(c, band) for c in some] for some in draws[5]]
        kinds = [*draws.values(), short, good]
        rates.append([np.mean([side(s, band) is not None for s in sets]) for sets in kinds])
        disjoint = [[curves[i : i + n] for i in range(0, len(curves) - n + 1, n)] for n in SIZES]
        counts.append([[sum(bool(side(s, band)) for s in sets), len(sets)] for sets in disjoint])
        row(f"`{algo}`", *(f"{r:.1%}" for r in rates[-1]), _of(counts[-1]))
    row("All", *(f"{r:.1%}" for r in np.mean(rates, axis=0)), _of(np.sum(counts, axis=0).tolist()))


def _of(counts: list[list[int]]) -> str:
    return ", ".join(f"{some}/{total}" for some, total in counts)


def means(names: Sequence[str]) -> None:
    """Five of a band's seeds, logged as means, against its other seeds."""
    header("Algorithm", "Single episodes", "Mean of the last 100", "Mean of each tenth of the run")
    for band in (band for band in shipped_bands() if band.algo in names):
        cells, curves = [], band.curves()
        for window, rows in ((1, 0), (SB3_WINDOW, 49), (SINCE_LAST_ROW, 10)):
            at, rng = np.linspace(0, band.at[-1], rows + 1)[1:], np.random.default_rng(0)
            logs = logged_like(curves, [Curve("", at, at, 0, window=window)]) if rows else curves
            alarms = []
            for _ in range(SETS):
                mine, rest = np.split(rng.permutation(len(logs)), [5])
                endings = [band.endings[i] for i in rest]
                others = dataclasses.replace(band, returns=band.returns[rest], endings=endings)
                alarms.append(side([logs[i] for i in mine], others) is not None)
            cells.append(f"{np.mean(alarms):.1%}")
        row(f"`{band.algo}`", *cells)


def planted_bugs(args: argparse.Namespace) -> None:
    header("Lesson", "Bug", "Algorithm", "Failed runs", "Caught with 3 seeds", "With 5")
    for bug in (bug for bug in BUGS if bug.algo in args.algos):
        out = args.work / f"{bug.algo}-{bug.name}"
        runs = rlcourse.sweep(bug.algo, seeds=BUG_SEEDS, out=out, jobs=args.jobs, **bug.rules).runs
        cells = []
        for n in (3, 5):
            sets = itertools.combinations(map(Curve.of, runs), n)
            sides = [side(some, find_band(bug.algo, some[0].env)) for some in sets]
            above = f" ({sides.count('above')} more above the band)" if "above" in sides else ""
            cells.append(f"{sides.count('below')} of {len(sides)}{above}" if sides else "-")
        failed = f"{len(BUG_SEEDS) - len(runs)} of {len(BUG_SEEDS)}"
        row(
            find_lesson(bug.lesson).number,
            bug.name.replace("-", " "),
            f"`{bug.algo}`",
            failed,
            *cells,
        )


def coverage(names: Sequence[str]) -> None:
    """Each band's real scores play the whole population, so that the truth is known.

    A is drawn from them, and B from the same scores less one standard deviation.
    """
    header("Seeds in a set", "IQM", "A minus B", "P(A beats B)", "Equal sets called different")
    rng = np.random.default_rng(0)
    populations = [np.nanmean(band.returns, 1) for band in shipped_bands() if band.algo in names]
    for n in SIZES:
        hits = []
        for scores in populations:
            first = np.repeat(scores, 4)  # so that exactly a quarter is trimmed
            second = first - scores.std()
            for _ in range(TRIALS):
                a, b, twin = (rng.choice(source, n) for source in (first, second, first))
                hit = []
                for statistic, sets in STATISTICS:
                    low, high = bootstrap_interval(statistic, *(a, b)[:sets], resamples=RESAMPLES)
                    hit.append(low <= statistic(*(first, second)[:sets]) <= high)
                hits.append([*hit, min(rank_test(a, twin), rank_test(twin, a)) <= LEVEL])
        row(n, *(f"{share:.0%}" for share in np.mean(hits, axis=0)))


def main() -> None:
    args = bands.arguments(__doc__)
    fresh = {a: list(map(Curve.of, bands.correct_runs(a, FRESH_SEEDS, args))) for a in args.algos}
    false_alarms(fresh)
    means(args.algos)
    planted_bugs(args)
    coverage(args.algos)


if __name__ == "__main__":
    main()
