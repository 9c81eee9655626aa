"""How many twins run at once."""

import time
from types import SimpleNamespace

import psutil
import pytest

from rlcourse.doctor.probe.experiments import pool
from rlcourse.doctor.probe.experiments.plans import Change, Outcome, Record


@pytest.mark.parametrize(("usable", "at_once"), [(1, 2), (3, 3), (64, 4)])
def test_twins_keep_to_the_cores_that_a_container_allows(usable, at_once, monkeypatch):
    monkeypatch.setattr(psutil, "cpu_count", lambda logical: 32)
    monkeypatch.setattr(pool, "usable_cores", lambda: usable)
    started = []

    def start(change, record):
        started.append(change)
        return SimpleNamespace(done=change == Change(), answer=lambda: Outcome(False))

    twins = pool.Twins(
        SimpleNamespace(start=start, end=lambda run: None), Record(), time.time() + 60
    )
    twins.start(*(Change(swap=name) for name in "abcdef"))
    assert twins.outcome(Change()).identical
    assert len(started) - len(twins.outcomes) == at_once
