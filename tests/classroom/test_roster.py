"""Rosters and times, as platforms, spreadsheets and people write them."""

import csv
import io
import random
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from rlcourse._system.errors import UsageError
from rlcourse.classroom.matching import Directory
from rlcourse.classroom.roster import Student, read_roster, read_table
from rlcourse.classroom.times import LateRule, read_time

PLAIN = "id,name\n0042,Zoë Sample\n7,Second Placeholder\n"
NEW_YORK = ZoneInfo("America/New_York")


def read(content, tmp_path, notes=None):
    (tmp_path / "roster.csv").write_bytes(content.encode() if type(content) is str else content)
    return read_roster(tmp_path / "roster.csv", [] if notes is None else notes)


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.replace(",", ";").replace("\n", "\r\n").encode("utf-8-sig"),
        PLAIN.replace(",", "\t").encode("utf-16"),
        PLAIN.encode("cp1252"),
        "Deep RL, spring\nEmail\n\n" + PLAIN.replace("id,name", " Student ID ,NAME") + ",\n",
        PLAIN.replace("0042", '"=""0042"""'),
        "First name,Surname,ID number\nZoë,Sample,0042\nSecond,Placeholder,7\n",
        "Name,Surname,SID\nZoë,Sample,0042\nSecond,Placeholder,7\n",
        "Student,ID,SIS User ID,Section\n    Points Possible,,,\n"
        'Zoë Sample,0042,s1,A\nSecond Placeholder,7,,A\n"Student, Test",99,,A\n',
        "Identifier,Full name,ID number\nParticipant 5,Zoë Sample,0042\n"
        "Participant 7,Second Placeholder,\n",
    ],
    ids=range(9),
)
def test_every_form_gives_the_same_students(content, tmp_path):
    students = read(content, tmp_path)
    assert list(map(str, students)) == ["Zoë Sample (0042)", "Second Placeholder (7)"]


def test_any_way_of_saving_a_roster_gives_its_students(tmp_path):
    names = ["Zoë Sample", "Sample, Ann", "Dee O'Delta", 'Al "Ace" Eta', "É; Ü", "Ørjan Straße"]
    for seed in range(300):
        rng = random.Random(seed)
        encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
        pool = names if encoding == "cp1252" else [*names, "李 雷", "Łucja Żak"]
        ids = rng.sample(["0042", "7", "s-1", "A12", "100", "x@example.com"], rng.randint(1, 5))
        people = [(id, rng.choice(pool)) for id in ids]
        header = [
            rng.choice(["id", "Student ID", "SID"]),
            rng.choice(["NAME", "Full name"]),
            "Note",
        ]
        order, pad = rng.sample(range(3), 3), rng.choice(["{}", " {} ", "{}\xa0"])
        rows = [header, *([*person, rng.choice(["", "a,b", "two\nlines"])] for person in people)]
        rows = [[pad.format(row[n]) for n in order] for row in rows]
        rows.insert(rng.randint(1, len(rows)), rng.choice([[], ["", "", ""]]))
        text = io.StringIO()
        csv.writer(
            text,
            delimiter=rng.choice(",;\t"),
            lineterminator=rng.choice(["\n", "\r\n"]),
            quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        ).writerows(rng.choice([[], [["Deep RL, spring"], []]]) + rows)
        students = read(text.getvalue().encode(encoding), tmp_path)
        assert [(student.id, student.name) for student in students] == people, seed


def test_a_damaged_roster_is_read_or_refused_and_never_crashes(tmp_path):
    rng, refused = random.Random(0), 0
    for _ in range(300):
        data = bytearray(PLAIN.encode(rng.choice(["utf-8", "utf-16"])))
        for _ in range(3):
            data[rng.randrange(len(data))] = rng.choice(b'\0\r\n",;\t\x81\xff ')
        try:
            assert all(student.id for student in read(bytes(data), tmp_path))
        except UsageError as error:
            refused += "roster.csv" in str(error)
    assert 0 < refused < 300


def test_the_table_keeps_every_row(tmp_path):
    read("Spring\nStudent;ID;SIS Login ID\nPoints Possible;;\nSample, Zoë;501;zoe\n", tmp_path)
    delimiter, above, header, rows = read_table(tmp_path / "roster.csv")
    assert (delimiter, above, header) == (";", [["Spring"]], ["Student", "ID", "SIS Login ID"])
    assert [row.cells[0] for row in rows] == ["Points Possible", "Sample, Zoë"]
    assert rows[0].student is None
    assert (rows[1].student.canvas, rows[1].student.aliases) == ("501", ("zoe",))


def test_repeated_rows_and_namesakes_are_named(tmp_path):
    notes = []
    assert len(read(PLAIN + "0042,ZOE SAMPLE\n8,Second Placeholder\n", tmp_path, notes)) == 3
    assert "lines 2 and 4" in notes[0] and "(7) and Second Placeholder (8)" in notes[1]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (PLAIN + "7,Somebody Else\n", "lines 3 and 4: .* the same id"),
        (PLAIN + ",No Id\n", "line 4: No Id has no id"),
        (PLAIN + "8,Sample, Zoë\n", "line 4 has more cells"),
        (PLAIN + "1.23457E+11,Rounded\n", "rounded the id"),
        (PLAIN + '8,"Open Quote\n9,Next Student\n', "line 4.* quote"),
        ("name\nZoë\n", "no header with an id"),
        ("id,name\n", "lists no student"),
        (b"PK\x03\x04", "workbook"),
        ("id\n" + "\n".join(map(str, range(5001))), "over 5,000"),
    ],
    ids=range(9),
)
def test_a_bad_roster_says_where(content, words, tmp_path):
    with pytest.raises(UsageError, match=words):
        read(content, tmp_path)


def test_matching_is_sure_only_when_it_can_be():
    zoe, one = Student("0042", "Zoë Ann Sample", ("zoe@example.com",)), Student("1", "Same Name")
    directory = Directory([zoe, one, Student("2", "Same Name")])
    for label in ("0042", "42", "ZOE@example.com", "zoe", "Sample, Zoe Ann", "0042_ppo"):
        assert directory.find_in(label)[:2] == (zoe, ""), label
    assert directory.find(["1"], "namesame")[:2] == (one, "")
    assert directory.find(["1"], "samplezoeann").others == {zoe, one}
    assert "(1) or Same Name (2)" in directory.find(["9"], "Same Name").doubt
    for guess in (
        directory.find(["42"], "Other Name"),
        directory.find_in("hw3 zoe ann sample"),
    ):
        assert guess.student == zoe and guess.doubt
    assert directory.find_in("Stranger (1)").student is None


@pytest.mark.parametrize(
    "text",
    [
        "2027-03-13 23:30",
        "2027-03-14T04:30:00Z",
        "2027-03-14 04:30:00 UTC",
        "2027-03-13 20:30:00 -0800",
        "Saturday, 13 March 2027, 11:30 PM",
        "Mar 13, 2027 at 11:30pm",
        "13.03.2027 23:30",
    ],
)
def test_times_are_read_in_their_zone(text):
    assert read_time(text, NEW_YORK, "") == datetime(2027, 3, 14, 4, 30, tzinfo=UTC)


@pytest.mark.parametrize("text", ["02/03/2027 10:00", "2027-03-13", "46459.98"])
def test_a_time_that_could_be_misread_is_refused(text):
    with pytest.raises(UsageError, match=f"line 2: '{text}'"):
        read_time(text, NEW_YORK, "line 2")


@pytest.mark.parametrize(
    ("time", "days", "percent"),
    [
        ("2027-03-13 00:00", 0, 0),
        ("2027-03-14 00:04", 0, 0),
        ("2027-03-14 00:05", 1, 10),
        ("2027-03-15 00:59", 1, 10),  # the clocks went forward in between
        ("2027-03-15 01:00", 2, 20),
        ("2027-03-16 01:00", 3, 100),
    ],
)
def test_the_late_rule(time, days, percent):
    due = datetime(2027, 3, 13, 23, 59, tzinfo=NEW_YORK)
    late = LateRule(10, 5, 2).apply(due, read_time(time, NEW_YORK, ""))
    assert (late.days, late.percent) == (days, percent)
