"""A second core may make grading quicker, and must change no verdict."""

import os
import sys
import time

import psutil
import pytest

from rlcourse.course.source import Source
from rlcourse.course.syllabus import find_exercise
from rlcourse.grading.checks import check_of
from rlcourse.grading.grade import grade_jobs
from rlcourse.grading.runner import Job
from rlcourse.grading.scout import scouting

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a scout"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]
DQN = find_exercise("train_dqn")
START = "    torch.manual_seed(seed)\n"


def wait_for(path):
    deadline = time.monotonic() + 60
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))


@pytest.mark.parametrize("accident", [lambda: 1 / 0, lambda: os._exit(3), lambda: time.sleep(999)])
def test_only_what_it_passed_counts_and_it_is_gone_afterwards(tmp_path, accident):
    def passes(number):
        if number == 2:
            (tmp_path / "there").touch()
            accident()
        return number != 4

    before = psutil.Process().children()
    with scouting(6, passes, seconds=1000) as has_passed:
        wait_for(tmp_path / "there")
        assert [number for number in range(6) if has_passed(number)] == [3, 5]
    assert psutil.Process().children() == before


def test_with_no_time_or_no_room_there_is_no_scout(monkeypatch):
    forks = []

    def fork():
        forks.append(1)
        raise BlockingIOError

    monkeypatch.setattr(os, "fork", fork)
    for seconds in (0, 5):
        with scouting(2, bool, seconds) as has_passed:
            assert not has_passed(1) and len(forks) == bool(seconds)


@pytest.mark.parametrize(
    ("name", "mistakes"),
    [
        ("train_ppo", ["wrong-discount", "advantage-crosses-episodes"]),
        ("train_dqn", ["missing-done-mask", "linear-network"]),
    ],
)
def test_verdicts_are_the_same_word_for_word(name, mistakes):
    exercise = find_exercise(name)
    right, wrong = Source.read(exercise.lesson.solution), check_of(exercise).mistakes
    sources = [right, *(m.applied_to(right, name) for m in wrong if m.id in mistakes)]
    jobs = [Job(source, exercise) for source in sources]
    results = grade_jobs(jobs, spare_core=True)
    assert [result.mistake for result in results] == [None, *mistakes]
    assert results[0].status == "passed" and results == grade_jobs(jobs)


def dqn_that_first(*lines):
    text = DQN.lesson.solution.read_text("utf-8")
    assert text.count(START) == 1
    first = "".join(f"    {line}\n" for line in ("import os, time", *lines))
    return Job(Source(text.replace(START, first + START) + "CALLS = []\n", "/nowhere/dqn.py"), DQN)


def test_two_processes_share_the_trials_and_no_trial_sees_another(tmp_path):
    job = dqn_that_first(
        f"open(os.path.join({str(tmp_path)!r}, f'{{os.getpid()}}.pid'), 'w').close()",
        "CALLS.append(1)",
        "assert len(CALLS) < 5",
    )
    assert grade_jobs([job], spare_core=True)[0].status == "passed"
    assert len(list(tmp_path.glob("*.pid"))) == 2


def test_an_answer_that_fits_in_memory_only_once_passes(monkeypatch):
    monkeypatch.setattr("rlcourse.grading.isolation.MAX_EXTRA_MEMORY", 300_000_000)
    job = dqn_that_first("held = np.ones(200_000_000, np.uint8)")
    assert grade_jobs([job], spare_core=True)[0].status == "passed"
