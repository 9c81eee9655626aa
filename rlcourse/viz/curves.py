"""Learning curves, with every seed drawn."""

import itertools
import textwrap
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from rlcourse.runs.curves import ENV_STEPS, Curve
from rlcourse.runs.run import Run
from rlcourse.viz.style import COLORS, DASHES, figure, literal

Groups = Mapping[str, Sequence[Run | Curve]]


def learning_curves(groups: Groups, alt: str | None = None) -> Figure:
    """Training returns by env step: a thin line for each run, a thick one for a group's mean."""
    fig, ax = figure(alt or f"Training return against env steps for {', '.join(groups)}.")
    draw_curves(ax, groups)
    return fig


def labelled_below(groups: Groups) -> Figure:
    """`learning_curves`, with room for many labels, as long as paths."""
    fig = learning_curves(groups)
    fig.set_figheight(fig.get_figheight() + 0.25 * len(groups))
    fig.axes[0].legend(loc="upper center", bbox_to_anchor=(0.5, -0.16), frameon=False)
    return fig


def grouped(runs: Sequence[Run | Curve], sources: Sequence[str] = ()) -> dict[str, list[Curve]]:
    """Runs that differ only in their seeds, under a label that says what sets them apart.

    A log holds no settings, so it is pooled only with logs from the same one of `sources`.
    """
    curves, groups = _curves(runs), dict[str, list[Curve]]()
    mixed = len({curve.measure for curve in curves}) > 1
    for curve, source in itertools.zip_longest(curves, sources):
        env = curve.env or curve.factory
        peers = [
            c for c in curves if (c.algo, c.env or c.factory) == (curve.algo, env) and c.config
        ]
        words = [" on ".join(filter(None, [curve.algo, env]))]
        if not curve.config:
            words.insert(0, source or curve.name)
        if curve.spaces and any(peer.spaces != curve.spaces for peer in peers):
            words.append(curve.spaces)
        words += [
            f"{name}={value}"
            for name, value in curve.config.items()
            if name != "seed" and any(peer.config.get(name) != value for peer in peers)
        ]
        if mixed:
            words.append(curve.measure)
        groups.setdefault(textwrap.fill(", ".join(filter(None, words)), 70), []).append(curve)
    return groups


def draw_curves(ax: Axes, groups: Groups) -> None:
    styles = zip(itertools.cycle(COLORS), itertools.cycle(DASHES))
    every = {label: _curves(runs) for label, runs in groups.items()}
    for (label, runs), (color, dash) in zip(every.items(), styles, strict=False):
        curves = [smoothed(run) for run in runs if len(run.step)]
        if len(curves) > 1:
            label += f" ({len(curves)} runs)"
            for steps, returns in curves:
                ax.plot(steps, returns, dash, color=color, linewidth=0.8, alpha=0.5)
            curves = [_mean(curves)]
        steps, returns = curves[0] if curves else (np.empty(0), np.empty(0))
        label += "" if curves else " (no episode ended)"
        marker = "o" if len(steps) == 1 else ""
        ax.plot(steps, returns, dash, color=color, lw=2.2, marker=marker, label=literal(label))
    drawn = [curve for runs in every.values() for curve in runs]
    measures = {curve.measure for curve in drawn}
    ax.set_xlabel(drawn[0].axis if drawn else ENV_STEPS)
    ax.set_ylabel(measures.pop() if len(measures) == 1 else "return")
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.legend()


def _mean(curves: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Over the steps that all curves cover. One that broke off early does not cut the rest."""
    half = np.median([steps[-1] for steps, _ in curves]) / 2
    curves = [curve for curve in curves if curve[0][-1] >= half]
    steps = np.linspace(max(s[0] for s, _ in curves), min(s[-1] for s, _ in curves), 60)
    return steps, np.mean([np.interp(steps, *curve) for curve in curves], axis=0)


def _curves(runs: Iterable[Run | Curve]) -> list[Curve]:
    return [run if isinstance(run, Curve) else Curve.of(run) for run in runs]


def draw_updates(ax: Axes, groups: Mapping[str, Sequence[Run]], column: str) -> None:
    """One logged figure by env step, for each run, in the colours of `draw_curves`."""
    for runs, color, dash in zip(groups.values(), COLORS, DASHES, strict=False):
        for updates in (run.tables["updates"] for run in runs):
            ax.plot(updates["step"], updates[column], dash, color=color, linewidth=1)
    ax.set_xlabel("env steps")
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))


def smoothed(curve: Curve, bins: int = 25) -> tuple[np.ndarray, np.ndarray]:
    """The mean step and return of the episodes that ended in each stretch of training."""
    step, returns = curve.step, curve.returns
    stretch = (np.maximum(step - 1, 0) * bins // max(step.max(), 1)).astype(int)
    counts = np.bincount(stretch)
    x, y = (np.bincount(stretch, v)[counts > 0] / counts[counts > 0] for v in (step, returns))
    return x, y
