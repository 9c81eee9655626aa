"""The lesson's drawings."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from torch import Tensor

from rlcourse.runs.run import Run
from rlcourse.runs.tables import Table
from rlcourse.viz.style import BLUE, GREY, RED, figure

Curve = Callable[[Tensor], Tensor]  # from the coin's weight [1] to a scalar
_KL = "KL(old ‖ new) (nats)"


def value_slope_curvature(objective: Curve, kl: Curve) -> Figure:
    """The fair coin's surrogate with its tangent, and its KL with its parabola."""
    alt = "At the old policy both curves are at 0. The surrogate is a slope, and the KL is a bowl."
    fig, (left, right) = figure(alt, 1, 2)
    theta = torch.linspace(-2, 2, 81)
    left.plot(theta, _along(objective, theta), color=BLUE, linewidth=2.5, label="L")
    left.plot(theta, theta / 2, "--", color=RED, label="line, θ / 2")
    left.set(title="value 0, slope 1/2", ylabel="surrogate L")
    right.plot(theta, _along(kl, theta), color=BLUE, linewidth=2.5, label="KL")
    right.plot(theta, theta**2 / 8, "--", color=RED, label="parabola, θ² / 8")
    right.set(title="value 0, slope 0, curvature 1/4", ylabel=_KL)
    for ax in (left, right):
        ax.plot(0, 0, "o", color="black", label="the old policy")
        ax.set_xlabel("the coin's weight θ")
        ax.legend(fontsize="small")
    return fig


def trust_region(edge: Tensor, grad: Tensor, plain: Tensor, natural: Tensor) -> Figure:
    """The region's edge [points, 2], lines of equal gain, and two steps [2] that reach the edge."""
    alt = "An ellipse with two steps to its edge. The natural one reaches a line of higher gain."
    fig, ax = figure(alt, size=(7.4, 3.9))
    x, y = np.meshgrid(np.linspace(-1.3, 1.3, 2), np.linspace(-0.65, 0.65, 2))
    gain = grad[0].item() * x + grad[1].item() * y
    levels = [-0.05, 0, 0.05, 0.1]
    lines = ax.contour(x, y, gain, levels, colors=GREY, linewidths=0.7, linestyles="-")
    spots = [((level - 0.53 * grad[1].item()) / grad[0].item(), 0.53) for level in levels]
    ax.clabel(lines, fmt="gain %.2f", fontsize="small", manual=spots)
    ax.fill(*edge.T, color=BLUE, alpha=0.12, label="trust region")
    for step, color, dash, label in ((plain, RED, "--", "g"), (natural, BLUE, "-", "F⁻¹g")):
        line = [0, step[0].item()], [0, step[1].item()]
        ax.plot(*line, dash + "o", color=color, lw=2.2, markevery=[1], label=f"along {label}")
    ax.plot(0, 0, "o", color="black", label="the old policy")
    ax.set(xlabel="change in the 95% coin's weight", ylabel="change in the fair coin's weight")
    ax.set_aspect("equal")
    ax.grid(False)
    fig.legend(loc="outside upper center", ncols=4, fontsize="small", frameon=False)
    return fig


def search_tries(kl: Curve, fisher: float, tries: Sequence[Tensor], limit: float) -> Figure:
    """The real KL of a step [1] against its model, and the steps that a line search tried."""
    alt = "The real KL rises above its parabola. The full step passes the limit; its half does not."
    fig, ax = figure(alt)
    steps = torch.linspace(0, 1.1, 60) * tries[0]
    ax.plot(steps, _along(kl, steps), color=BLUE, linewidth=2.5, label="real KL")
    ax.plot(steps, fisher * steps**2 / 2, "--", color=RED, label="quadratic model")
    ax.axhline(limit, color=GREY, linestyle=":", label="limit")
    for number, step in enumerate(tries, start=1):
        point = step.item(), float(kl(step))
        marker, fate = ("X", "rejected") if point[1] > limit else ("o", "accepted")
        ax.plot(*point, marker, color="black", markersize=8)
        ax.annotate(f"try {number}: {fate}", point, (9, 4), textcoords="offset points")
    ax.set(xlabel="change in the coin's weight", ylabel=_KL)
    ax.legend(loc="center right")
    return fig


def before_the_step(
    tables: Mapping[str, Sequence[Table]], runs: Mapping[str, Sequence[Run]]
) -> Figure:
    """For two versions' traces and runs: the KL right after each sync, and each step's length."""
    alt = "A starts each update at a KL of 0. B's starts rise to the limit, and its steps vanish."
    fig, (left, right) = figure(alt, 1, 2)
    for name, color, dash in zip(tables, (BLUE, RED), ("-", "--"), strict=True):
        for number, (table, run) in enumerate(zip(tables[name], runs[name], strict=True)):
            label = None if number else name
            left.plot(table["kl"][table["phase"] == "sync"], dash, color=color, label=label)
            right.plot(run.tables["updates"]["step_norm"], dash, color=color, label=label)
    limit = np.nanmax(next(iter(tables.values()))[0]["kl_limit"])
    left.axhline(limit, color=GREY, linestyle=":", label="limit")
    left.set_ylabel("KL before the step (nats)")
    right.set_ylabel("length of the step, in weights")
    for ax in (left, right):
        ax.set_xlabel("update")
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    left.legend()
    return fig


def _along(curve: Curve, points: Tensor) -> list[float]:
    return [float(curve(point[None])) for point in points]
