"""How many twins run at once, and in which order."""

import time
from types import SimpleNamespace

import psutil
import pytest

from rlcourse.doctor.inquiries import pool
from rlcourse.doctor.probe.experiments.steering import Scramble


def idle_pool(started):
    def start(change, **job):
        started.append(change)
        return SimpleNamespace(done=False)

    return pool.Pool(SimpleNamespace(start=start, end=lambda run: None), time.time() + 600)


@pytest.mark.parametrize(("usable", "at_once"), [(1, 2), (3, 3), (64, 4)])
def test_twins_keep_to_the_cores_that_a_container_allows(usable, at_once, monkeypatch):
    monkeypatch.setattr(psutil, "cpu_count", lambda logical: 32)
    monkeypatch.setattr(pool, "usable_cores", lambda: usable)
    twins = idle_pool(started := [])
    for seed in (5, 4, 3, 2, 1, 0, 0):
        twins.ask(Scramble(seed), rank=seed)
    twins.tend(twins.cores, range(6))
    assert started == [Scramble(seed) for seed in range(at_once)]


def test_one_valuable_twin_need_not_wait_for_lesser_ones():
    twins = idle_pool(started := [])
    for seed, rank in enumerate((2, 2, 2, 0, 0)):
        twins.ask(Scramble(seed), rank)
        twins.tend(2, range(3))
    assert started == [Scramble(0), Scramble(1), Scramble(3)]


def test_nobody_waits_for_a_closed_pool():
    twins = pool.Twins(idle_pool([]), 0)
    twins.start(Scramble(0))
    twins.pool.close()
    for seed in (0, 1):
        with pytest.raises(pool.Undecided, match="time ran out"):
            twins.answer(Scramble(seed))
