"""The figure of the value audit: predicted values against the returns that followed."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from rlcourse.viz.style import BLUE, figure

MAX_POINTS = 3000


def values_figure(audit: Any, episode: int) -> Figure:
    """A `ValueAudit`'s predictions against its returns, and both along one episode."""
    low, high = audit.interval
    bias = f"Bias {audit.bias:+.3g} (95% interval {low:.3g} to {high:.3g})"
    alt = f"Predicted values against the returns that followed, and both along an episode. {bias}."
    fig, (cloud, along) = figure(alt, 1, 2)
    some = np.random.default_rng(0).permutation(len(audit.real))[:MAX_POINTS]
    cloud.scatter(audit.real[some], audit.predicted[some], s=9, alpha=0.35, linewidths=0)
    both = np.concatenate([audit.real, audit.predicted])
    both = both[np.isfinite(both)]
    ends = [both.min(), both.max()] if len(both) else []
    cloud.plot(ends, ends, "--", color="black", linewidth=1, label="predicted = real")
    cloud.set(xlabel="discounted return that followed", ylabel="predicted value", title=bias)
    cloud.legend(frameon=False)

    inside = audit.episode == episode
    step, marker = audit.step[inside], "o" if inside.sum() < 30 else ""
    along.plot(step, audit.predicted[inside], color=BLUE, marker=marker, label="predicted")
    along.plot(step, audit.real[inside], "--", color="black", marker=marker, label="real")
    along.set(xlabel="step", ylabel="discounted return", title=f"Episode {episode}")
    along.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    along.legend(frameon=False)
    return fig
