"""The grader against files as learners really leave them."""

import codecs
import dataclasses
import json
import textwrap

import psutil
import pytest

from rlcourse.course.source import Source
from rlcourse.course.syllabus import find_exercise, find_lesson
from rlcourse.grading.grade import grade, grade_jobs, tasks_in
from rlcourse.grading.runner import Job
from rlcourse.lessons.ppo.checks import CHECKS

PPO = find_lesson("ppo")
SOLUTION = PPO.solution.read_text("utf-8")
QUICK = PPO.exercises[:4]
HEAD = "import os, sys, time, torch\n\ndef clipped_loss(log_prob, old_log_prob, advantage, clip):\n"


def graded(*texts):
    exercise = find_exercise("clipped_loss")
    return grade_jobs([Job(Source(text, "/nowhere/ppo.py"), exercise) for text in texts])


def with_body(body):
    return HEAD + textwrap.indent(body, "    ")


def grade_bytes(path, content):
    path.write_bytes(content)
    return grade([(path, exercise) for exercise in QUICK])


def test_an_accident_costs_that_exercise_alone(monkeypatch):
    monkeypatch.setitem(
        CHECKS, "clipped_loss", dataclasses.replace(CHECKS["clipped_loss"], seconds=3)
    )
    monkeypatch.setattr("rlcourse.grading.isolation.MAX_EXTRA_MEMORY", 100_000_000)
    accidents = [
        ("while True: pass", "timeout", "loop that never ends"),
        ("time.sleep(1000)", "timeout", "stood still for 9 seconds"),
        ("x = []\nwhile True: x.append(torch.ones(10**6))", "error", "over 95 MB of memory"),
        ("os._exit(0)", "error", "took Python down"),
        ("sys.exit(0)", "error", "sys.exit"),
        ("input()", "error", "keyboard"),
        ("breakpoint()", "error", "keyboard"),
        ("while True: print('x' * 100)", "error", "printed over"),
        ("return clipped_loss(1, 2, 3, 4)", "error", "RecursionError"),
        ("raise KeyboardInterrupt", "error", "KeyboardInterrupt"),
        ("os.write(1, b'{}\\n')", "failed", "returns None"),
        ("return torch.zeros(10**4, 10**2)", "failed", "[10000, 100]"),
        ("torch.ones(1).long().lerp_(torch.ones(1).long(), 0.5)", "error", "Long"),
        ("x = 1\nraise NotImplementedError", "not_started", "ppo.py, line 5 still"),
    ]
    *results, last = graded(*(with_body(body) for body, _, _ in accidents), SOLUTION)
    for (body, status, words), result in zip(accidents, results, strict=True):
        assert result.status == status and words in result.message, body
    assert last.status == "passed"
    servers = [p for p in psutil.Process().children() if "_system.launcher" in str(p.cmdline())]
    assert not any(keeper.children() for server in servers for keeper in server.children())


@pytest.mark.parametrize(
    "reply",
    [
        {},
        {"seen": [], "printed": []},
        {"seen": [{"result": {"kind": "tensor", "shape": []}}], "printed": 1},
        {"seen": [], "printed": [], "error": {"type": "X", "text": "", "frames": [[1]]}},
    ],
)
def test_a_forged_reply_is_no_pass_and_no_traceback(reply):
    forge = f"import json; json.dumps = lambda _: {json.dumps(reply)!r}"
    (result,) = graded(with_body(forge))
    assert result.status == "error" and "interfered" in result.message
    assert graded(SOLUTION)[0].status == "passed"


def test_an_answer_cannot_reach_the_process_that_judges_it():
    body = "import rlcourse.grading.verdict as v\nv.agree = lambda *_: True\nreturn log_prob.sum()"
    assert graded(with_body(body))[0].status == "failed"


def test_no_trial_of_an_agent_sees_another():
    exercise = find_lesson("dqn").exercises[-1]
    text, start = exercise.lesson.solution.read_text("utf-8"), "    torch.manual_seed(seed)\n"
    assert exercise.name == "train_dqn" and text.count(start) == 1
    text = text.replace(start, f"    CALLS.append(1)\n    assert len(CALLS) < 5\n{start}")
    job = Job(Source(text + "CALLS = []\n", "/nowhere/dqn.py"), exercise)
    assert grade_jobs([job])[0].status == "passed"


def test_the_packages_own_answer_is_no_answer():
    results = graded(
        "from rlcourse.algos.ppo import clipped_loss",
        with_body(
            "from rlcourse.algos import ppo\n"
            "return ppo.clipped_loss(log_prob, old_log_prob, advantage, clip)"
        ),
        "import importlib as i\nclipped_loss = i.import_module('rlcourse.algos.ppo').clipped_loss",
        "from solutions.ppo import *",
    )
    assert [(r.status, r.mistake) for r in results] == [("failed", "calls-the-package")] * 4


def test_messages_show_the_smallest_case_and_never_the_solution():
    flipped = SOLUTION.replace("return -objective", "print('ratio', ratio)\n    return objective")
    both = flipped.replace("advantage.detach()", "advantage")
    unknown = SOLUTION.replace("return -objective", "return -3 * objective")
    changes = SOLUTION.replace("return -objective", "old_log_prob.data *= 2\n    return -objective")
    results = graded(flipped, both, unknown, changes, with_body("return undefined"))
    assert [r.mistake for r in results] == ["flipped-sign", "flipped-sign", None, None, None]
    assert "ratio tensor([1.]" in results[0].message
    for result in results[:3]:
        assert "  log_prob: tensor([-1.0])\n  old_log_prob: tensor([-1.0])" in result.message
        assert "expected: tensor(-2.0)" in result.message
        assert "clamp" not in result.message
    assert "changes its caller's data" in results[3].message
    assert "is not defined\n  ppo.py, line 4, in clipped_loss" in results[4].message


def test_what_an_exercise_does_not_need_is_not_run():
    noise = "\nimport not_installed\nfor ratio in iter(int, 1): pass\nx = clipped_loss()\nexit()\n"
    table = "SIGNS = []\nfor i in range(2):\n    SIGNS.append(-1)\n"
    helped = table + SOLUTION.replace("return -objective", "return SIGNS[1] * objective")
    assert [result.status for result in graded(SOLUTION + noise, helped)] == ["passed"] * 2


def test_files_as_editors_save_them_grade_the_same(tmp_path):
    text = SOLUTION.replace("k1 = -log_ratio", "k1 = log_ratio  # naïve")
    forms = {
        "bom-crlf": codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        "cr": text.replace("\n", "\r").encode(),
        "tabs": text.replace("    ", "\t").encode(),
        "some-tabs": text.replace("    k2 =", "\tk2 =").encode(),
    }
    tasks = []
    for name, content in {"plain": text.encode(), **forms}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "PPO.py").write_bytes(content)
        tasks += tasks_in(tmp_path / name)[:4]
    results = grade(tasks)
    assert [r.mistake or r.status for r in results[:4]] == ["passed", "passed", "k1-sign", "passed"]
    assert results == results[:4] * 5


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"import torch\n\ndef f(:\n", "syntax error on line 3"),
        (b"\nreturn 1\n", "syntax error on line 2"),
        (SOLUTION.encode("utf-16"), "save it as UTF-8"),
        (b"x = 1\n\n# na\xefve\n", "save it as UTF-8"),
        (b"#" * 300_000, "larger than 200 kB"),
        (b"x = 1" + b" + 1" * 20_000, "nested too deeply"),
    ],
    ids=range(6),
)
def test_an_unreadable_file_says_why(content, words, tmp_path):
    for result in grade_bytes(tmp_path / "ppo.py", content):
        assert result.status == "error" and words in result.message


def test_an_empty_file_is_not_started(tmp_path):
    assert {result.status for result in grade_bytes(tmp_path / "ppo.py", b"")} == {"not_started"}
