"""The lesson's drawings."""

from collections.abc import Callable, Mapping, Sequence

import gymnasium as gym
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from rlcourse.viz.animation import Animation, frame_of, rendering
from rlcourse.viz.style import BLUE, COLORS, DASHES, GREEN, GREY, RED, figure

Policy = Callable[[np.ndarray], int]
FEATURES = ("cart position", "cart velocity", "pole angle", "pole's turning rate")


def two_endings(players: Mapping[str, Policy]) -> Figure:
    """The pole's angle through one game of CartPole for each player."""
    alt = "One pole leans past 12 degrees and its game ends. The other is upright when its does."
    fig, axes = figure(alt, 1, len(players), sharey=True)
    for ax, color, (name, policy) in zip(axes, (RED, BLUE), players.items(), strict=True):
        env = gym.make("CartPole-v1")
        seen, ended = [env.reset(seed=0)[0]], False
        while not ended:
            obs, _, terminated, truncated, _ = env.step(policy(seen[-1]))
            seen.append(obs)
            ended = terminated or truncated
        angles, steps = np.degrees(np.array(seen)[:, 2]), len(seen) - 1
        ax.axhspan(-12, 12, color=GREY, alpha=0.12, linewidth=0, label="the pole counts as up")
        ax.plot(angles, color=color)
        ax.plot(steps, angles[-1], "X", color="black", markersize=9, label="the game ends")
        ax.set(title=f"{name}: {steps} points", xlabel="step", ylim=(-17, 17))
    axes[0].set_ylabel("pole angle (degrees)")
    axes[-1].legend(loc="lower left")
    return fig


def loop() -> Figure:
    """The agent and the env, and what passes between them."""
    alt = "The agent sends the env an action. The env answers with a reward and an observation."
    fig, ax = figure(alt, size=(6, 2.1))
    _box(ax, 0, "agent", BLUE)
    _box(ax, 4, "env", GREEN)
    _arrow(ax, (0.5, 0.35), (3.5, 0.35), bend=-0.2)
    _arrow(ax, (3.5, -0.35), (0.5, -0.35), bend=-0.2)
    ax.text(2, 0.9, "action", ha="center")
    ax.text(2, -1.08, "reward, next observation", ha="center")
    ax.set(xlim=(-0.8, 4.8), ylim=(-1.2, 1.2))
    ax.set_axis_off()
    return fig


def corridor(values: Sequence[float]) -> Figure:
    """The rooms, each with its value. The exit is last, and has no entry in `values`."""
    alt = "The corridor's rooms in a row. Their values rise toward the exit, whose own value is 0."
    fig, ax = figure(alt, size=(7.5, 1.6))
    for room, value in enumerate([*values, 0]):
        is_exit = room == len(values)
        _box(ax, room, "exit" if is_exit else f"room {room}", GREEN if is_exit else BLUE)
        ax.text(room, -0.75, f"V = {value:.3g}", ha="center")
        if not is_exit:
            _arrow(ax, (room + 0.1, 0.4), (room + 0.9, 0.4), bend=-0.3)
            ax.text(room + 0.5, 0.8, f"reward {int(room == len(values) - 1)}", ha="center")
    ax.set(xlim=(-0.5, len(values) + 0.5), ylim=(-0.9, 1.1))
    ax.set_axis_off()
    return fig


def deadline_values(values: np.ndarray) -> Figure:
    """values [rooms, T] with 1 to T steps left, beside the last column for any time left."""
    alt = "With a mere time limit a room has one value. With a deadline, it is 0 if time is short."
    fig, axes = figure(alt, 1, 2, sharey=True, size=(9.4, 2.8))
    rooms, times = values.shape
    tables = {
        "we stop watching (truncated)": np.broadcast_to(values[:, -1:], values.shape),
        "the exit locks (terminated)": values,
    }
    for ax, (title, table) in zip(axes, tables.items(), strict=True):
        extent = 0.5, times + 0.5, rooms - 0.5, -0.5
        ax.imshow(table, cmap="Blues", vmin=0, vmax=1.8, extent=extent, aspect="auto")
        for (room, column), value in np.ndenumerate(table):
            ax.text(column + 1, room, f"{value:.3g}", ha="center", va="center")
        ax.set(title=f"values if {title}", xlabel="steps left", yticks=range(rooms))
        ax.grid(visible=False)
    axes[0].set_ylabel("room")
    return fig


def feature_scales(raw: np.ndarray, normalised: np.ndarray) -> Figure:
    """CartPole's observations [B, 4], before and after normalising."""
    alt = "Raw, the cart's two features dwarf the pole's. Normalised, all four are about as wide."
    fig, axes = figure(alt, 1, 2, sharey=True, size=(9.4, 2.6))
    for ax, title, rows in zip(axes, ("raw", "normalised"), (raw, normalised), strict=True):
        low, high = np.percentile(rows, [5, 95], axis=0)
        ax.barh(FEATURES, high - low, left=low, height=0.5, color=BLUE, edgecolor=BLUE)
        ax.set(title=title, xlabel="the middle 90% of the values")
        ax.use_sticky_edges = False
        ax.locator_params(axis="x", nbins=5)
    axes[0].invert_yaxis()
    return fig


def search_curves(scores: Mapping[str, Sequence[Sequence[float]]]) -> Figure:
    """scores [seeds, tries] of each random search, as the best so far."""
    alt = "Random search stalls in millimetres. In metres, or once normalised, it climbs to 500."
    fig, ax = figure(alt, size=(8, 3.3))
    for color, dash, (label, runs) in zip(COLORS, DASHES, scores.items(), strict=False):
        _seeds(ax, np.maximum.accumulate(runs, axis=1), color, dash, label)
    ax.set(xlabel="policies tried", ylabel="best total reward so far", ylim=(0, 520))
    fig.legend(loc="outside right upper")
    return fig


def value_curves(histories: Mapping[int, Mapping[str, Sequence[Sequence[float]]]]) -> Figure:
    """For each time limit and version, the estimates [seeds, transitions] of room 0's value."""
    alt = "With a long time limit both versions settle together. With a short one, A is far lower."
    fig, axes = figure(alt, 1, len(histories), sharey=True)
    for ax, (limit, versions) in zip(axes, histories.items(), strict=True):
        for color, dash, (name, runs) in zip(COLORS, DASHES, versions.items(), strict=False):
            shortest = min(map(len, runs))
            _seeds(
                ax, np.array([run[:shortest] for run in runs]), color, dash, f"version {name}", 50
            )
        ax.set(title=f"max_steps = {limit}", xlabel="transitions")
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes[0].set_ylabel("estimated value of room 0")
    axes[0].legend(loc="lower right")
    return fig


def cartpole(policy: Policy, alt: str, steps: int = 200) -> Animation:
    """The first `steps` steps of one episode, at the env's own speed."""
    with rendering("CartPole-v1") as env:
        obs, _ = env.reset(seed=0)
        frames = [frame_of(env)]
        for step in range(steps):
            obs, _, terminated, truncated, _ = env.step(policy(obs))
            if step % 2:
                frames.append(frame_of(env))
            if terminated or truncated:
                break
    return Animation(frames, alt, fps=25)


def _seeds(ax: Axes, runs: np.ndarray, color: str, dash: str, label: str, every: int = 1) -> None:
    x, runs = np.arange(1, runs.shape[1] + 1)[::every], runs[:, ::every]
    ax.plot(x, runs.T, dash, color=color, linewidth=0.7, alpha=0.45)
    ax.plot(x, runs.mean(axis=0), dash, color=color, linewidth=2.2, label=label)


def _box(ax: Axes, x: float, text: str, color: str) -> None:
    box = {"boxstyle": "round,pad=0.6", "facecolor": "white", "edgecolor": color, "linewidth": 2}
    ax.text(x, 0, text, ha="center", va="center", fontsize="large", bbox=box)


def _arrow(ax: Axes, start: tuple[float, float], end: tuple[float, float], bend: float) -> None:
    style = {"arrowstyle": "-|>", "color": GREY, "connectionstyle": f"arc3,rad={bend}"}
    ax.annotate("", end, start, arrowprops=style)
