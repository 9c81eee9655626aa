"""A failure that may be the marker's is tried again, then flagged, and is never remembered."""

import dataclasses
import sys

import pytest

from rlcourse.lessons.ppo.checks import CHECKS
from tests.classroom.test_grading import RIGHT, doing


def in_the_second(code):
    return RIGHT.replace("k1 = -log_ratio", f"{code}\n    k1 = -log_ratio")


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"ppo.py": in_the_second("import time; time.sleep(99)")}, "stood still"),
        ({"ppo.py": in_the_second("raise KeyboardInterrupt")}, "interrupted"),
        ({"ppo.py": in_the_second("import os; os.kill(os.getpid(), 15)")}, "from outside"),
        ({"ppo.py": in_the_second("import not_here.signal")}, "not_here"),
        pytest.param(
            {"ppo.py": in_the_second("import helper"), "helper.py": "x = t'{1}'"},
            "newer Python",
            marks=pytest.mark.skipif(sys.version_info >= (3, 14), reason="it has t-strings"),
        ),
    ],
    ids=["clock", "interrupt", "signal", "import", "syntax"],
)
def test_it_is_flagged_on_every_grading_and_the_other_marks_stand(
    course, monkeypatch, files, words
):
    if words == "stood still":
        quick = dataclasses.replace(CHECKS["kl_estimates"], seconds=0.2)
        monkeypatch.setitem(CHECKS, "kl_estimates", quick)
    course.write(files, "in/0042")
    for _ in range(2):
        report = course.grade("in")
        found = report["0042"]
        assert (report["exit"], report["marked"]) == (1, 1)
        assert (found["status"], found["total"]) == ("check", 6)
        assert [mark["status"] for mark in found["marks"]] == ["passed", "unmarked"]
        assert "kl_estimates" in found["notes"][0] and words in found["notes"][0]


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="it has type statements")
def test_a_file_in_newer_syntax_is_flagged(course):
    course.write({"0042/ppo.py": RIGHT + "type Batch = list[float]\n"}, "in")
    assert [course.grade("in")["0042"]["status"] for _ in range(2)] == ["check"] * 2


@pytest.mark.parametrize("accident", ["raise KeyboardInterrupt", "os.kill(os.getpid(), 15)"])
def test_what_happens_once_costs_nothing(course, accident):
    once = f"import os\n    if not os.path.exists(m := __file__ + '~'): os.mkdir(m); {accident}"
    course.write({"0042/ppo.py": doing(once)}, "in")
    found = course.grade("in")["0042"]
    assert (found["status"], found["total"]) == ("graded", 10)


def test_an_endless_loop_and_a_syntax_error_are_the_students(course, monkeypatch):
    quick = dataclasses.replace(CHECKS["kl_estimates"], seconds=0.5)
    monkeypatch.setitem(CHECKS, "kl_estimates", quick)
    loop = in_the_second("while True: pass")
    course.write({"0042/ppo.py": loop, "0107/ppo.py": RIGHT + "def f(:"}, "in")
    for marked in (2, 0):
        report = course.grade("in")
        assert (report["exit"], report["marked"]) == (0, marked)
        assert [report[id]["total"] for id in ("0042", "0107")] == [6, 0]
