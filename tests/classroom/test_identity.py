"""Whose a submission is. Each file holds its own path, so a wrong owner shows."""

import itertools
import random
import re
from pathlib import Path

import pytest

ROSTER = "id,name\n0001,Ann Alpha\n0002,Ben Beta\n0003,Cam Gamma\n"
SHORT_IDS = ROSTER.replace("000", "")
EMAILS = "id,email\n0001,ann@example.edu\n0002,ben@example.edu\n0003,cam@example.edu\n"
NAMESAKES = ROSTER.replace("Cam Gamma", "Ben Beta")
CANVAS = """\
Student,ID,SIS User ID,SIS Login ID,Section
    Points Possible,,,,
"Alpha, Ann",501,2,ann,A
"Beta, Ben",502,501,ben,A
"Beta, Ben",503,3,ben2,A
"""
MOODLE = "Identifier,ID number\nParticipant 2,0001\nParticipant 3,0002\nParticipant 1,0003\n"
FILE = "_assignsubmission_file/ppo.py"


def work(path):
    return f"def clipped_loss(*args):\n    return {path!r}\n"


def sort(course, roster, paths):
    """For each student on the roster, their status and the index of the file that is graded."""
    course.write({"roster.csv": roster} | {path: work(path) for path in paths})
    records = course.received(*dict.fromkeys(path.partition("/")[0] for path in paths))
    index = {work(path).encode(): n for n, path in enumerate(paths)}
    return [
        (r.status, index[r.work["ppo"]["ppo.py"]]) if r.work else r.status
        for id, r in records.items()
        if id != "notes" and r.listed
    ]


NONE, CHECK = "no submission", "check"
A, B, C = (("graded", n) for n in range(3))
CLASSES = {
    "anonymous on Moodle": (ROSTER, [f"a/Participant_2{FILE}"], [CHECK] * 3),
    "anonymous on Canvas": (SHORT_IDS, ["a/LATE_anon_x7Y2z_2_ppo.py"], [CHECK] * 3),
    "anonymous, with the worksheet": (MOODLE, [f"a/Participant_2{FILE}"], [A, NONE, NONE]),
    "a number, and no names": (EMAILS, ["a/alphaann_2_900_ppo.py"], [CHECK] * 3),
    "a number that is an id": (SHORT_IDS, ["a/alphaann_2_900_ppo.py"], [A, NONE, NONE]),
    "a stranger's number": (SHORT_IDS, ["a/deltadee_2_900_ppo.py"], [NONE] * 3),
    "a group's number": (SHORT_IDS, [f"a/Group A_2{FILE}", f"a/Default group{FILE}"], [NONE] * 3),
    "another platform's number": (MOODLE, ["a/alphaann_3_900_ppo.py"], [CHECK] * 3),
    "a longer name": (ROSTER, ["a/betabenjamin_9_900_ppo.py"], [NONE, CHECK, NONE]),
    "Canvas's numbers part namesakes": (
        CANVAS,
        ["a/alphaann_501_1_ppo.py", "a/betaben_502_2_ppo.py", "a/betaben_503_3_ppo.py"],
        [A, B, C],
    ),
    "a number that was typed in": (
        "id,identifier\n1,2\n2,anon_x7Y2z\n3,\n",
        ["a/alphaann_2_1_ppo.py", "a/anon_x7Y2z_2_ppo.py"],
        [A, B, NONE],
    ),
    "an underscore, and an accent as macOS writes it": (
        "id,name\n1001,Ann Alpha\n1002,Zoë Beta\n",
        ["a/deep_rl_2027_1_hw/alpha_ann_1002_1_ppo.py", "a/betazoe\u0308_1001_2_ppo.py"],
        [A, B],
    ),
    "a group on Canvas": (CANVAS, ["a/teamone_501_1_ppo.py"], [(CHECK, 0), NONE, NONE]),
    "a name with another number": (CANVAS, ["a/alphaann_9_1_ppo.py"], [(CHECK, 0), NONE, NONE]),
    "a known user and a namesake": (
        CANVAS,
        ["a/alphaann_501_1_ppo.py", "b/alphaann_777_2_ppo.py"],
        [(CHECK, 0), NONE, NONE],
    ),
    "two users in two exports": (
        ROSTER,
        ["a/betaben_502_1_ppo.py", "b/betaben_777_2_ppo.py"],
        [NONE, CHECK, NONE],
    ),
    "a user who changed their name": (
        ROSTER,
        ["a/betaben_502_1_ppo.py", "b/deltadee_502_2_ppo.py"],
        [NONE, (CHECK, 1), NONE],
    ),
    "namesakes": (NAMESAKES, ["a/betaben_2_1_ppo.py"], [NONE, CHECK, CHECK]),
    "namesakes with ids": (NAMESAKES, ["a/0003-ben-beta/ppo.py"], [NONE, NONE, A]),
    "sections": (ROSTER, ["a/2/0001/ppo.py", "a/1/0002/ppo.py", "a/1/0003/ppo.py"], [A, B, C]),
    "one section": (ROSTER, ["a/1/0002/ppo.py"], [NONE, A, NONE]),
    "named sections": (
        SHORT_IDS,
        ["a/Section 2/1/ppo.py", "a/lab_1/Ben Beta/hw/ppo.py", "a/lab_1/3_ppo.py"],
        [A, B, C],
    ),
    "sections of exports": (
        ROSTER,
        ["a/2/alphaann_7_1_ppo.py", f"a/1/Ben Beta_8{FILE}", "a/1/x/0003_ppo.py"],
        [A, B, C],
    ),
    "a section of strangers": (ROSTER, ["a/1/9999/ppo.py", "a/2/0003/ppo.py"], [CHECK, CHECK, B]),
    "a section beside another": (
        SHORT_IDS,
        ["a/1/dee/ppo.py", "a/2/3/ppo.py"],
        [CHECK, CHECK, (CHECK, 1)],
    ),
    "a section or a student": (SHORT_IDS, ["a/1/2/ppo.py"], [CHECK, (CHECK, 0), NONE]),
    "a section, its own file and a student": (
        ROSTER,
        ["a/1/ppo.py", "a/1/0002/ppo.py"],
        [NONE, B, NONE],
    ),
    "a numbered attempt": (ROSTER, ["a/0001/2/ppo.py"], [A, NONE, NONE]),
    "another's bundle": (ROSTER, ["a/0001/0002-ben-beta/ppo.py"], [(CHECK, 0), CHECK, NONE]),
    "an id and another's name": (ROSTER, ["a/0001 Ben Beta/ppo.py"], [CHECK, CHECK, NONE]),
    "partners": (ROSTER, ["a/0001_0002_ppo.py"], [CHECK, CHECK, NONE]),
    "a number in a name": (SHORT_IDS, ["a/hw_2/ppo.py", "a/3/ppo.py"], [NONE, NONE, B]),
    "a lesson's number": ("id\n07\n", ["a/07_ppo.py", "a/x/ppo.py"], [CHECK]),
    "a mistyped id": (ROSTER, ["a/0020/ppo.py", "a/0003/ppo.py"], [CHECK, CHECK, B]),
    "one name in two sections": (
        ROSTER,
        ["a/1/Ben Beta/ppo.py", "a/2/Ben Beta/ppo.py"],
        [NONE, (CHECK, 0), NONE],
    ),
    "a lesson's name": ("id,name\n7,Gail Delta\n", ["a/Delta_Gail_ppo.py"], [A]),
}


@pytest.mark.parametrize("name", CLASSES)
def test_a_submission_goes_to_its_owner_or_is_flagged(course, name):
    roster, paths, expected = CLASSES[name]
    assert sort(course, roster, paths) == expected


@pytest.mark.parametrize("name", ["1.zip", "submissions.zip"])
def test_a_zip_of_several_students_is_opened(course, name):
    files = {f"000{n}/ppo.py": work(n) for n in (2, 3)}
    course.write({"roster.csv": ROSTER, f"in/{name}": course.zipped(files)})
    found = course.received("in")
    assert [found[f"000{n}"].work for n in (1, 2, 3)] == [
        {},
        *({"ppo": {"ppo.py": work(n).encode()}} for n in (2, 3)),
    ]


def test_a_strangers_number_takes_nobodys_extension(course):
    course.set(course.settings + "[late]\npercent_per_day = 10\n[extensions]\n42 = 2027-04-01\n")
    course.write({"in/deltadee_42_1_ppo.py": work(0), "in/samplezoe_9_2_ppo.py": work(1)})
    found = course.received("in")
    assert "extended" in found["0042"].lateness.words
    assert "extended" not in found["deltadee_42"].lateness.words


def test_without_a_roster_loose_files_are_one_students(course):
    course.set(course.settings.replace('roster = "roster.csv"', "") + "[lessons]\ndqn = 1\n")
    course.write({"in/0042_ppo.py": work(0), "in/0042_08_dqn.py": "x = 1"})
    assert course.received("in")["0042"].work.keys() == {"ppo", "dqn"}


FIRST, LAST = ("Ann", "Ben", "Zoë", "Li"), ("Alpha", "Beta", "O'Delta", "van Eta")


def a_class(rng):
    """Few names and small numbers, so that namesakes and clashes are common."""
    numbers, width = rng.sample(range(1, 10), 7), rng.choice([1, 4])
    people = [
        (f"{id:0{width}}", rng.choice(FIRST), rng.choice(LAST), number)
        for id, number in zip(rng.sample(range(1, 10), 7), numbers, strict=True)
    ]
    columns = rng.choice([(0, 1), (0, 1), (0, 1, 2), (0, 2), (0,)])
    rows = [("id", "name", "identifier"), *((p[0], f"{p[1]} {p[2]}", p[3]) for p in people[:5])]
    roster = "".join(",".join(str(row[n]) for n in columns) + "\n" for row in rows)
    style, in_sections, paths = rng.randrange(5), rng.random() < 0.5, {}
    # Only a number tells a namesake from a student who handed nothing in.
    for n, (id, first, last, number) in enumerate(people):
        namesakes = [m for m, p in enumerate(people[:5]) if p[1:3] == (first, last)]
        if rng.random() < 0.25 or (n >= 5 and not all(m in paths for m in namesakes)):
            continue
        canvas = re.sub(r"\W", "", last + first).lower()
        name = [
            f"{canvas}_{number}_{n + 100}_ppo.py",
            f"{first} {last}_{number}{FILE}",
            f"Participant_{number}{FILE}",
            f"{id}/{rng.choice(['', 'exercises/', 'hw/'])}ppo.py",
            f"{id}_ppo.py",
        ][style]
        section = f"{rng.randint(1, 3)}/" if in_sections else ""
        paths[n] = f"{rng.choice('ab')}/{section}{name}"
    return roster, paths


def test_whatever_is_not_flagged_is_right(course, monkeypatch):
    home, seen = Path.cwd(), []
    for seed in range(400):
        roster, paths = a_class(random.Random(seed))
        if not paths:
            continue
        (home / str(seed)).mkdir()
        monkeypatch.chdir(home / str(seed))
        course.write({"class.toml": course.settings, "class.secret": course.secret})
        found, index = (
            sort(course, roster, list(paths.values())),
            dict(zip(paths, itertools.count())),
        )
        for n, result in enumerate(found):
            right = ("graded", index[n]) if n in paths else NONE
            assert result in (right, CHECK) or result[0] == CHECK, (seed, roster, paths, n)
            seen.append(result == right)
    assert sum(seen) > len(seen) / 2  # flagging everybody would be safe, and useless
