"""What a submission can reach of the instructor's, and a learner's own answer of theirs."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from rlcourse._system import confinement, launcher
from rlcourse.grading import isolation
from rlcourse.grading.grade import grade, tasks_in
from tests.classroom.test_grading import doing

CONFINED = pytest.mark.skipif(not confinement.available(), reason="this system cannot confine")
EITHER_WAY = pytest.mark.parametrize("fork", sorted({launcher.FORK, False}))


@EITHER_WAY
def test_variables_reach_ones_own_answer_and_no_submission(course, monkeypatch, fork):
    monkeypatch.setattr(launcher, "FORK", fork)
    isolation.stop_servers()  # a server has the variables of its start
    monkeypatch.setenv("A_TOKEN", "private")
    course.write({"ppo.py": doing("import os; os.environ['A_TOKEN']")}, "in/0042")
    try:
        assert grade(tasks_in(Path("in/0042/ppo.py"))[:1])[0].status == "passed"
        assert course.grade("in")["0042"]["total"] == 4
        assert grade(tasks_in(Path("in/0042/ppo.py"))[:1])[0].status == "passed"
    finally:
        isolation.stop_servers()


@CONFINED
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_submission_cannot_read_them_from_another_process(course):
    wait = [sys.executable, "-c", "import sys; sys.stdin.read()"]
    with subprocess.Popen(wait, stdin=subprocess.PIPE, env=os.environ | {"A_TOKEN": "x"}) as shell:
        reads = f"assert b'A_TOKEN' in open('/proc/{shell.pid}/environ', 'rb').read()"
        course.write({"ppo.py": doing(reads)}, "in/0042")
        assert grade(tasks_in(Path("in/0042/ppo.py"))[:1])[0].status == "passed"
        found = course.grade("in")["0042"]
    assert found["total"] == 4 and "Permission denied" in found["notes"][0]


@CONFINED
@EITHER_WAY
def test_a_submission_writes_in_its_own_folders_alone(course, monkeypatch, fork):
    monkeypatch.setattr(launcher, "FORK", fork)
    roster = Path("roster.csv").resolve()
    before = roster.read_bytes()
    deeds = f"""import contextlib, os, subprocess, sys, tempfile
    for name in ("log.txt", __file__ + ".log", tempfile.mktemp(), os.devnull):
        open(name, "w").close()
    with contextlib.suppress(PermissionError):
        open({str(roster)!r}, "w")
    with contextlib.suppress(PermissionError):
        os.rename({str(roster)!r}, "mine")
    empties = "import sys; open(sys.argv[1], 'w')"
    subprocess.run([sys.executable, "-Sc", empties, {str(roster)!r}])"""
    course.write({"ppo.py": doing(deeds)}, "in/0042")
    assert course.grade("in")["0042"]["total"] == 10
    assert roster.read_bytes() == before
