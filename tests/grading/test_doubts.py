"""Telling a failure that may be this computer's from one that is the answer's."""

import dataclasses
import sys
from pathlib import Path

import pytest

from rlcourse.clinic.catalogue import families
from rlcourse.course.history import History
from rlcourse.course.syllabus import lessons
from rlcourse.course.workspace import Workspace
from rlcourse.grading.doubts import about_syntax
from rlcourse.grading.grade import grade
from rlcourse.lessons.ppo.checks import CHECKS
from tests.grading.test_grader import PPO, SOLUTION, grade_bytes, graded, with_body

NEWER = [
    'print(f"{row["mean"]}")',
    "print(f'{', '.join(names)}')",
    'print(\n    1,\n    f"{"#" * 3}",\n)',
    "text = f'{\"\\n\".join(lines)}'",
    'text = f"{\n    x  # why\n}"',
    'text = f"""{"""a"""}"""',
    "type Batch = list[float]",
    "class A: type B[T] = list[T]",
    "def first[T](items: list[T]) -> T: ...",
    "class Buffer[T = int]: ...",
    'text = t"{x}"',
    "print(1,\n    Rt'''\n{x}''')",
    "try: pass\nexcept KeyError, ValueError: pass",
]


@pytest.mark.parametrize("line", NEWER)
def test_newer_syntax_passes_or_is_in_doubt(line):
    result = grade_bytes(Path("ppo.py"), f"{SOLUTION}\n{line}\n".encode())[0]
    assert result.status == "passed" or "newer Python" in result.doubt


@pytest.mark.parametrize("line", ["def f(:", "print(f'{x:.2f}'", "x = 't' 1", "if type(x) = 1: 2"])
def test_a_plain_syntax_error_is_the_answers(line):
    result = grade_bytes(Path("ppo.py"), f"{SOLUTION}\n{line}\n".encode())[0]
    assert (result.status, result.doubt) == ("error", "")


def test_nothing_that_students_are_given_looks_newer():
    files = [path for lesson in lessons() for path in (lesson.starter, lesson.solution)]
    texts = [path.read_text("utf-8") for path in files] + [x.healthy for x in families().values()]
    assert not any(about_syntax(SyntaxError("invalid syntax"), text) for text in texts)


def test_which_errors_are_in_doubt():
    expected = {
        "import not_on_this_computer": True,
        "from itertools import of_a_later_python": True,
        "time.of_a_later_python()": True,
        "def inner(x: Undefined): pass\n1 / 0": sys.version_info < (3, 14),
        "raise KeyboardInterrupt": True,
        "os.kill(os.getpid(), 15)": True,
        "open('/nowhere/log.txt', 'w')": True,
        "torch.minimun()": False,
        "undefined": False,
        "sys.exit()": False,
        "if len(advantage) > 1: import not_on_this_computer\nreturn 7": False,  # wrong before that
    }
    results = graded(*map(with_body, expected))
    assert {body: bool(x.doubt) for body, x in zip(expected, results, strict=True)} == expected


def test_a_workspace_keeps_no_time_out_by_the_clock(monkeypatch):
    exercise, workspace = PPO.exercises[0], Workspace(Path.cwd())
    monkeypatch.setitem(
        CHECKS, exercise.name, dataclasses.replace(CHECKS[exercise.name], seconds=0.5)
    )
    file, stall = workspace.exercise_file(PPO), Path("stall").resolve()
    waits = f"import posix, time\n    while posix.access({str(stall)!r}, 0): time.sleep(1)"
    waits = waits.replace("posix", "nt" if sys.platform == "win32" else "posix")
    workspace.write(file, SOLUTION.replace("return -objective", f"{waits}\n    return -objective"))
    stall.touch()
    assert grade([(file, exercise)], workspace, reuse=True)[0].status == "timeout"
    assert History(workspace, exercise).version(1).grade == "not graded"
    stall.unlink()
    monkeypatch.undo()
    assert grade([(file, exercise)], workspace, reuse=True)[0].status == "passed"
    stall.touch()  # a pass, though, is kept
    assert grade([(file, exercise)], workspace, reuse=True)[0].status == "passed"
