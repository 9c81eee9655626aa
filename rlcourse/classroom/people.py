"""The students of an assignment, their own due dates, and how late each is."""

from dataclasses import replace
from datetime import datetime

from rlcourse._system.errors import UsageError
from rlcourse.classroom.assignment import Assignment
from rlcourse.classroom.matching import Directory
from rlcourse.classroom.roster import Student, read_roster
from rlcourse.classroom.times import Lateness, show_time


def enrolled(assignment: Assignment, notes: list[str]) -> list[Student]:
    return read_roster(assignment.roster, notes) if assignment.roster else []


def due_dates(assignment: Assignment, students: list[Student]) -> dict[str, datetime | None]:
    """By id. An extension for somebody unknown is a typing mistake that would cost them points."""
    directory, extended = Directory(students), dict[str, datetime]()
    for id, due in assignment.extensions.items():
        if student := directory.find([id], "").student:
            if extended.setdefault(student.id, due) != due:
                raise UsageError(f"{assignment.path} gives {student} two extensions. Keep one.")
        elif assignment.roster:
            raise UsageError(
                f"{assignment.path} gives an extension to {id!r}, who is not one student of the "
                "roster. Correct the id."
            )
    return {student.id: extended.get(student.id, assignment.due) for student in students}


def lateness(
    assignment: Assignment, due: datetime | None, time: datetime | None, flagged: bool | None
) -> Lateness:
    """By the hand-in time, and by whether the platform has `flagged` the work as late."""
    if not (assignment.late and due):
        return Lateness()
    if time:
        found, when = assignment.late.apply(due, time), show_time(time.astimezone(due.tzinfo))
        # The platform knows neither the grace nor this file's extensions.
        if flagged and time <= min(due, assignment.due or due):
            found = unknown_lateness(f"It is marked late, but the hand-in time, {when}, is not")
        elif flagged is False and found.days:
            found = unknown_lateness(f"The hand-in time, {when}, is late, but it is not marked so")
    elif flagged is False:
        found = Lateness(words="On time, as it is not marked late.")
    elif flagged:
        found = unknown_lateness("It is marked late, but not by how much")
    else:
        found = unknown_lateness("The hand-in time is unknown")
    if due == assignment.due:
        return found
    return replace(found, words=f"{found.words} The due date was extended to {show_time(due)}.")


def unknown_lateness(why: str) -> Lateness:
    return Lateness(None, words=f"{why}. Nothing is deducted.")
