"""What a class got wrong, ranked by how many students it cost points."""

from collections import Counter, defaultdict
from typing import NamedTuple

from rlcourse.classroom.assignment import Assignment
from rlcourse.classroom.records import Mark, Record
from rlcourse.clinic.catalogue import families
from rlcourse.clinic.kinds import CHOICES, NOTHING
from rlcourse.course.syllabus import find_lesson

_WORDS = {
    "failed": "Wrong, in no way that the grader knows.",
    "error": "An error, a crash, or a file that does not parse.",
    "timeout": "Ran out of time.",
    "not_started": "Not started.",
}
_CASE_WORDS = {
    "not-repaired": "Named, but not repaired.",
    "not-diagnosed": "Repaired, but not named.",
    "unsolved": "Neither named nor repaired.",
}


class Topic(NamedTuple):
    """An exercise, or a kind of bug in the clinic's cases."""

    name: str
    where: str  # the lesson and the section
    wrong: int
    marked: int
    mistakes: list[tuple[int, str, str]]  # how many, its name, what it is; the commonest first


def topics(records: list[Record], assignment: Assignment) -> list[Topic]:
    """Work that is missing, or that the grader failed on, says nothing of what was learned."""

    def marks_of(name: str) -> list[Mark]:
        marks = (record.marks[name] for record in records)
        return [mark for mark in marks if mark.status not in ("missing", "unmarked")]

    found = [
        _topic(x.name, f'{_lesson(x.lesson.number)}, section "{x.section}"', marks_of(x.name))
        for x in assignment.points
    ]
    by_kind = defaultdict(list)
    for slot in assignment.cases:
        for mark in marks_of(slot.name):
            for kind in mark.answer.split(", "):
                by_kind[kind].append(mark)
    found += [_topic(kind, _taught_in(kind), marks) for kind, marks in by_kind.items()]
    return sorted((x for x in found if x.wrong), key=lambda x: (-x.wrong, x.marked))


def _topic(name: str, where: str, marks: list[Mark]) -> Topic:
    wrong = [mark for mark in marks if mark.share < 1]
    counts = Counter(map(_mistake, wrong)).most_common()
    return Topic(name, where, len(wrong), len(marks), [(count, *what) for what, count in counts])


def _mistake(mark: Mark) -> tuple[str, str]:
    """A named mistake's message begins by saying what it is."""
    if mark.answer:
        return "", _CASE_WORDS.get(mark.mistake or "", "Not solved.")
    if mark.mistake:
        return mark.mistake, mark.message.partition("\n")[0]
    return "", _WORDS.get(mark.status, _WORDS["failed"])


def _taught_in(kind: str) -> str:
    faults = (fault for family in families().values() for fault in family.faults.values())
    numbers = {"13"} if kind == NOTHING else {x.lesson for x in faults if x.kind == kind}
    lessons = "; ".join(map(_lesson, sorted(numbers)))
    return f"A case in which {CHOICES.get(kind, kind)}. {lessons}"


def _lesson(number: str) -> str:
    return f"Lesson {number}, {find_lesson(number).title}"
