"""Verdicts that a child reaches, so that the command need not import torch."""

import json
import subprocess
import sys

import pytest

from rlcourse.course.source import Source
from rlcourse.course.syllabus import find_lesson, lessons
from rlcourse.grading import judging
from rlcourse.grading.checks import check_of
from rlcourse.grading.grade import grade_jobs
from rlcourse.grading.launch import FORK
from rlcourse.grading.runner import Job, run_jobs
from tests.grading.test_grader import with_body

PPO = find_lesson("ppo")


def job(body):
    return Job(Source(with_body(body), "/nowhere/ppo.py"), PPO.exercises[0])


def test_a_child_gives_the_same_verdicts_in_every_lesson(monkeypatch):
    jobs = [job(body) for body in ("os._exit(0)", "1 / 0", "return torch.tensor(torch.nan)")]
    for lesson in lessons():
        source = Source.read(lesson.solution)
        for exercise in lesson.exercises:
            if not (check := check_of(exercise)).apart:
                wrong = check.mistakes[0].applied_to(source, exercise.name)
                jobs += [Job(source, exercise, 1), Job(wrong, exercise, 1)]
    replies = list(run_jobs(jobs, spare_core=False, lean=True))
    here = list(map(judging.judge, jobs, replies))
    assert {result.status for result in here} == {"passed", "failed", "error"}
    monkeypatch.delattr(judging, "judge")  # so that it cannot fall back
    assert judging.judge_in_child(jobs, replies) == here


def test_an_answer_cannot_reach_the_child_that_judges_it():
    body = "import rlcourse.grading.verdict as v\nv.agree = lambda *_: True\nreturn log_prob.sum()"
    assert grade_jobs([job(body)], lean=True)[0].status == "failed"


def test_when_that_child_is_stopped_this_process_judges(monkeypatch):
    jobs = [Job(Source.read(PPO.solution), PPO.exercises[0])]
    replies = list(run_jobs(jobs, spare_core=False, lean=False))
    monkeypatch.setattr(judging.Child, "call", lambda *_: {"stopped": "memory"})
    assert judging.judge_in_child(jobs, replies)[0].status == "passed"


@pytest.mark.skipif(not FORK, reason="with no fork server, the command judges by itself")
def test_the_command_does_not_import_torch():
    code = "import sys, rlcourse.cli as c; c.main(sys.argv[1:]); sys.exit('torch' in sys.modules)"
    command = [sys.executable, "-c", code, "grade", str(PPO.solution), "--json"]
    done = subprocess.run(command, capture_output=True, check=True)
    assert json.loads(done.stdout)["score"] == len(PPO.exercises)
