"""Hand-in times, the platforms' own word, and uploads that follow one another."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from rlcourse._system.errors import UsageError
from rlcourse.classroom.times import is_day_first, read_time
from rlcourse.course.syllabus import find_lesson

BLANK = find_lesson("ppo").starter.read_text("utf-8")
OLD, NEW = (f"def clipped_loss(*args):\n    return {x!r}\n" for x in ("old", "new"))
RULE = "[late]\npercent_per_day = 10\ngrace_minutes = 5\nmax_days = 5\n"
EARLY, IN_GRACE, LATE, TOO_LATE = (
    f"2027-03-{x}" for x in ("13 20:00", "14 00:02", "14 20:00", "25 20:00")
)
ON_TIME, FLAGGED = "a/samplezoe_9_100_", "b/samplezoe_LATE_9_200_"


def judged(course, files, times, settings="", header="id,handed in"):
    """The status and the percentage that is deducted, where the newest work must be graded."""
    rows = "".join(f"0042,{time}\n" for time in times)
    course.set(course.settings + RULE + f'times = "times.csv"\n{settings}')
    course.write(files | {"times.csv": f"{header}\n{rows}0107,\n"})
    record = course.received(*dict.fromkeys(path[0] for path in files))["0042"]
    assert NEW in record.work["ppo"]["ppo.py"].decode()
    return record.status, record.lateness.percent


CHECK, FREE, A_DAY = ("check", 0), ("graded", 0), ("graded", 10)
CLASSES = {
    "both say on time": ({f"{ON_TIME}ppo.py": NEW}, [EARLY], FREE),
    "both say late": ({f"{FLAGGED}ppo.py": NEW}, [LATE], A_DAY),
    "late within the grace": ({f"{FLAGGED}ppo.py": NEW}, [IN_GRACE], FREE),
    "only the flag says late": (
        {f"{ON_TIME}ppo.py": OLD, f"{FLAGGED}ppo-1.py": NEW},
        [EARLY],
        CHECK,
    ),
    "only the time says late": ({f"{ON_TIME}ppo.py": NEW}, [LATE], CHECK),
    "a flag in lower case": ({"a/samplezoe_late_9_1_ppo.py": NEW}, [], CHECK),
    "new work": ({f"{ON_TIME}ppo.py": OLD, f"{FLAGGED}ppo-1.py": NEW}, [LATE], A_DAY),
    "new work in one folder": (
        {f"{ON_TIME}ppo.py": OLD, "a/samplezoe_LATE_9_200_ppo-1.py": NEW},
        [LATE],
        A_DAY,
    ),
    "new work that scores 0": (
        {f"{ON_TIME}ppo.py": OLD, f"{FLAGGED}ppo-1.py": NEW},
        [TOO_LATE],
        ("check", 100),
    ),
    "a new helper": (
        {f"{ON_TIME}ppo.py": f"import aid\n{NEW}", f"{FLAGGED}aid.py": "x = 1"},
        [LATE],
        A_DAY,
    ),
    "a later readme": ({f"{ON_TIME}ppo.py": NEW, f"{FLAGGED}readme.txt": ""}, [TOO_LATE], FREE),
    "a later starter": ({f"{ON_TIME}ppo.py": NEW, f"{FLAGGED}ppo-1.py": BLANK}, [TOO_LATE], FREE),
    "the same again": ({f"{ON_TIME}ppo.py": NEW, f"{FLAGGED}ppo-1.py": f"{NEW}# x"}, [LATE], FREE),
    "a later readme, and no flags": ({"a/0042/ppo.py": NEW, "b/0042/x.txt": ""}, [LATE], CHECK),
    "a later readme in time": ({"a/0042/ppo.py": NEW, "b/0042/x.txt": ""}, [EARLY], FREE),
    "a later zip that is damaged": (
        {f"{ON_TIME}ppo.py": NEW, f"{FLAGGED}a.zip": ""},
        [LATE],
        CHECK,
    ),
    "exports in the wrong order": ({f"{FLAGGED}ppo-1.py": OLD, f"{ON_TIME}ppo.py": NEW}, [], CHECK),
    "not Canvas's capitals": ({"a/Zoe_Sample_0042_01_ppo.py": NEW}, [], CHECK),
    "hardly Canvas's underscore": ({"a/zoe_sample_42_1_ppo.py": NEW}, [], CHECK),
    "not Canvas's zeros": ({"a/samplezoe_0042_1_ppo.py": NEW}, [], CHECK),
    "the later of two times": ({"a/0042/ppo.py": NEW}, [LATE, EARLY], A_DAY),
    "the day first": ({"a/0042/ppo.py": NEW}, ["04/03/2027 20:00", "13/03/2027 20:00"], FREE),
    "the month first": ({"a/0042/ppo.py": NEW}, ["3/4/27 20:00", "3/14/27 8:00 PM"], A_DAY),
    "another year": ({"a/0042/ppo.py": NEW}, ["2026-03-14 20:00"], CHECK),
}


@pytest.mark.parametrize("name", CLASSES)
def test_a_deduction_is_right_or_is_flagged(course, name):
    files, times, expected = CLASSES[name]
    assert judged(course, files, times) == expected


def test_an_extension_explains_canvass_flag(course):
    extension = "[extensions]\n42 = 2027-03-20\n"
    assert judged(course, {f"{FLAGGED}ppo.py": NEW}, [LATE], extension) == FREE


@pytest.mark.parametrize(
    ("time", "status", "expected"),
    [
        (LATE, "20 hours 1 min late", A_DAY),
        (EARLY, "2 hours 1 min late", CHECK),  # the worksheet is in another time zone
        (LATE, "Extension granted until: Friday", CHECK),
    ],
)
def test_the_status_in_moodles_worksheet_counts(course, time, status, expected):
    row, header = f"Submitted for grading - {status},{time}", "id,Status,Last modified (submission)"
    assert judged(course, {"a/0042/ppo.py": NEW}, [row], header=header) == expected


def test_a_row_of_times_goes_by_no_platforms_number_and_no_doubtful_id(course):
    course.set(course.settings + RULE + 'times = "times.csv"\n')
    course.write({"in/0042/ppo.py": NEW})
    for times in (
        f"Identifier,Last modified (submission)\nParticipant 42,{LATE}\n",
        f"id,name,handed in\n42,Somebody Else,{LATE}\n",
    ):
        course.write({"times.csv": times})
        assert course.received("in")["0042"].status == "check"


def test_two_namesakes_in_the_times_are_refused(course):
    course.set(course.settings + RULE + 'times = "times.csv"\n')
    times = f"id,name,handed in\n8,Zoe Sample,{LATE}\n9,Zoe Sample,{EARLY}\n"
    course.write({"in/0042/ppo.py": NEW, "times.csv": times})
    assert "lines 2 and 3: both seem to be" in course.refusal("grade", "class.toml", "in")


def test_times_are_read_as_they_were_written_or_are_refused():
    plain = ["%Y-%m-%d", "%A, %d %B %Y,", "%b %d, %Y at", "%d.%m.%Y", "%Y/%m/%d"]
    slashed = ["%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y"]
    refused = 0
    for seed in range(300):
        rng = random.Random(seed)
        date, clock = rng.choice(plain + slashed), rng.choice(["%H:%M", "%H:%M:%S", "%I:%M %p"])
        start = datetime(2027, 1, 1, tzinfo=UTC)
        times = [start + timedelta(minutes=rng.randrange(500_000)) for _ in range(2)]
        texts = [time.strftime(f"{date} {clock}") for time in times]
        for time, text in zip(times, texts, strict=True):
            if date in slashed and time.day != time.month and all(x.day <= 12 for x in times):
                refused += 1
                with pytest.raises(UsageError, match="just one way"):
                    read_time(text, UTC, "", is_day_first(texts))
            else:
                assert read_time(text, UTC, "", is_day_first(texts)) == time, texts
    assert refused


def test_a_draft_on_moodle_is_checked(course):
    row = f"Draft (not submitted) - Assignment is overdue by: 3 days,{EARLY}"
    header = "id,Status,Last modified (submission)"
    assert judged(course, {"a/0042/ppo.py": NEW}, [row], header=header) == CHECK


def test_the_summary_asks_for_no_times_that_it_has_and_calls_no_doubtful_student_absent(course):
    course.set(course.settings + RULE + 'times = "times.csv"\n')
    course.write({"in/0042/notes.pdf": "", "times.csv": f"id,handed in\n0107,{EARLY}\n"})
    _, out, _ = course.run("grade", "class.toml", "in")
    assert "correct times.csv" in out and "give hand-in times" not in out
    assert "No submission: Third Placeholder (0300)\n" in out


def test_notes_tell_the_graded_file_from_the_other(course):
    course.write({f"{ON_TIME}ppo.py": OLD, f"{FLAGGED}ppo.py": NEW})
    course.write({"a/two@example.com/ppo.py": NEW, "a/two@example.com/ppo_v1.py": OLD})
    records = course.received("a", "b")
    assert records["0042"].notes == ["Work was handed in more than once. The latest work counts."]
    assert records["0107"].notes == [
        "two@example.com/ppo.py was graded, and not two@example.com/ppo_v1.py."
    ]
