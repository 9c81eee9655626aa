"""The lesson's drawings."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from rlcourse.runs.run import Run
from rlcourse.viz.curves import draw_curves, draw_updates
from rlcourse.viz.style import COLORS, DASHES, GREY, figure

Groups = Mapping[str, Sequence[Run]]


def arrows(parts: Mapping[str, np.ndarray], results: Mapping[str, np.ndarray]) -> Figure:
    """Gradients [2] by slope and intercept: the workers' in grey, and what is made of them."""
    alt = "The mean of three workers' gradients points away from the joined batch's gradient."
    fig, ax = figure(alt, size=(6.6, 4.2))
    ax.grid(visible=False)
    ax.axhline(0, color="#e0e0e0", zorder=0)
    ax.axvline(0, color="#e0e0e0", zorder=0)
    colors = [GREY] * len(parts) + list(COLORS)
    for (label, tip), color in zip({**parts, **results}.items(), colors, strict=False):
        width = 1 if label in parts else 2.5
        style = {"arrowstyle": "-|>", "color": color, "lw": width, "shrinkA": 0, "shrinkB": 0}
        ax.annotate("", tuple(tip), (0, 0), arrowprops=style)
        align = "center" if tip[0] < 0 and label in parts else "left"
        side = {"ha": align, "va": "bottom", "color": color}
        ax.annotate(label, tuple(tip), (4, 4), textcoords="offset points", **side)
        ax.update_datalim([tip - 1, tip + np.array([3, 1])])
    ax.autoscale_view()
    ax.set(xlabel="gradient of the slope", ylabel="gradient of the intercept", aspect="equal")
    return fig


def staleness(counts: Mapping[int, np.ndarray]) -> Figure:
    """The staleness [messages] of a run, for each number of workers."""
    alt = "Histograms of staleness. With one worker it is always 0, and it grows with more."
    fig, axes = figure(alt, 1, len(counts), sharex=True, size=(10, 2.7))
    bins = np.arange(max(x.max() for x in counts.values()) + 2) - 0.5
    for ax, (workers, x) in zip(axes, counts.items(), strict=True):
        ax.hist(x, bins)
        ax.axvline(workers - 1, color="black", linewidth=1, linestyle="--", label="W − 1")
        ax.set(title=f"W = {workers}: mean {x.mean():.2f}", xlabel="staleness (updates)")
    axes[0].set_ylabel("gradients")
    axes[0].legend()
    return fig


def delayed_descent(paths: Mapping[int, Sequence[float]]) -> Figure:
    """A weight after each update, for each staleness."""
    alt = "Fresh gradients settle at 0. Stale ones overshoot, and the stalest swing ever wider."
    fig, ax = figure(alt)
    for (delay, path), dash in zip(paths.items(), DASHES, strict=False):
        ax.plot(path, dash, linewidth=2, label=f"staleness {delay}")
    ax.set(xlabel="updates", ylabel="weight (the best is 0)")
    ax.legend()
    return fig


def speeds(groups: Groups) -> Figure:
    """Env steps a second of each group's runs: the mean for each backend, side by side."""
    fig, ax = figure("Bars of env steps a second in each mode, on processes and on threads.")
    kinds = [("local", "processes", -0.2, ""), ("threads", "threads", 0.2, "//")]
    for backend, label, shift, hatch in kinds:
        rates = [
            np.mean([r.steps / r.train_seconds for r in runs if r.config["backend"] == backend])
            for runs in groups.values()
        ]
        places = np.arange(len(groups)) + shift
        ax.bar(places, rates, 0.38, label=label, hatch=hatch, edgecolor="white")
    ax.set_xticks(range(len(groups)), list(groups))
    ax.set(xlabel="mode", ylabel="env steps a second")
    ax.yaxis.set_major_formatter(EngFormatter(sep=""))
    ax.grid(axis="x", visible=False)
    fig.legend(loc="outside right upper")
    return fig


def symptoms(groups: Groups, alt: str, limit: float | None = None) -> Figure:
    """Learning curves, and the lengths of the two gradients before they are clipped to `limit`."""
    fig, (first, *rest) = figure(alt, 1, 3, size=(10.5, 3.6))
    draw_curves(first, groups)
    first.get_legend().remove()
    for ax, part in zip(rest, ("actor", "critic"), strict=True):
        draw_updates(ax, groups, f"{part}_grad")
        ax.set(ylabel=f"{part}_grad", yscale="log")
        for line in ax.lines:
            line.set(linewidth=0.8, alpha=0.7)
        if limit is not None:
            label = f"clipped above {limit:g}" if part == "actor" else None
            ax.axhline(limit, color="black", linestyle=":", label=label)
    fig.legend(loc="outside upper center", ncols=len(groups) + 1, frameon=False)
    return fig
