"""Figures and tables of many settings."""

import itertools

import numpy as np
import pytest
from matplotlib.legend import Legend

from rlcourse.runs.curves import Curve
from rlcourse.runs.scores import Score, score_text
from rlcourse.sweeps.result import Job, Sweep
from rlcourse.viz.settings import settings_figure

LONG = "data/seasonal demand of the northern warehouses, in $ with $promotions and returns.csv"


def curves(rates, demands):
    step = np.arange(1, 50) * 100
    for rate, demand, seed in itertools.product(rates, demands, range(2)):
        config = {"seed": seed, "learning_rate": rate, "env_kwargs": {"demand": demand}}
        yield Curve("run", step, np.sqrt(step) + seed, 5000, "ppo", "Shop-v0", str(seed), config)


@pytest.mark.parametrize(
    ("rates", "demands", "panels"),
    [
        ([0.1, 0.2], [3], 1),
        ([1, 2, 3], [LONG, [1, 2]], 1),
        (range(4), [LONG, 2, 3], 3),
        (range(13), [3], 3),
    ],
)
def test_a_legend_covers_nothing_and_each_setting_has_a_line_of_its_own(rates, demands, panels):
    fig = settings_figure(list(curves(rates, demands)))
    fig.draw_without_rendering()
    assert len(fig.axes) == panels and fig.get_suptitle() == "ppo on Shop-v0"
    for box in (legend.get_window_extent() for legend in fig.findobj(Legend)):
        assert not any(box.overlaps(ax.bbox) for ax in fig.axes)
        assert fig.bbox.contains(*box.min) and fig.bbox.contains(*box.max)
    assert all(ax.bbox.height > 2 * fig.dpi for ax in fig.axes)
    colours = {(ax, line.get_color()) for ax in fig.axes for line in ax.lines}
    assert len(colours) == len(rates) * len(demands)


def test_a_grid_is_labelled_by_its_keys_in_the_order_of_their_values():
    fig = settings_figure(list(curves([0.001, 5e-05, 0.01], [128, 32, 64, 8])))
    assert [ax.get_title() for ax in fig.axes] == [f"learning_rate={x}" for x in (5e-5, 1e-3, 0.01)]
    labels = [text.get_text() for text in fig.legends[0].get_texts()]
    assert labels == [f"env.demand={x}" for x in (8, 32, 64, 128)]


def test_returns_keep_three_significant_digits():
    scores = [487.31, -152.64, 9.351, 0.955, 0.9996, 1, 0.05, -0.0, 0.00123, 3e12, np.nan]
    texts = "487.3 -152.6 9.35 0.955 1.00 1.0 0.05 0.0 0.00123 3.00e+12 nan"
    assert " ".join(map(score_text, scores)) == texts
    assert str(Score.of([0.955] * 2)).startswith("0.955 (95% interval 0.955 to 0.955")
    assert repr(Sweep([Job({}, 0, "finished", eval_return=0.955)])).count("0.955") == 3
