"""Where a message says that an answer was, when it raised or was stopped."""

import dataclasses
import textwrap

import pytest

from rlcourse._system import launcher
from rlcourse.course.source import Source
from rlcourse.course.syllabus import find_exercise
from rlcourse.grading.grade import grade_jobs
from rlcourse.grading.runner import Job
from rlcourse.lessons.the_loop.checks import CHECKS

NAME = "discounted_return"
ANSWER = """\
import hülfe
def discounted_return(rewards, gamma):
    print("given", rewards)
    return rewards[0] if len(rewards) == 1 else hülfe.rest(rewards)
"""
OUTER = "  the_loop.py, line 4, in discounted_return\n    return rewards[0] if"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "Zoë's wörk").mkdir()
    return tmp_path / "Zoë's wörk"


@pytest.fixture
def graded(folder):
    def grade(body, kind=Source):
        """Case 2 reaches the body, which starts on line 3 of a module of the learner's."""
        head = "import itertools, json, os, time\ndef rest(rewards):\n"
        (folder / "hülfe.py").write_text(head + textwrap.indent(body, "    "), "utf-8")
        source = kind(ANSWER, str(folder / "the_loop.py"))
        (result,) = grade_jobs([Job(source, find_exercise(NAME))])
        return result

    return grade


def test_an_error_shows_every_frame_of_the_learners_and_no_other(graded, folder):
    result = graded("return json.dumps(rest)")
    assert result.case == 2 and OUTER in result.message and "encoder" not in result.message
    assert "(rewards)\n  hülfe.py, line 3, in rest\n    return json.dumps(rest)\n" in result.message
    assert [path.name for path in folder.iterdir()] == ["hülfe.py"]  # and no stale bytecode
    assert "return json.loads(rest)" in graded("return json.loads(rest)").message


def test_recursion_is_collapsed(graded):
    message = graded("def other():\n    return rest(rewards)\nreturn other()").message
    assert message.count("hülfe.py") == 2 and " times)" in message and OUTER in message


def test_a_source_names_its_own_lines_and_words(graded):
    class Cell(Source):
        def where(self, line):
            return f"cell line {line + 10}"

        def as_written(self, text):
            return text.replace("rest", "remainder")

    message = graded("raise ValueError('rest')", Cell).message
    assert "cell line 14" in message and "the_loop.py" not in message and "rest" not in message


def test_an_error_while_loading_has_a_case_to_run():
    source = Source(ANSWER.replace("hülfe", "missing"), "/nowhere/the_loop.py")
    (result,) = grade_jobs([Job(source, find_exercise(NAME))])
    assert result.case == 1 and "the_loop.py, line 1\n    import missing" in result.message
    assert "beside the exercise file, in exercises/" in result.message


COUNT = "for step in range(100): print(step)\n"
STOPS = {
    "loop": ("while True: pass", "timeout"),
    "loop with a test": ("for i in itertools.count():\n    if i < 0:\n        i += 1", "timeout"),
    "sleep": ("time.sleep(1000)", "timeout"),
    "one C call": ("sum(itertools.repeat(1))", "timeout"),
    "swallows": ("while True:\n    try: time.sleep(9)\n    except BaseException: pass", "timeout"),
    "memory": ("while True: rewards.append(b'x' * 10**7); time.sleep(0.02)", "error"),
    "crash": ("os.abort()", "error"),
}


@pytest.mark.parametrize(
    ("stop", "fork"),
    [*((stop, launcher.FORK) for stop in STOPS), ("one C call", False)],
)
def test_a_stop_shows_its_case_its_line_and_its_prints(stop, fork, graded, monkeypatch):
    monkeypatch.setattr(launcher, "FORK", fork)
    seconds = {"one C call": 3, "memory": 10, "crash": 10}.get(stop, 1)
    monkeypatch.setitem(CHECKS, NAME, dataclasses.replace(CHECKS[NAME], seconds=seconds))
    monkeypatch.setattr("rlcourse.grading.isolation.MAX_EXTRA_MEMORY", 300_000_000)
    body, status = STOPS[stop]
    result = graded(COUNT + body)
    assert (result.status, result.case) == (status, 2)
    assert OUTER in result.message and "case 2. Its arguments:" in result.message
    assert any(f"in rest\n    {line.strip()}\n" in result.message for line in body.splitlines())
    assert "It printed:\n  given [1.0, 4.0]\n  0\n" in result.message
    assert "91 more lines ...\n  95\n  96\n  97\n  98\n  99\n" in result.message
    method = "run" if status == "timeout" else "debug"  # the others would end the learner's kernel
    assert f'  lesson.case("{NAME}", 2).{method}()' in result.message


def test_a_flood_shows_its_line_and_its_latest_prints(graded):
    message = graded("for i in itertools.count(): print(f'{i:<999}')").message
    assert "printed over" in message and "hülfe.py, line 3" in message and "\n  998 " in message
