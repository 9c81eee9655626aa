"""Who handed in on Gradescope, and how late, by its submission_metadata.json."""

from datetime import datetime
from typing import Any, NamedTuple

from rlcourse.classroom.assignment import Assignment
from rlcourse.classroom.matching import Directory
from rlcourse.classroom.people import due_dates, lateness
from rlcourse.classroom.records import Record
from rlcourse.classroom.roster import Student
from rlcourse.classroom.times import Lateness, show_time


class Member(NamedTuple):
    """One of those who handed in. `due` is Gradescope's date for them, with any extension."""

    record: Record
    due: datetime | None


def members(metadata: dict[str, Any], roster: list[Student]) -> list[Member]:
    found = []
    for user in metadata.get("users") or [{}]:
        dates = [(x.get("assignment") or {}).get("due_date") for x in (user, metadata)]
        due = next((datetime.fromisoformat(date) for date in dates if date), None)
        found.append(Member(_identify(user, roster), due))
    return found


def _identify(user: dict[str, Any], roster: list[Student]) -> Record:
    """The user's "id" is Gradescope's own number, and so is never looked at."""
    ids = [str(user[key]) for key in ("email", "sid") if user.get(key)]
    directory = Directory(roster)
    if student := directory.find(ids, "").student:
        return Record(student)
    if student := directory.find([], user.get("name") or "").student:
        return Record(student, doubts=[f"Only the name is {student}'s, and anybody can take it."])
    id, *aliases = ids or ["unknown"]
    record = Record(Student(id, aliases=tuple(aliases)), listed=not roster)
    if roster:
        record.notes.append("You are not on this autograder's roster. Tell your instructor.")
        record.doubts.append(f"{id} is not on the roster. Add them, and upload a new autograder.")
    return record


def how_late(
    metadata: dict[str, Any], group: list[Member], roster: list[Student], assignment: Assignment
) -> tuple[Lateness, list[str]]:
    """By the latest date that any of them was given, and the doubts that this leaves."""
    if not (assignment.late and assignment.due):
        return Lateness(), []
    time = datetime.fromisoformat(metadata["created_at"])
    ours = due_dates(assignment, roster or [member.record.student for member in group])

    def by(due: datetime) -> Lateness:
        return lateness(assignment, due.astimezone(assignment.zone), time, None)

    dates, doubts = [], []
    for record, theirs in group:
        own = ours.get(record.student.id) or assignment.due
        dates.append(max(own, theirs or own))
        # A later date on either side is an extension. Gradescope's earlier one is nobody's promise.
        if theirs and own == assignment.due and by(theirs).percent > by(own).percent:
            doubts.append(
                f"It is later by Gradescope's due date, {show_time(theirs)}, than by that of "
                f"{assignment.path.name}, {show_time(own)}, which was used."
            )
    if len({by(date).percent for date in dates}) > 1:
        doubts.append("It is later for some of the group than for others. The least was deducted.")
    return by(max(dates)), doubts
