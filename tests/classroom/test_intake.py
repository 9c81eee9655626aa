"""Exports and hand-ins: whose they are, which file counts, and when it came. No answer is run."""

import zipfile
from pathlib import Path

import pytest

from rlcourse.classroom import archives
from rlcourse.classroom.notebooks import code_cells, exercise_file
from rlcourse.course.source import Source
from rlcourse.course.syllabus import MATERIAL, find_lesson, lessons

PPO = find_lesson("ppo")
OLD = b"def clipped_loss(*args):\n    return 'old'\n"
NEW = b"def clipped_loss(*args):\n    return 'new'\n"
LATE = "[late]\npercent_per_day = 10\n"


def answer(record):
    return record.work["ppo"]["ppo.py"]


@pytest.mark.parametrize("as_zip", [False, True])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("samplezoë_901_5001_ppo.py", "studenttwotest_LATE_902_5002_ppo-1.py"),
        (
            "Zoe Sample_71_assignsubmission_file/ppo.py",
            "Test Student-Two_72_assignsubmission_file_/a/ppo.py",
        ),
        (
            "Zoë Sample_7_assignsubmission_file_ppo.py",
            "Test Student-Two_8_assignsubmission_file_x.py",
        ),
        ("hw/export/42/ppo.py", "hw/export/two@example.com/exercises/PPO.py"),
        ("0042_ppo.py", "0107-ppo.py"),
    ],
    ids=["canvas", "moodle", "moodle-flat", "folders", "loose"],
)
def test_each_kind_of_export(course, first, second, as_zip):
    files = {first: OLD, second: NEW, f"__MACOSX/{first}": b"\0", ".DS_Store": b"\0"}
    course.write({"export": course.zipped(files)}) if as_zip else course.write(files, "export")
    found = course.received("export")
    assert [found[id].status for id in found if id != "notes"] == ["graded"] * 2 + ["no submission"]
    assert (answer(found["0042"]), answer(found["0107"])) == (OLD, NEW)


def test_a_notebook_s_cells_own_their_helpers():
    names = ("clipped_loss", "clip_fraction")
    cells = [
        f"%%exercise {x}\ndef helper(): return {x!r}\ndef {x}(): return helper()" for x in names
    ]
    file = Source(exercise_file(cells, PPO, []).decode(), "ppo.py")
    assert tuple(file.load(name)() for name in names) == names


def test_no_untouched_notebook_holds_an_answer():
    for lesson in lessons():
        cells = code_cells((MATERIAL / "notebooks" / lesson.notebook).read_bytes())
        assert exercise_file(cells, lesson, []) == lesson.starter.read_bytes()


def test_only_the_modules_that_an_answer_imports_come_along(course):
    files = {"ppo.py": b"import one\n" + NEW, "one.py": "from two import x", "two.py": "x = 1"}
    course.write(files | {"three.py": "x = 1"}, "export/0042")
    assert course.received("export")["0042"].work["ppo"].keys() == files.keys()


def test_resubmissions(course):
    course.write({"samplezoe_9_100_ppo (1).py": OLD, "samplezoe_9_200_ppo.py": NEW}, "canvas")
    course.write({"0107/ppo.py": OLD, "0107 (1)/ppo.py": NEW, "0300/ppo.py": NEW}, "first")
    course.write({"0300/ppo.py": OLD}, "second")
    found = course.received("canvas", "second", "first")
    assert [answer(found[id]) for id in ("0042", "0107", "0300")] == [NEW] * 3
    assert all(found[id].notes for id in ("0042", "0107", "0300"))


def test_strangers_namesakes_and_strays_are_named(course):
    people = ["Zoe Sample_1", "Zoe Sample_2", "Not Enrolled_3"]
    course.write({f"{x}_assignsubmission_file/ppo.py": NEW for x in people} | {"ppo.py": NEW}, "in")
    course.write({"0107/essay.pdf": "", "0107/work.rar": "x"}, "in")
    found = course.received("in")
    assert [found[label].status for label in people] == ["not on roster"] * 3
    assert "could be Zoë Sample" in found[people[0]].doubts[0] and not found["0042"].submitted
    assert "nobody's name" in found["notes"]
    assert found["0107"].status == "check" and "work.rar was not opened" in found["0107"].doubts[0]


def test_without_a_roster_the_class_is_whoever_handed_in(course):
    course.set(course.settings.replace('roster = "roster.csv"', ""))
    course.write({"samplezoe_9_1_ppo.py": NEW, "samplezoe_9_2_notes.txt": ""}, "in/hw_2027_03_x")
    assert course.received("in")["samplezoe_9"].status == "graded"


def test_canvas_says_only_whether_work_is_late(course):
    course.set(course.settings + LATE)
    names = ["samplezoe_1_1_ppo.py", "studenttwotest_LATE_2_2_ppo.py", "0300/ppo.py"]
    course.write(dict.fromkeys(names, NEW), "in")
    records = [course.received("in")[id] for id in ("0042", "0107", "0300")]
    assert [(r.lateness.days, r.lateness.percent) for r in records] == [(0, 0), *[(None, 0)] * 2]
    assert [r.status for r in records] == ["graded", "check", "check"]


def test_moodles_worksheet_gives_times_and_tells_who_is_who(course):
    course.set(course.settings + LATE + 'times = "sheet.csv"\n[extensions]\n42 = 2027-03-15\n')
    late = '"Monday, 15 March 2027, 11:30 PM"'
    sheet = f"""Identifier,Full name,Email address,Last modified (submission)
Participant 1,Hidden,zoe@example.com,{late}
Participant 2,Hidden,two@example.com,{late}
Participant 3,Hidden,third@example.com,{late}
"""
    course.write({"sheet.csv": sheet})
    course.write({f"Participant_{n}_assignsubmission_file/ppo.py": NEW for n in (1, 2)}, "in")
    found = course.received("in")
    assert (found["0042"].lateness.percent, found["0107"].lateness.percent) == (0, 20)
    assert "extended" in found["0042"].lateness.words
    assert "no file in the export" in found["0300"].doubts[0]


@pytest.mark.parametrize("name", ["../ppo.py", "a/../../ppo.py", "/ppo.py", "C:/x", "..\\ppo.py"])
def test_a_zip_that_escapes_is_refused(course, name):
    escaping = course.zipped({name: NEW, "ppo.py": NEW})
    course.write({"all.zip": escaping, "in/0042.zip": escaping, "in/0107/ppo.py": NEW})
    assert "would leave its folder" in course.refusal("grade", "class.toml", "all.zip")
    found = course.received("in")
    assert not found["0042"].work and "would leave" in found["0042"].doubts[0]
    assert answer(found["0107"]) == NEW


def test_zips_that_are_too_large_too_deep_or_damaged(course, monkeypatch):
    monkeypatch.setattr(archives, "MAX_STUDENT_BYTES", 10**6)
    monkeypatch.setattr(archives, "MAX_EXPORT_BYTES", 10**6)
    monkeypatch.setattr(archives, "MAX_STUDENT_FILES", 20)
    deep = good = course.zipped({"ppo.py": NEW})
    for _ in range(3):
        deep = course.zipped({"inner.zip": deep})
    half = course.zipped({"zeros": bytes(600_000)})
    for content, words in [
        (course.zipped({"ppo.py": NEW, "zeros": bytes(10**6)}), "expands past"),
        (course.zipped({"a.zip": half, "b.zip": half}), "with the rest"),
        (course.zipped({f"{n}/ppo.py": NEW for n in range(21)}), "expands past"),
        (course.zipped({"ppo.py": NEW + b"#" * 200_000}), "over 200 kB"),
        (deep, "nested"),
        (good[:-30], "damaged"),
        (good[:40] + b"\xff\xff" + good[42:], "damaged"),
    ]:
        course.write({"in/0042.zip": content})
        record = course.received("in")["0042"]
        assert not record.work and words in record.doubts[0]
    course.write({"all.zip": course.zipped({"0042/zeros": bytes(2 * 10**6)})})
    assert "expands past" in course.refusal("grade", "class.toml", "all.zip")


def test_links_are_not_followed(course):
    course.write({"0042/ppo.py": NEW, "0107/notes.txt": ""}, "in")
    link = zipfile.ZipInfo("ppo.py")
    link.external_attr = 0o120777 << 16
    course.write({"in/0300.zip": course.zipped({link: "../0042/ppo.py"})})
    try:
        Path("in/0107/ppo.py").symlink_to(Path("in/0042/ppo.py").resolve())
    except OSError:
        pytest.skip("this user may not make links")
    found = course.received("in")
    assert not (found["0107"].work or found["0300"].work)
