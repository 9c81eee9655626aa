"""The page "Your own project", from top to bottom."""

import re
import shlex
import sys
from pathlib import Path

import numpy as np
import scipy.stats

import rlcourse
from rlcourse import cli

PAGE = Path(__file__).parents[2] / "docs/project.md"


def best_profit(demand, days=30, capacity=12):
    """By dynamic programming."""
    chance, later = scipy.stats.poisson.pmf(np.arange(60), demand), np.zeros(capacity + 1)

    def value(stock, order):
        sold = np.minimum(stock + order, np.arange(60))
        left = stock + order - sold
        return chance @ (3 * sold - order - 2 * (order > 0) - 0.2 * left + later[left])

    for _ in range(days):
        stocks = range(capacity + 1)
        later = np.array([max(value(s, a) for a in range(min(9, 13 - s))) for s in stocks])
    return later[0]


def test_the_page_runs_and_the_shop_earns_nearly_the_most_that_it_can(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for language, text in re.findall(r"(?s)```(\w+)\n(.*?)```", PAGE.read_text("utf-8")):
        if language == "py":
            Path("inventory.py").write_text(text, "utf-8")
        elif language == "python":
            exec(compile(text, PAGE.name, "exec"), {})
        else:
            for line in text.splitlines():
                assert cli.main(shlex.split(line)[1:]) == 0, line
    for name, demand in (("shop", 4), ("busy", 6), ("own", 3)):
        earned = rlcourse.load(f"runs/{name}").evaluate(200).mean
        assert 0.9 < earned / best_profit(demand) < 1.03
