"""The figures of the KL/ratio trace."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rlcourse._system.errors import UsageError
from rlcourse.debug.kl.table import best_kl, by_update, one_update
from rlcourse.runs.run import Run
from rlcourse.runs.tables import Table, select
from rlcourse.viz.curves import draw_curves, grouped
from rlcourse.viz.style import BLUE, GREEN, GREY, ORANGE, RED, figure, literal


def trace_figure(table: Table, update: int | None = None) -> Figure:
    """The whole run by update, or the inside of one update."""
    if not (table and by_update(table)):
        raise UsageError("The trace is empty. Train with observe=trace, or call sync and record.")
    if update is None:
        fig, axes = figure("KL, ratios, clip fraction and entropy at each update's end.", 2, 2)
        draw_run(list(axes.flat), table)
        return fig
    rows = one_update(table, update)
    if np.isin(rows["phase"], ["cg", "line-search"]).any():
        return _trust_region_update(rows, update)

    fig, axes = figure(f"KL, ratios and clip fraction at each step of update {update}.", 1, 3)
    steps = np.arange(len(rows["phase"]))
    draw_kl(axes[0], steps, rows)
    draw_ratios(axes[1], steps, rows, np.nanmax(rows["clip"]))
    axes[2].plot(steps, rows["clip_fraction"], ".-")
    axes[2].set_ylabel("clip fraction")
    for ax in axes:
        _count_along(ax, f"gradient steps taken in update {update}")
        for start in np.flatnonzero(np.diff(rows["epoch"])):
            ax.axvline(start + 0.5, color="black", linewidth=0.8, linestyle=":")
        ax.grid(False, axis="x")
    return fig


def run_figure(run: Run, table: Table) -> Figure:
    """A run's learning curve, above its trace."""
    fig, axes = figure("The learning curve, then KL, ratios, clip fraction and entropy.", 3, 2)
    axes[0, 1].remove()
    axes[0, 0].set_subplotspec(axes[0, 0].get_gridspec()[0, :])
    draw_curves(axes[0, 0], grouped([run]))
    draw_run(list(axes[1:].flat), table)
    return fig


def draw_run(axes: list[Axes], table: Table) -> None:
    """KL, ratios, clip fraction and entropy by update, on four axes."""
    rows = by_update(table)
    x, marker = rows["update"], "." if len(rows["update"]) < 30 else ""
    draw_kl(axes[0], x, rows)
    if not np.isnan(table["kl_limit"]).all():
        axes[0].axhline(np.nanmax(table["kl_limit"]), color=GREY, linestyle="--", label="limit")
        axes[0].legend(fontsize="small", ncols=2)
    draw_ratios(axes[1], x, rows, np.nanmax(table["clip"]))
    axes[2].plot(x, rows["clip_fraction"], marker=marker)
    axes[2].set_ylabel("clip fraction")
    axes[3].plot(x, rows["entropy"], marker=marker)
    axes[3].set_ylabel("entropy (nats)")
    if np.isnan(rows["entropy"]).all():
        axes[3].set_title("give record() the distribution to see this", fontsize="small")
    for ax in axes:
        _count_along(ax, "update")


def draw_kl(ax: Axes, x: np.ndarray, rows: Table) -> None:
    marker = "." if len(x) < 3 else ""
    ax.plot(x, rows["k1"], ":", color=ORANGE, marker=marker, label="k1")
    ax.plot(x, rows["k2"], "-.", color=GREEN, linewidth=1, marker=marker, label="k2")
    ax.plot(x, rows["k3"], "--", color=RED, marker=marker, label="k3")
    if not np.isnan(rows["kl"]).all():
        ax.plot(x, rows["kl"], color=BLUE, linewidth=2, marker=marker, label="exact")
    ax.set_ylabel("KL(old ‖ new) (nats)")
    ax.legend(fontsize="small", ncols=2)


def draw_ratios(ax: Axes, x: np.ndarray, rows: Table, clip: float) -> None:
    for low, high, alpha, label in (("min", "max", 0.15, "all"), ("05", "95", 0.4, "middle 90%")):
        band = rows[f"ratio_{low}"], rows[f"ratio_{high}"]
        ax.fill_between(x, *band, color=BLUE, alpha=alpha, linewidth=0, label=label)
    ax.plot(x, rows["ratio_50"], color=BLUE, label="median")
    ax.axhline(1 - clip, color=RED, linestyle="--", linewidth=1, label=f"1 ± {clip:g}")
    ax.axhline(1 + clip, color=RED, linestyle="--", linewidth=1)
    ax.set_ylabel("ratio")
    ax.margins(y=0.25)  # room for the legend
    ax.set_ylim(bottom=max(0, ax.get_ylim()[0]))
    ax.legend(fontsize="small", ncols=2, loc="upper left")


def _trust_region_update(rows: Table, update: int) -> Figure:
    alt = f"TRPO's update {update}: the solver's residuals, then the KL and fate of each try."
    fig, (solver, search) = figure(alt, 1, 2)
    cg = select(rows, rows["phase"] == "cg")
    solver.plot(cg["index"], cg["residual"], "o-")
    solver.set(ylabel="norm of the residual", yscale="log" if cg["residual"].any() else "linear")
    solver.set_title(literal(cg["outcome"][0]) if len(cg["outcome"]) else "")
    _count_along(solver, "conjugate-gradient steps taken")

    tries = select(rows, rows["phase"] != "cg")
    kl = best_kl(tries)
    outcomes = np.where(tries["phase"] == "sync", "right after the sync", tries["outcome"])
    rejections = iter("xv^s+D" * len(kl))
    for outcome in dict.fromkeys(outcomes):
        known = {"right after the sync": ("s", GREY), "accepted": ("o", BLUE)}
        marker, color = known.get(outcome) or (next(rejections), RED)
        where = np.flatnonzero(outcomes == outcome)
        search.plot(where, kl[where], marker, color=color, markersize=8, label=literal(outcome))
    if not np.isnan(tries["kl_limit"]).all():
        search.axhline(np.nanmax(tries["kl_limit"]), color=GREY, linestyle="--", label="limit")
    search.set_ylabel("KL(old ‖ new) (nats)")
    search.legend(fontsize="small")
    _count_along(search, "line-search tries")
    if tries["phase"][:1].tolist() == ["sync"]:
        search.xaxis.set_major_formatter(lambda x, _: f"{x:g}" if x else "sync")
    return fig


def _count_along(ax: Axes, label: str) -> None:
    ax.set_xlabel(label)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
