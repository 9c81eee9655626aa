"""A lesson's number is written in its lesson.toml alone, so inserting one spoils no message."""

import dataclasses
import re

from rlcourse.clinic import Case
from rlcourse.clinic.advice import debrief, see
from rlcourse.clinic.catalogue import families
from rlcourse.course import syllabus
from rlcourse.course.syllabus import MATERIAL, PACKAGE, lessons
from rlcourse.doctor.catalogue import KINDS
from rlcourse.doctor.probe.verdicts import Verdicts
from rlcourse.doctor.ranking import ranked
from tools.site.syllabus import STAGES


def test_numbers_run_from_one_and_are_those_of_the_notebooks():
    assert [x.number for x in lessons()] == [f"{n + 1:02}" for n in range(len(lessons()))]
    notebooks = {path.name for path in MATERIAL.glob("notebooks/*.ipynb")}
    assert notebooks == {x.notebook for x in lessons()}


def test_no_text_spells_out_a_lessons_number():
    folders = [PACKAGE, *(MATERIAL / x for x in ("solutions", "exercises", "tools"))]
    files = [x for top in folders for x in top.rglob("*") if x.suffix in (".py", ".toml", ".txt")]
    assert [x for x in files if re.search(r"(?i)lessons?\s+\d", x.read_text("utf-8"))] == []


def test_catalogues_name_their_lessons():
    named = {*STAGES, *(kind.lesson for kind in KINDS.values())}
    for family in families().values():
        named |= {*family.lessons, *(fault.lesson for fault in family.faults.values())}
    assert named <= {x.name for x in lessons()}


def test_messages_follow_the_numbers(monkeypatch):
    later = [dataclasses.replace(x, number=f"{int(x.number) + 1:02}") for x in lessons()]
    number = {x.name: x.number for x in later}
    monkeypatch.setattr(syllabus, "lessons", lambda: later)

    words = " ".join(debrief(Case(2, 0, "trpo", ())).split())
    assert re.findall(r"See lesson (\d+)", words) == [number["seeds"], number["trpo"]]
    assert see("values", "the_loop") == f"See lessons {number['the_loop']}, {number['values']}."
    verdicts = Verdicts()
    verdicts.bug("obs-stale", ("train.py", 1), "")
    assert ranked(verdicts).findings[0].lesson == number["the_loop"]
