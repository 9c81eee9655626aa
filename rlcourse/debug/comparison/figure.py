"""Runs against a reference band, and two sets of runs against each other."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from rlcourse.runs.statistics import interquartile_mean
from rlcourse.viz.style import BLUE, GREY, RED, figure, literal

Pair = tuple[np.ndarray, np.ndarray]


def band_figure(
    title: str,
    labels: tuple[str, str],
    at: np.ndarray,
    curves: Pair,
    scores: Mapping[str, Pair],
    axes: tuple[str, str],
) -> Figure:
    """curves: [seeds, checkpoints], and each of scores: [seeds], for the runs and the band."""
    alt = f"{title}. Learning curves over the band of {labels[1]}, and each seed's scores."
    fig, (ax, *panels) = figure(alt, 1, 3, size=(9.6, 4), width_ratios=[4, 1, 1], sharey=True)
    runs, band = curves
    low, lower, median, upper, high = np.quantile(band, [0, 0.25, 0.5, 0.75, 1], axis=0)
    ax.fill_between(at, low, high, color=GREY, alpha=0.18, lw=0, label=f"all {len(band)} seeds")
    ax.fill_between(at, lower, upper, color=GREY, alpha=0.3, lw=0, label="their middle half")
    ax.plot(at, median, "--", color=GREY, label="their median")
    _lines(ax, at, runs, f"{labels[0]} ({len(runs)})", color=BLUE, lw=1.3)
    ax.set(title=literal(f"{labels[1]}\n{title}"), xlabel=axes[0], ylabel=axes[1])
    for panel, (name, pair) in zip(panels, scores.items(), strict=True):
        _dots(panel, pair, ("yours", "band"), (BLUE, GREY))
        panel.set_title(f"mean of the\n{name}", fontsize="medium")
    fig.legend(loc="outside lower center", ncols=4, frameon=False)
    return fig


def sets_figure(
    title: str,
    labels: tuple[str, str],
    at: np.ndarray,
    curves: Pair,
    scores: Pair,
    intervals: Sequence[tuple[float, float] | None],
    axes: tuple[str, str],
) -> Figure:
    """For each set, curves: [seeds, checkpoints], scores: [seeds], and their IQM's interval."""
    alt = f"{title}. The learning curves of two sets of runs, and each seed's score."
    fig, (ax, panel) = figure(alt, 1, 2, size=(9.6, 4), width_ratios=[3, 1])
    for k, (color, dash) in enumerate(((BLUE, "-"), (RED, "--"))):
        _lines(ax, at, curves[k], None, color=color, ls=dash, lw=0.8, alpha=0.4)
        middle = np.array([[interquartile_mean(column) for column in curves[k].T]])
        label = literal(textwrap.fill(labels[k], 55))
        _lines(ax, at, middle, label, color=color, ls=dash, lw=2.4)
        panel.plot(k + 0.3, interquartile_mean(scores[k]), "D", color="black", ms=5)
        if interval := intervals[k]:
            panel.plot([k + 0.3] * 2, interval, "_-", color="black")
    ax.set(title=title, xlabel=axes[0], ylabel=axes[1])
    _dots(panel, scores, ("A", "B"), (BLUE, RED))
    panel.set_title("each seed, and the IQM\nwith its 95% interval", fontsize="medium")
    panel.set_ylabel("mean of the whole curve")
    key = "thin lines are seeds, and a thick line is their interquartile mean (IQM)"
    fig.legend(loc="outside lower center", ncols=2, frameon=False, title=key)
    return fig


def _lines(ax: Axes, at: np.ndarray, curves: np.ndarray, label: str | None, **style: Any) -> None:
    lines = ax.plot(at, curves.T, marker="o" if len(at) == 1 else "", **style)
    lines[0].set_label(label)
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))


def _dots(ax: Axes, scores: Pair, names: Sequence[str], colors: Sequence[str]) -> None:
    for k, (values, color) in enumerate(zip(scores, colors, strict=True)):
        spread = np.linspace(-0.18, 0.18, len(values) + 2)[1:-1]  # so that ties stay visible
        ax.plot(k + spread, values, "o", color=color, ms=4, alpha=0.8)
    ax.set_xticks([0, 1], names)
    ax.set_xlim(-0.5, 1.6)
    ax.grid(axis="x", visible=False)
