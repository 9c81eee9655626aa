"""The lesson's drawings."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, ScalarFormatter

from rlcourse.navigation.drawing import picture
from rlcourse.navigation.scene import Scene
from rlcourse.viz.navigation import draw_map
from rlcourse.viz.style import BLUE, COLORS, DASHES, RED, figure

Scores = Mapping[str, float]  # "success" and "spl"
_MEASURES = {"success": "success rate", "spl": "SPL"}


def the_task(scene: Scene, start: int, goal: int) -> Figure:
    """The two pictures that a walker gets, and the map that it does not."""
    alt = "The view from a corner of a small room, the goal's view, and a map with both places."
    fig, axes = figure(alt, 1, 3, size=(9.4, 2.9), width_ratios=(4, 4, 3))
    for ax, state, title in zip(axes, (start, goal), ("You see", "Find"), strict=False):
        ax.imshow(picture(scene, state))
        ax.set_title(title)
        ax.set_axis_off()
    draw_map(axes[2], scene, targets=[goal], path=[start])
    axes[2].set_title("The map, which is hidden")
    return fig


def by_limit(scores: Mapping[int, Scores]) -> Figure:
    """A random walk's scores, for each limit on an episode's steps."""
    alt = "As the step limit grows, a random walk's success rate goes to 1, but its SPL stays low."
    fig, ax = figure(alt)
    for (key, name), color, dash in zip(_MEASURES.items(), COLORS, DASHES, strict=False):
        values = [score[key] for score in scores.values()]
        ax.plot(list(scores), values, f"o{dash}", color=color, label=f"random walk, {name}")
    ax.set(xscale="log", xlabel="steps allowed", ylabel="score", ylim=(0, 1.05))
    ax.xaxis.set_major_formatter(ScalarFormatter())
    ax.legend(loc="upper left")
    return fig


def inputs(scene: Scene, states: Mapping[str, int]) -> Figure:
    """Each state's picture at its true size, above its features."""
    alt = "Coarse pictures of a few states, each above a bar chart of its 64 features."
    fig, axes = figure(alt, 2, len(states), size=(9.4, 3.5), height_ratios=(5, 3), sharey="row")
    for (top, bottom), (title, state) in zip(axes.T, states.items(), strict=True):
        top.imshow(scene.views[state])
        top.set_title(title)
        top.set_axis_off()
        bottom.stairs(scene.features[state, 0], fill=True, color=BLUE)
        bottom.set_xlabel("feature")
    axes[1, 0].set_ylabel("value")
    return fig


def first_moves(scene: Scene, answers: Mapping[int, tuple[np.ndarray, np.ndarray]]) -> Figure:
    """For each goal, the action probabilities [S, 4] and the values [S] of an episode's start."""
    alt = "One room, shown for each goal. The values peak near the goal, and the arrows differ."
    fig, axes = figure(alt, 1, len(answers), size=(10.5, 3.1))
    for ax, (goal, (probs, values)) in zip(axes, answers.items(), strict=True):
        away = np.arange(len(scene)) != goal  # no episode starts at its goal
        marks = np.where(away, values, np.nan), probs * away[:, None]
        draw_map(ax, scene, targets=[goal], values=marks[0], policy=marks[1], label="value")
        ax.set_title(f"shown the view from {goal}")
    return fig


def scoreboard(rows: Mapping[str, Sequence[Scores]], chance: Scores, alt: str) -> Figure:
    """A dot for each seed's score in each row, and a line at the random walk's."""
    fig, axes = figure(alt, 1, 2, sharey=True, size=(9.4, 1.3 + 0.45 * len(rows)))
    for ax, (key, name) in zip(axes, _MEASURES.items(), strict=True):
        for y, seeds in enumerate(rows.values()):
            spread = y + np.linspace(-0.15, 0.15, len(seeds))
            label = "" if y else "one seed"
            ax.plot([score[key] for score in seeds], spread, "o", color=BLUE, label=label)
        ax.axvline(chance[key], color=RED, linestyle="--", label="random walk, trained targets")
        ax.set(xlabel=name, xlim=(-0.03, 1.03), ylim=(len(rows) - 0.5, -0.5))
    axes[0].set_yticks(range(len(rows)), list(rows))
    axes[1].legend(loc="lower right")
    return fig


def by_scene(logs: Mapping[str, Sequence[np.ndarray]], alt: str, bins: int = 12) -> Figure:
    """Each run's log is [rollouts, 3]: the scene, the env steps and the arrivals of each."""
    scenes = np.unique(next(iter(logs.values()))[0][:, 0])
    fig, axes = figure(alt, 1, len(scenes), sharey=True)
    for ax, scene in zip(axes, scenes, strict=True):
        for (name, runs), color, dash in zip(logs.items(), COLORS, DASHES, strict=False):
            for number, log in enumerate(runs):
                table = np.column_stack([log[:, 1].cumsum(), 100 * log[:, 2] / log[:, 1]])
                parts = np.array_split(table[log[:, 0] == scene], bins)
                x, y = np.transpose([part.mean(axis=0) for part in parts])
                ax.plot(x, y, dash, color=color, label="" if number else name)
        ax.set(title=f"scene {scene}", xlabel="env steps, in all scenes")
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes[0].set(ylabel="arrivals in 100 steps", ylim=(0, None))
    axes[0].legend()
    return fig
