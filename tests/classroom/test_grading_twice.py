"""A later grading adds to the marks in a folder, and replaces nobody's."""

import json
import shutil
from pathlib import Path

import pytest

from rlcourse.classroom import grade, outputs

FIXTURES = Path(__file__).parents[1] / "fixtures"
RIGHT = "def discounted_return(rewards, gamma):\n"
RIGHT += "    return sum(gamma**t * r for t, r in enumerate(rewards))\n"
WRONG = "def discounted_return(rewards, gamma):\n    return sum(rewards)\n"
SETTINGS = 'name = "Homework"\nroster = "roster.csv"\n[exercises]\ndiscounted_return = 10\n'
MAIN = {"0042/the_loop.py": RIGHT, "0107/the_loop.py": WRONG}
LATE = {"0300/the_loop.py": RIGHT}
ALL = {"0042": ("graded", 10), "0107": ("graded", 0), "0300": ("graded", 10)}


@pytest.fixture
def course(course):
    course.set(SETTINGS)
    course.write({"main.zip": course.zipped(MAIN), "late.zip": course.zipped(LATE)})
    return course


def marks(report):
    return {x["id"]: (x["status"], x["total"]) for x in report["students"]}


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def grade_file(course, toml, *argv):
    status, out, err = course.run("grade", str(toml), *map(str, argv), "--json", "--workers", "1")
    assert status < 2, err
    return json.loads(out)


def test_the_late_export_alone_adds_to_one_that_is_gone(course):
    course.grade("main.zip")
    page = Path("grades/feedback/0042-zoe-sample.html").read_bytes()
    Path("main.zip").unlink()
    report = course.grade("late.zip")
    assert (marks(report), report["marked"]) == (ALL, 1)
    assert Path("grades/feedback/0042-zoe-sample.html").read_bytes() == page
    assert "main.zip, late.zip" in report["notes"][0]

    course.set(SETTINGS.replace("= 10", "= 20"))
    assert course.grade("late.zip")["0042"]["total"] == 20
    Path("grades/exports/main.zip").unlink()
    assert course.grade("late.zip")["0042"]["status"] == "no submission"


def test_an_export_keeps_its_place_unless_it_is_named_with_another(course):
    course.write({"late.zip": course.zipped({"0107/the_loop.py": RIGHT})})
    course.grade("main.zip")
    assert course.grade("late.zip")["0107"]["total"] == 10
    course.write(MAIN, "unpacked")
    assert course.grade("unpacked")["0107"]["total"] == 10
    assert course.grade("late.zip", "main.zip")["0107"]["total"] == 0
    assert len(contents("grades/exports")) == 2


@pytest.mark.parametrize("name", ["submissions.zip", "submissions"])
def test_other_submissions_under_the_same_name(course, name):
    for files in (MAIN, LATE):
        shutil.rmtree("submissions", ignore_errors=True)
        course.write(files, "submissions")
        course.write({"submissions.zip": course.zipped(files)})
        report = course.grade(name)
    assert marks(report) == ALL


def test_a_full_download_takes_the_place_of_the_first(course):
    course.grade("main.zip")
    course.write({"main.zip": course.zipped(MAIN | LATE)})
    report = course.grade("main.zip")
    assert marks(report) == ALL and not report["notes"] and not report["0042"]["notes"]


def test_a_newer_format_is_left_alone(course):
    course.write(
        {"grades/.rlcourse-class/written.json": json.dumps({"format": outputs.FORMAT + 1})}
    )
    assert "newer" in course.refusal("grade", "class.toml", "main.zip")


def test_a_folder_that_is_corrected_by_hand(course):
    course.write(MAIN | {"guest/the_loop.py": RIGHT}, "in")
    course.grade("in")
    Path("in/guest").rename("in/0300")
    assert marks(course.grade("in")) == ALL

    shutil.move("in/0042", "away")
    assert marks(course.grade("in")) == ALL | {"0042": ("check", 10)}
    assert marks(course.grade("late.zip"))["0042"] == ("check", 10)
    shutil.move("away", "in/0042")
    assert marks(course.grade("in")) == ALL


def test_an_export_that_is_refused_is_not_kept(course):
    course.grade("main.zip")
    before = contents("grades")
    course.write({"slides.zip": course.zipped({"week1.pdf": ""})})
    assert "0 submissions" in course.refusal("grade", "class.toml", "slides.zip")
    assert contents("grades") == before


def test_a_kill_at_any_write_loses_nothing(course, monkeypatch):
    course.write({"again.zip": course.zipped({"0300/the_loop.py": WRONG + "# again"})})
    course.grade("main.zip", "late.zip", "again.zip", "--out", "marked")
    course.grade("main.zip")
    for path in Path("marked/.rlcourse-class").glob("?" * 32 + ".json"):  # to run no answer twice
        shutil.copy(path, "grades/.rlcourse-class")
    shutil.copytree("grades", "before")
    write, left = outputs.write_atomically, [0]

    def dying(*args):
        left[0] -= 1
        if left[0] == 0:
            raise KeyboardInterrupt
        write(*args)

    monkeypatch.setattr(outputs, "write_atomically", dying)
    for writes in range(1, 7):
        shutil.rmtree("grades")
        shutil.copytree("before", "grades")
        left[0] = writes
        assert course.run("grade", "class.toml", "late.zip")[0] == 130
        assert marks(course.grade("again.zip")) == ALL | {"0300": ("graded", 0)}
        assert not [path for path in contents("grades") if path.stem.endswith("-2")]


def test_an_export_counts_though_its_marking_was_cut_short(course, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(grade, "mark_class", interrupted)
        assert course.run("grade", "class.toml", "main.zip")[0] == 130
    assert marks(course.grade("late.zip")) == ALL


@pytest.mark.parametrize(
    ("file", "settings"),
    [
        ("hw2.toml", SETTINGS.replace("Homework", "Homework 2")),
        ("hw2.toml", SETTINGS),  # copied, for another section
        ("class.toml", SETTINGS.replace("Homework", "Homework 2") + "run_episode = 1\n"),
        ("class.toml", SETTINGS.replace("discounted_return", "run_episode")),
    ],
    ids=["beside", "copied", "rewritten", "rewritten under the same name"],
)
def test_a_second_assignment_gets_its_own_folder(course, file, settings):
    course.grade("main.zip")
    before = contents("grades")
    course.write({file: 'secret = "class.secret"\n' + settings})
    for _ in range(2):
        report = grade_file(course, file, "late.zip")
        assert Path(report["gradebook"]) == Path(f"grades-{Path(file).stem}/gradebook.csv")
        assert marks(report)["0042"] == ("no submission", 0)
    assert "belongs to another" in course.refusal("grade", file, "late.zip", "--out", "grades")
    assert contents("grades") == before


@pytest.mark.parametrize(("file", "name"), [("hw1.toml", "Homework"), ("class.toml", "HW 1")])
def test_a_renamed_assignment_keeps_its_marks(course, file, name):
    course.grade("main.zip")
    Path("class.toml").unlink()
    course.write({file: 'secret = "class.secret"\n' + SETTINGS.replace("Homework", name)})
    assert marks(grade_file(course, file, "late.zip")) == ALL


def test_a_second_assignment_gets_its_own_bundles(course):
    course.write({"hw2.toml": 'secret = "class.secret"\n' + SETTINGS.replace("Homework", "Next")})
    course.run("release", "class.toml")
    for status in ("written", "kept"):
        bundles = json.loads(course.run("release", "hw2.toml", "--json")[1])["bundles"]
        assert {(Path(x["file"]).parent.name, x["status"]) for x in bundles} == {
            ("release-hw2", status)
        }
    assert "belongs to another" in course.refusal("release", "hw2.toml", "--out", "release")


def stored(course, format):
    shutil.copytree(FIXTURES / f"class-{format}", "old")
    shutil.move("old/submissions", "submissions")
    course.write({"late.zip": course.zipped({"0300/ppo.py": "def clipped_loss(): pass"})})
    return course.gradebook("old/grades/gradebook.csv")


def body(path):
    return Path(path).read_text("utf-8").partition("<body>")[2]


@pytest.mark.parametrize("format", [1, 2])
def test_a_stored_folder_takes_a_late_export(course, format):
    rows, page = stored(course, format), "grades/feedback/0042-sample-student.html"
    for _ in range(2):
        report = grade_file(course, "old/class.toml", "late.zip")
        assert course.gradebook(report["gradebook"])[:2] == rows[:2]
        assert report["students"][2]["status"] != "no submission"
    if format == 1:  # whose answers cannot be run again
        assert body(f"old/{page}") == body(FIXTURES / "class-1" / page)
    report = grade_file(course, "old/class.toml", "submissions")
    assert course.gradebook(report["gradebook"])[:2] == rows[:2]


def test_format_1_is_not_taken_by_a_second_assignment(course):
    stored(course, 1)
    shutil.rmtree("old/grades/feedback")
    before = contents("old/grades")
    course.write({"old/hw2.toml": Path("old/class.toml").read_text().replace("Fixture", "Next")})
    assert marks(grade_file(course, "old/hw2.toml", "late.zip"))["0042"][1] == 0
    assert contents("old/grades") == before


def test_format_1_marks_that_cannot_be_trusted_are_flagged(course):
    stored(course, 1)
    Path("old/grades/feedback/0107-second-placeholder.html").unlink()
    course.write({"late.zip": course.zipped({"0042/readme.txt": "Sorry", "0300/ppo.py": "1"})})
    found = marks(grade_file(course, "old/class.toml", "late.zip"))
    assert found["0042"][0] == found["0107"][0] == "check" and found["0042"][1] > 0
