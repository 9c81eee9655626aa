"""The figure of the target audit."""

import itertools

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rlcourse._system.errors import UsageError
from rlcourse.debug.targets.table import by_part
from rlcourse.runs.run import Run
from rlcourse.runs.tables import Table
from rlcourse.viz.curves import draw_curves, grouped
from rlcourse.viz.style import COLORS, DASHES, figure, literal


def lag_figure(table: Table) -> Figure:
    fig, ax = figure("How far each part of the target lags, by gradient step.", size=(8, 3.3))
    draw_lag(ax, table)
    return fig


def audited_run_figure(run: Run, table: Table) -> Figure:
    """A run's learning curve, above its targets' lag."""
    fig, axes = figure("The learning curve, then the lag of each target.", 2, size=(8, 6))
    draw_curves(axes[0], grouped([run]))
    draw_lag(axes[1], table)
    return fig


def draw_lag(ax: Axes, table: Table) -> None:
    """A line for each part: a sawtooth under hard updates, a smooth curve under soft ones."""
    if not table:
        raise UsageError("The audit is empty. Train with observe=audit, or use audit.step().")
    styles = itertools.cycle(itertools.product(DASHES, COLORS))
    for (name, rows), (dash, color) in zip(by_part(table).items(), styles, strict=False):
        state, marker = rows["state"][0], "." if len(rows["step"]) < 3 else ""
        label = literal(name if state == "updated" else f"{name}: {state}")
        ax.plot(rows["step"], rows["lag"], dash + marker, color=color, linewidth=1.2, label=label)
    ax.set(xlabel="gradient step", ylabel="lag (RMS of online - target)")
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    ax.margins(y=0.05)
    ax.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
