"""The lesson's drawings."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from rlcourse.navigation.drawing import floor_plan
from rlcourse.navigation.scene import Scene, oracle
from rlcourse.navigation.scores import NavScore
from rlcourse.viz.navigation import draw_map
from rlcourse.viz.style import BLUE, COLORS, DASHES, GREY, RED, figure


def scores(groups: Mapping[str, Sequence[NavScore]], walk: Mapping[str, float], alt: str) -> Figure:
    """A dot for each seed's success and SPL, against the random walk's."""
    fig, axes = figure(alt, 1, 2, sharey=True, size=(9.4, 1.3 + 0.5 * len(groups)))
    for ax, name, label in zip(axes, ("success", "spl"), ("success rate", "SPL"), strict=True):
        ax.axvline(walk[name], color=GREY, linestyle="--", label="random walk")
        for row, seeds in enumerate(groups.values()):
            spread = row + np.linspace(-0.15, 0.15, len(seeds))  # so that equal seeds all show
            ax.plot([getattr(score, name) for score in seeds], spread, "o", color=BLUE)
        ax.set(xlabel=label, xlim=(-0.03, 1.03), ylim=(len(groups) - 0.5, -0.5))
    axes[0].set_yticks(range(len(groups)), list(groups))
    fig.legend(*axes[0].get_legend_handles_labels(), loc="outside upper right", fontsize="small")
    return fig


@torch.no_grad()
def critic_shapes(
    critics: Mapping[str, Callable[[Tensor], Tensor]], expert: Tensor, agent: Tensor
) -> Figure:
    """Each critic's score along a line, over the two sides' samples [B, 1]."""
    alt = "Four critics on a line. All rise toward the expert, on very different scales."
    fig, axes = figure(alt, 1, len(critics), sharex=True, size=(10.5, 2.9))
    x = torch.linspace(-2, 2, 200)[:, None]
    for ax, (name, critic) in zip(axes, critics.items(), strict=True):
        ax.plot(x, critic(x), color=GREY)
        ax.plot(agent[:25], critic(agent[:25]), "x", color=RED, label="agent")
        ax.plot(expert[:25], critic(expert[:25]), "o", color=BLUE, ms=4, label="expert")
        ax.set(title=name, xlabel="x")
    axes[0].set_ylabel("score")
    axes[0].legend(fontsize="small")
    return fig


def favourite_actions(scene: Scene, goal: int, favourite: np.ndarray) -> Figure:
    """The critic's best-scored action in each state [N], beside the oracle's likeliest."""
    best = oracle(scene, goal)
    wrong = (best[np.arange(len(scene)), favourite] == 0) & best.any(axis=1)
    alt = f"Two maps of arrows. {wrong.sum()} of the critic's start no shortest path."
    fig, axes = figure(alt, 1, 2, size=(7.4, 3.8))
    chosen = np.eye(4)[favourite] * best.any(axis=1, keepdims=True)
    for ax, policy, title in zip(axes, (chosen, best), ("critic", "oracle"), strict=True):
        draw_map(ax, scene, targets=[goal], policy=policy)
        ax.set_title(f"The {title}'s favourite action")
    plan = floor_plan(scene)
    axes[0].plot(*(plan.position + 0.3 * plan.facing)[wrong].T, "o", ms=27, mfc="none", mec=RED)
    return fig


def arrivals(audits: Mapping[str, np.ndarray], bins: int = 15) -> Figure:
    """Each audit is [seeds, updates, 2]: the mean reward, and the arriving steps' advantage.

    The advantage is NaN for an update in which nobody arrived.
    """
    alt = "In A the mean reward is 0 and arriving pays. In B it is above 0, and arriving costs."
    fig, axes = figure(alt, 1, 2)
    for column, ax in enumerate(axes):
        ax.axhline(0, color="black", linewidth=0.8)
        for (name, seeds), color, dash in zip(audits.items(), COLORS, DASHES, strict=False):
            for number, values in enumerate(seeds[..., column]):
                (seen,) = np.isfinite(values).nonzero()
                parts = np.array_split(seen, max(1, min(bins, len(seen))))
                x, y = np.transpose([(part.mean(), values[part].mean()) for part in parts])
                ax.plot(x, y, dash, color=color, label="" if number else f"version {name}")
        ax.set(xlabel="update", ylabel=("mean reward of a step", "advantage of arriving")[column])
    axes[0].legend(loc="center right")
    return fig
