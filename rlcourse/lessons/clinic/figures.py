"""The lesson's drawings."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from rlcourse.viz.animation import Animation
from rlcourse.viz.style import BLUE, GREEN, GREY, RED, figure

STYLES = ((RED, "-"), (BLUE, "--"))


def seeds(groups: Mapping[str, np.ndarray], label: str, alt: str, top: float) -> Figure:
    """Two groups of curves [seeds, rounds], and a line at `top` that none should cross."""
    fig, ax = figure(alt)
    for (name, rows), (color, dash) in zip(groups.items(), STYLES, strict=True):
        first, *_ = ax.plot(np.arange(1, rows.shape[1] + 1), rows.T, dash, color=color)
        first.set_label(f"{name}, {len(rows)} seeds")
    ax.axhline(top, color="black", linestyle=":", label="the ceiling")
    ax.set(xlabel="round", ylabel=label, xticks=range(0, rows.shape[1] + 1, 5))
    fig.legend(loc="outside upper center", ncols=3, frameon=False)
    return fig


def ceiling(returns: Mapping[str, Sequence[float]]) -> Figure:
    """For two tasks, the return of an episode that ends after 0, 1, 2, ... ordinary steps."""
    alt = "Each task's return moves steadily from its final reward towards that of never ending."
    fig, ax = figure(alt)
    for (name, values), (color, _), marker in zip(returns.items(), STYLES, "os", strict=True):
        ax.plot(values, marker, color=color, markersize=4, label=name)
    ax.set(xlabel="ordinary steps before the last one", ylabel="discounted return")
    fig.legend(loc="outside upper center", ncols=2, frameon=False)
    return fig


def value_maps(maps: np.ndarray, top: float, reach: float, radius: float) -> Animation:
    """The best action's value [rounds, y, x] over the field, with a line where it equals `top`."""
    alt = "A hill of value grows around the middle of the field, and rises far above the ceiling."
    fig, ax = figure(alt, size=(4.4, 3.4))
    canvas, side, frames = FigureCanvasAgg(fig), np.linspace(-reach, reach, maps.shape[1]), []
    image = ax.imshow(
        maps[0], extent=(-reach, reach) * 2, origin="lower", vmin=maps.min(), vmax=maps.max()
    )
    fig.colorbar(image, label="value of the best action").ax.axhline(top, color="white")
    ax.add_patch(Circle((0, 0), radius, fill=False, linestyle="--", color="black"))
    ax.set(xlabel="x", ylabel="y")
    ax.grid(visible=False)
    for number, values in enumerate(maps, 1):
        image.set_data(values)
        ax.set_title(f"round {number}: highest value {values.max():.1f}", fontsize="medium")
        line = ax.contour(side, side, values, [top], colors="white")
        canvas.draw()
        fig.set_layout_engine("none")  # or the axes would shift from frame to frame
        frames.append(np.array(canvas.buffer_rgba())[..., :3])
        line.remove()
    return Animation(frames + frames[-1:] * 4, alt, fps=3, width=frames[0].shape[1], colors=64)


def targets(
    right: np.ndarray, found: np.ndarray, terminated: np.ndarray, truncated: np.ndarray
) -> Figure:
    """The script's targets [B] against the right ones [B], by how each step ended."""
    alt = "Ordinary steps and time limits lie on the diagonal. Every arrival lies far above it."
    fig, ax = figure(alt)
    kinds = {
        "the episode goes on": (~(terminated | truncated), ".", BLUE),
        "time limit": (truncated & ~terminated, "s", GREEN),
        "arrival": (terminated, "x", RED),
    }
    ax.axline((0, 0), slope=1, color=GREY, linewidth=1)
    for name, (rows, marker, color) in kinds.items():
        ax.plot(right[rows], found[rows], marker, color=color, markersize=5, label=name)
    ax.set(xlabel="the right target", ylabel="the script's target")
    fig.legend(loc="outside upper center", ncols=3, frameon=False)
    return fig
