"""Which of a student's files is graded, and what they are told of it."""

import json
import random
from pathlib import Path

import pytest

from rlcourse.classroom.assignment import read_assignment
from rlcourse.classroom.cases import cases_of, tickets_of
from rlcourse.classroom.roster import Student
from rlcourse.classroom.secret import read_key
from rlcourse.clinic.form import form_text
from rlcourse.course.syllabus import find_lesson

ROOT = Path(__file__).parents[2]
BLANK = find_lesson("ppo").starter.read_text("utf-8")
OLD, NEW = (f"def clipped_loss(*args):\n    return {x!r}\n" for x in ("old", "new"))
MORE = "def kl_estimates(*args):\n    return 0\n"
CASE = "[[case]]\nlevel = 1\npoints = 10\n"


def notebook(*cells):
    return json.dumps({"cells": [{"cell_type": "code", "source": [cell]} for cell in cells]})


def cell(code):
    return f"%%exercise {code.split()[1].partition('(')[0]}\n{code}"


def handed_in(course, files):
    course.write({"in/0042.zip": course.zipped(files)})
    return course.received("in")["0042"]


@pytest.mark.parametrize(
    ("files", "status"),
    [
        ({"ppo.py": NEW, "ppo - Copy.py": OLD, "ppo copy 2.py": OLD}, "graded"),
        ({"ppo.py": NEW, "old_ppo.py": OLD, "ppo.bak.py": "def clipped_loss(:"}, "graded"),
        ({"exercises/ppo.py": NEW, "backup/ppo.py": OLD, "Old 2/exercises/ppo.py": OLD}, "graded"),
        (
            {"ppo.py": NEW, "backups/ppo-2.py": OLD, "history/clipped_loss/9.py": OLD + MORE},
            "graded",
        ),
        ({"ppo.py": NEW, "._ppo.py": OLD, ".ipynb_checkpoints/ppo-checkpoint.py": OLD}, "graded"),
        ({"ppo.py": NEW, "ppo (1).py": BLANK, "test_ppo.py": "print 1"}, "graded"),
        ({"ppo.py": NEW, "ppo (1).py": "# the same\r\n" + NEW.replace("\n", "\r\n")}, "graded"),
        ({"ppo.py": BLANK, "my homework.py": NEW}, "graded"),
        ({"ppo.py.txt": NEW}, "graded"),
        ({"homework.py": NEW.encode("utf-16")}, "graded"),
        ({"solutions/ppo.py": NEW}, "graded"),
        ({"ppo.py": NEW, "07_ppo.ipynb": notebook(cell(OLD))}, "graded"),
        ({"ppo.py": NEW, "07_ppo.ipynb": notebook(cell(NEW), cell(MORE))}, "graded"),
        ({"ppo.py": BLANK, "Copy of 07_ppo.ipynb": notebook(cell(NEW))}, "graded"),
        ({"ppo.py": NEW, "ppo (1).py": OLD}, "check"),
        ({"ppo.py": NEW, "ppo_final.py": OLD}, "check"),
        ({"ppo.py": NEW, "hw/ppo.py": OLD}, "check"),
        ({"ppo.py": NEW, "ppo - Copy.py": OLD + MORE}, "check"),
        ({"ppo.py": NEW + "(", "ppo - Copy.py": OLD}, "check"),
        ({"ppo.py": BLANK, "backups/ppo.py": NEW}, "check"),
        ({"ppo.py": OLD, "07_ppo.ipynb": notebook(cell(NEW), cell(MORE))}, "check"),
        ({"Untitled.ipynb": notebook("!pip install x", NEW, "def kl_estimates(:")}, "check"),
        ({"ppo.py": OLD + "#" * 200_000, "homework.py": NEW}, "check"),
        ({"ppo.py": NEW, "final.zip": "damaged"}, "check"),
    ],
    ids=lambda x: " ".join(x) if isinstance(x, dict) else x,
)
def test_the_file_that_was_meant_is_graded_or_the_choice_is_flagged(course, files, status):
    for order in (files, dict(reversed(files.items()))):
        record = handed_in(course, order)
        graded = record.work["ppo"]["ppo.py"].decode()
        assert NEW in graded and OLD not in graded and record.status == status


def test_a_blank_file_beside_an_archive_that_is_not_opened_is_flagged(course):
    assert handed_in(course, {"ppo.py": BLANK, "work.rar": "x"}).status == "check"
    assert handed_in(course, {"ppo.py": NEW, "weights.tar": "x"}).status == "graded"


@pytest.fixture(scope="module")
def clone():
    folders = ("rlcourse", "solutions", "exercises", "notebooks", "tests", "tools", "benchmarks")
    paths = (path for folder in folders for path in (ROOT / folder).rglob("*"))
    return {
        f"rlcourse/{path.relative_to(ROOT).as_posix()}": path.read_bytes()
        for path in paths
        if path.suffix in (".py", ".toml", ".ipynb")
    }


def test_a_zipped_clone_is_graded_on_its_workspace(course, clone):
    course.set(course.settings + CASE)
    for files, expected, status in [
        ({}, BLANK, "graded"),
        ({"rlcourse/workspace/exercises/ppo.py": BLANK}, BLANK, "graded"),
        ({"rlcourse/workspace/exercises/ppo.py": NEW}, NEW, "graded"),
        ({"rlcourse/exercises/ppo.py": OLD, "mine/exercises/ppo.py": NEW}, NEW, "graded"),
        ({"rlcourse/exercises/ppo.py": NEW, "mine/exercises/ppo.py": BLANK}, NEW, "check"),
    ]:
        record = handed_in(course, clone | files)
        assert record.work.keys() == {"ppo"} and record.status == status
        assert record.work["ppo"]["ppo.py"].decode().splitlines() == expected.splitlines()


@pytest.mark.parametrize("kept", ["solutions", "rlcourse", "tests"])
def test_no_part_of_a_clone_passes_for_work(course, clone, kept):
    part = {name: data for name, data in clone.items() if name.split("/")[1] == kept}
    assert not handed_in(course, part).work


@pytest.fixture
def case(course):
    """The files as they were released, and two that were worked on."""
    course.set(course.settings + CASE)
    assignment = read_assignment(Path("class.toml"))
    drawn = (assignment, read_key(assignment), Student("0042"))
    ticket = f"\n# case-1, ticket {tickets_of(*drawn)['case-1']}.\n"
    script = cases_of(*drawn)["case-1"].script + ticket
    return script, form_text() + ticket, f"{script}x = 1\n", form_text(["grad-cut"]) + ticket


def test_a_cases_files(course, case):
    blank, _, fixed, _ = case
    for files, status in [
        ({"case-1/train.py": fixed, "case-1/train_old.py": fixed + "y = 1"}, "graded"),
        ({"case-1/train.py": blank, "case-1/train_fixed.py": fixed}, "graded"),
        ({"case-1/train.py": fixed, "practice/train.py": "y = 1"}, "graded"),
        ({"case-1/train.py": fixed, "case-1/train2.py": fixed + "y = 1"}, "check"),
    ]:
        record = handed_in(course, files)
        assert (record.work["case-1"]["train.py"].decode(), record.status) == (fixed, status)


def test_an_untouched_case_does_not_replace_one_that_was_worked_on(course, case):
    for export, files in (("a", case[2:]), ("b", case[:2])):
        course.write(
            dict(zip(("train.py", "diagnosis.toml"), files, strict=True)), f"{export}/0042"
        )
    assert (
        tuple(map(bytes.decode, course.received("a", "b")["0042"].work["case-1"].values()))
        == case[2:]
    )


def test_notes_name_nobody_else(course):
    """Whether or not the roster knows them, as of a partner, a group or a nickname."""
    others = ["Third Placeholder", "placeholderthird", "0300", "third@example.com", "Benny", "李雷"]
    contents = {
        "{}.py": NEW,
        "ppo {}.py": OLD,
        "{}/ppo.py": OLD + MORE,
        "{}.pdf": "",
        "{}.rar": "x",
        "{}.zip": "damaged",
        "a.{}": "",
        "b.zip": None,
        "{}.ipynb": "def clipped_loss",
        "big {}.py": "#" * 200_001,
        "07_ppo.ipynb": notebook("def clipped_loss(: # with Benny"),
    }
    rng, said = random.Random(0), ""
    for _ in range(60):
        other = rng.choice(others)
        contents["b.zip"] = course.zipped({f"../{other}": ""})
        files = {
            x.format(other): contents[x] for x in rng.sample(list(contents), rng.randint(1, 3))
        }
        said += " ".join(handed_in(course, files).notes)
    assert all(words in said for words in ("and not", "Handed in", "damaged", "syntax", "leave"))
    assert not any(x in said.lower() for x in ("third", "placeholder", "0300", "benny", "李"))
