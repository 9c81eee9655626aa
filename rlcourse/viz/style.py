"""The look of every figure. Nothing here touches pyplot or matplotlib's global settings."""

import base64
import html
import io
import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from PIL import Image

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, RED, GREEN, ORANGE, PINK, SKY = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#E69F00",
    "#CC79A7",
    "#56B4E9",
)
GREY = "#666666"
COLORS = (BLUE, RED, GREEN, ORANGE, PINK, SKY)
DASHES = ("-", "--", "-.", ":")


class DescribedFigure(Figure):
    """A figure that shows itself in a notebook, with its `alt` text and any `note` below it."""

    alt = ""
    note = ""

    def png(self) -> bytes:
        """With a palette, which makes it a third of the size."""
        pixels = _pixels(self)
        if self.note:  # on a strip of its own, where it can cover nothing
            strip = Figure(figsize=(self.get_figwidth(), 0.4), dpi=self.dpi, facecolor="#fff3cd")
            strip.text(0.5, 0.5, self.note, ha="center", va="center", fontsize=9, wrap=True)
            pixels = np.vstack([pixels, _pixels(strip)])
        small = io.BytesIO()
        image = Image.fromarray(pixels).quantize(256, Image.Quantize.MAXCOVERAGE)
        image.save(small, "png", optimize=True)
        return small.getvalue()

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        # JupyterLab reads alt text only from HTML; other viewers show only the plain image.
        data, alt = base64.b64encode(self.png()).decode(), f"{self.alt} {self.note}".strip()
        return {"text/html": image_tag("png", data, alt), "image/png": data}

    def __repr__(self) -> str:
        return f"<Figure: {self.alt} {self.note}".strip() + ">"


def _pixels(fig: Figure) -> np.ndarray:
    """[H, W, 3]."""
    file = io.BytesIO()
    fig.savefig(file, format="png", bbox_inches=fig.bbox_inches)
    return np.array(Image.open(file).convert("RGB"))


def figure(
    alt: str,
    rows: int = 1,
    columns: int = 1,
    *,
    size: tuple[float, float] | None = None,
    **grid: Any,
) -> tuple[DescribedFigure, Any]:
    """A figure and its axes, as `pyplot.subplots` gives them. `alt` says what it shows."""
    size = size or (min(2.6 + 3.4 * columns, 10.5), 0.5 + 2.8 * rows)
    fig = DescribedFigure(figsize=size, dpi=90, layout="constrained", facecolor="white")
    fig.alt = alt
    axes = fig.subplots(rows, columns, **grid)
    for ax in fig.axes:
        ax.set_prop_cycle(cycler(color=COLORS))
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(color="#e8e8e8")
        ax.set_axisbelow(True)
    return fig, axes


def legend_below(
    fig: Figure, entries: tuple[list[Any], list[str]], ax: Axes | None = None, **style: Any
) -> None:
    """A legend under `ax`, or under the whole figure, which grows to make room for it."""
    letters = int(12 * fig.get_figwidth()) - 12  # that fit on a line
    labels = [textwrap.fill(label, letters, break_on_hyphens=False) for label in entries[1]]
    widest = max((len(line) for label in labels for line in label.splitlines()), default=0)
    style |= {"ncols": max(1, letters // (widest + 6)), "frameon": False, "handlelength": 3}
    if ax is None:
        legend = fig.legend(entries[0], labels, loc="outside lower center", **style)
    else:  # the padding clears the ticks and the axis's label
        place: Any = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 3.5}
        legend = ax.legend(entries[0], labels, **place, **style)
    fig.set_figheight(fig.get_figheight() + legend.get_window_extent().height / fig.dpi)


def image_tag(kind: str, data: str, alt: str) -> str:
    return f'<img alt="{html.escape(alt)}" src="data:image/{kind};base64,{data}">'


def literal(text: str) -> str:
    """A user's text as a label: matplotlib reads $ as maths, and hides a leading underscore."""
    return (" " if text.startswith("_") else "") + text.replace("$", r"\$")
