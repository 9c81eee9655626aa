"""From a platform's export, through `rlcourse class grade`, to the platform's own import."""

import csv
import io
from datetime import datetime
from pathlib import Path

import pytest

from tests.classroom.importers import canvas_import, moodle_import
from tests.classroom.test_grading_twice import RIGHT

SETTINGS = """\
name = "Homework 1"
roster = "roster.csv"
[exercises]
discounted_return = 7.5
run_episode = 2.5
"""
GRADEBOOK = """\
Student,ID,SIS User ID,SIS Login ID,Section,Notes,Homework 11 (11),Homework 1 (12),Final Score
,,,,,,,Manual Posting,
    Points Possible,,,,,,5.00,10.00,(read only)
"Sample, Zoë",501,0042,zoe@example.com,A,,1.00,,20.00
"Placeholder, Second",502,0107,two@example.com,A,,2.00,,40.00
"Placeholder, Third",503,0300,third@example.com,"B; C",,3.00,,60.00
"Absent, Fourth",504,0400,fourth@example.com,A,,4.00,,80.00
"Student, Test",999,,abc123,A,,,,
"""
CANVAS = {
    "samplezoë_501_1_the_loop.py": RIGHT,
    "placeholdersecond_502_2_the_loop.py": RIGHT,
    "placeholderthird_503_3_work.rar": "unreadable, so to be checked",
}
WORKSHEET = """\
Identifier,"Full name","Email address",Status,Grade,"Maximum Grade","Grade can be changed",\
"Last modified (submission)","Online text","Last modified (grade)","Feedback comments"
"Participant 7","Zoë Sample",zoe@example.com,Submitted,,100.00,Yes,-,=1+1,-,
"Participant 8","Test Student-Two",two@example.com,Submitted,,100.00,Yes,-,,\
"Monday, 1 March 2027, 9:05 AM",Old words
"Participant 9","Third Placeholder",third@example.com,"No submission",,100.00,Yes,-,,-,
"""
MOODLE = {
    "Zoë Sample_7_assignsubmission_file/the_loop.py": RIGHT,
    "Test Student-Two_8_assignsubmission_file/the_loop.py": RIGHT,
}


@pytest.fixture
def course(course):
    course.set(SETTINGS)
    course.write({"canvas.zip": course.zipped(CANVAS), "moodle.zip": course.zipped(MOODLE)})
    return course


def in_german(text):
    """As Canvas and Excel write a sheet where the comma is the decimal mark."""
    out = io.StringIO()
    rows = ([x.replace(".00", ",00") for x in row] for row in csv.reader(io.StringIO(text)))
    csv.writer(out, delimiter=";").writerows(rows)
    return out.getvalue().encode("utf-8-sig")


def backwards(text):
    out = io.StringIO()
    csv.writer(out).writerows(row[::-1] for row in csv.reader(io.StringIO(text)))
    return out.getvalue()


def to_canvas(course, sheet, points=10):
    """Since the export, a mark of the other assignment was raised, and one was entered by hand."""
    course.write({"roster.csv": sheet})
    report = course.grade("canvas.zip")
    other = {"points": 5, "scores": {501: 5}}
    canvas = {11: {"points": 5, "scores": {501: 5}}, 12: {"points": points, "scores": {503: 9}}}
    asked = canvas_import(Path(*report["imports"]).read_bytes(), canvas)
    assert canvas[11] == other and canvas[12]["points"] == points
    return canvas[12]["scores"], asked, " ".join(report["notes"])


@pytest.mark.parametrize(
    "sheet",
    [
        GRADEBOOK,
        in_german(GRADEBOOK),
        ("Marks, spring\n\n" + GRADEBOOK).encode("cp1252"),
        GRADEBOOK.replace("SIS User ID,SIS Login ID", "SIS Login ID,Dropped"),
        GRADEBOOK.replace("Homework 1 (", "homework #1 ("),
        backwards(GRADEBOOK),
    ],
    ids=["plain", "decimal commas", "saved by Excel", "no SIS ids", "other spelling", "reordered"],
)
def test_canvas_gets_only_this_assignments_certain_marks(course, sheet):
    scores, asked, notes = to_canvas(course, sheet)
    assert scores == {501: 7.5, 502: 7.5, 503: 9} and not asked
    assert "check: 1, no submission: 1" in notes and "scales" not in notes


def test_canvas_with_names_in_two_columns(course):
    sheet = "LastName,FirstName,ID,SIS Login ID,Section,Homework 1 (12)\n"
    sheet += "    Points Possible,,,,,10.00\nSample,Zoë,501,zoe,A,\n"
    assert to_canvas(course, sheet.encode("utf-8-sig"))[0] == {501: 7.5, 503: 9}


def test_canvas_with_other_points(course):
    scores, _, notes = to_canvas(course, in_german(GRADEBOOK.replace("10.00", "1000.00")), 1000)
    assert scores[501] == 750 and "scales the 10 points to Canvas's 1000" in notes


@pytest.mark.parametrize("name", ["Homework 1.1", "Week (11)", "The Final Score"])
def test_canvas_asks_where_no_column_bears_the_name(course, name):
    course.set(SETTINGS.replace("Homework 1", name))
    scores, asked, notes = to_canvas(course, GRADEBOOK)
    assert scores == {503: 9} and "no column" in notes
    assert list(asked.values()) == [{"points": 10, "scores": {501: 7.5, 502: 7.5}}]


def test_two_columns_of_that_name_take_the_file_away(course):
    to_canvas(course, GRADEBOOK)
    course.write({"roster.csv": GRADEBOOK.replace("Homework 11", "Homework 1")})
    report = course.grade("canvas.zip")
    assert not report["imports"] and not Path("grades/canvas-import.csv").exists()
    assert "Homework 1 (11) and Homework 1 (12)" in " ".join(report["notes"])


@pytest.mark.parametrize("by_hand", ["EX", "N/A", "9.00"])
def test_a_grade_by_hand_stays_and_one_of_ours_is_renewed(course, by_hand):
    to_canvas(course, GRADEBOOK)
    course.set(SETTINGS.replace("7.5", "8").replace("2.5", "2"))
    sheet = GRADEBOOK.replace(",,20.00", ",7.50,20.00").replace(",,40.00", f",{by_hand},40.00")
    scores, _, notes = to_canvas(course, sheet)
    assert scores == {501: 8, 503: 9} and "replace it): Placeholder, Second" in notes


def test_a_name_is_no_formula_and_the_id_comes_back_whole(course):
    sheet = GRADEBOOK.replace("0042,zoe@", "-42,=zoe@").replace("Sample, Zoë", "=Sample, Zoë")
    assert to_canvas(course, sheet)[0][501] == 7.5
    assert "\"'=Sample, Zoë\",501,'-42,'=zoe@" in Path("grades/canvas-import.csv").read_text(
        "utf-8"
    )


def test_a_sheet_beside_a_plain_roster(course):
    """Zoë's number on Canvas is another student's id."""
    roster = "id,name\n0042,Zoë Sample\n501,Second Placeholder\n7,Not There\n"
    course.write({"roster.csv": roster, "in/0042/the_loop.py": RIGHT, "in/7/the_loop.py": RIGHT})
    course.write({"sheet.csv": GRADEBOOK})
    assert not course.grade("in")["imports"]
    report, canvas = course.grade("in", "--sheet", "sheet.csv"), {12: {"scores": {}}}
    canvas_import(Path(*report["imports"]).read_bytes(), canvas)
    assert canvas[12]["scores"] == {501: 7.5}
    assert "no certain row in sheet.csv): Not There" in " ".join(report["notes"])
    assert "no gradebook" in course.refusal("grade", "class.toml", "in", "--sheet", "roster.csv")


@pytest.mark.parametrize("mark", ".,")
@pytest.mark.parametrize("given_as", ["roster.csv", "sheet.csv"])
def test_moodle_gets_the_grades_and_keeps_its_comments(course, given_as, mark):
    sheet = WORKSHEET.replace("100.00", "15.00")
    course.write({given_as: sheet if mark == "." else in_german(sheet)})
    report = course.grade("moodle.zip", *(["--sheet", given_as] if "sheet" in given_as else []))
    data = Path(*report["imports"]).read_bytes()
    grades = {7: {}, 8: {"comment": "New", "changed": datetime(2027, 3, 1, 9, 5, 40)}, 9: {}}
    moodle_import(data, grades, 15, mark)
    assert [x.get("grade") for x in grades.values()] == [11.25, 11.25, None]
    assert grades[8]["comment"] == "New" and b"=1+1" not in data

    grades = {x: {"grade": 1, "changed": datetime(2027, 3, 2)} for x in (7, 8, 9)}
    moodle_import(data, grades, 15, mark)
    assert {x["grade"] for x in grades.values()} == {1}, "graded since the download"


def test_moodles_worksheet_as_the_times_carries_the_deduction(course):
    due = 'due = 2027-03-01T00:00:00Z\ntimezone = "UTC"\n'
    course.set(f'{due}{SETTINGS}[late]\npercent_per_day = 10\ntimes = "times.csv"\n')
    late = 'Yes,"Monday, 1 March 2027, 8:00 AM",=1+1'
    course.write({"times.csv": WORKSHEET.replace("Yes,-,=1+1", late)})
    grades = {7: {}, 8: {}, 9: {}}
    moodle_import(Path(*course.grade("moodle.zip")["imports"]).read_bytes(), grades, 100)
    assert [x.get("grade") for x in grades.values()] == [67.5, None, None]  # 8 has no time


def test_a_moodle_scale_gets_no_file(course):
    course.write({"roster.csv": WORKSHEET.replace("Maximum Grade", "Scale")})
    report = course.grade("moodle.zip")
    assert not report["imports"] and "grade type to Point" in " ".join(report["notes"])
