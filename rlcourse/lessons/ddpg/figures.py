"""The lesson's drawings."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure
from torch import Tensor

from rlcourse.debug.targets.figure import draw_lag
from rlcourse.runs.run import Run
from rlcourse.runs.tables import Table
from rlcourse.viz.curves import draw_curves, draw_updates
from rlcourse.viz.style import COLORS, DASHES, GREY, figure


def training_logs(groups: Mapping[str, Sequence[Run]], alt: str) -> Figure:
    """Each run's return, its critic's loss, and the mean value that the critic predicts."""
    fig, (returns, loss, value) = figure(alt, 1, 3, size=(10.5, 3.6))
    draw_curves(returns, groups)
    returns.get_legend().remove()
    fig.legend(loc="outside upper center", ncols=len(groups), frameon=False)
    draw_updates(loss, groups, "value_loss")
    loss.set(ylabel="critic's loss", yscale="log")
    draw_updates(value, groups, "q")
    value.set_ylabel("mean Q of the replayed steps")
    return fig


def two_rates(groups: Mapping[str, Sequence[Run]]) -> Figure:
    """The training logs of the opening puzzle."""
    alt = "With tau 0.1 the return climbs. With tau 0.001 it does not, yet the loss is far lower."
    return training_logs(groups, alt)


def noise_paths(paths: Mapping[str, Tensor]) -> Figure:
    """For each kind of noise, one env's values [T]."""
    alt = "Two noises of one size. One jumps at every step, and the other drifts from side to side."
    fig, axes = figure(alt, 1, len(paths), sharey=True, size=(9.4, 2.6))
    for ax, (label, path), color in zip(axes, paths.items(), COLORS, strict=False):
        ax.axhline(0, color=GREY, linewidth=1)
        ax.plot(path, color=color, linewidth=1.2)
        ax.set(title=label, xlabel="env step")
    axes[0].set_ylabel("noise")
    return fig


def value_growth(values: Mapping[str, Sequence[float]], truth: float) -> Figure:
    """For each kind of update, the one state's value after each gradient step."""
    alt = "Two values climb together to near the truth. With the smallest tau, it barely rises."
    fig, ax = figure(alt)
    ax.axhline(truth, color="black", linestyle=":", linewidth=1, label="true value")
    for (label, curve), dash in zip(values.items(), DASHES, strict=False):
        ax.plot(range(1, len(curve) + 1), curve, dash, linewidth=1.8, label=label)
    ax.set(xlabel="gradient step", ylabel="Q")
    ax.legend(loc="center right")
    return fig


def lags(tables: Mapping[str, Table], alt: str) -> Figure:
    """Target audits' tables, side by side on one scale."""
    fig, axes = figure(alt, 1, len(tables), sharey=True)
    for ax, (label, table) in zip(axes, tables.items(), strict=True):
        draw_lag(ax, table)
        ax.set_title(label)
        ax.label_outer()
        if len(ax.lines) > 1:
            ax.legend(fontsize="small")
        else:
            ax.get_legend().remove()
    return fig


def lags_of_versions(tables: Mapping[str, Table]) -> Figure:
    """The lags of versions A, B and C."""
    alt = "A's lags are sawteeth. B's critic drifts from its target. C's lags are small and smooth."
    return lags(tables, alt)


def value_biases(audits: Mapping[str, Sequence[Any]]) -> Figure:
    """For each algorithm, the bias and the interval of each seed's `ValueAudit`."""
    fig, ax = figure("Each seed's bias, with its interval. On average TD3's lie below DDPG's.")
    ax.axhline(0, color="black", linewidth=1)
    for place, (seeds, color) in enumerate(zip(audits.values(), COLORS, strict=False)):
        for number, audit in enumerate(seeds):
            x = place + 0.6 * ((number + 0.5) / len(seeds) - 0.5)
            ax.errorbar(x, audit.bias, audit.interval[1] - audit.bias, fmt="o", color=color)
    ax.set_xticks(range(len(audits)), list(audits))
    ax.set(
        xlabel="one point for each seed, with its 95% interval", ylabel="predicted − real return"
    )
    return fig
