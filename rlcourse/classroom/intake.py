"""From exports to a record for each student, with the files to grade."""

import contextlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from rlcourse._system.errors import UsageError
from rlcourse.classroom.archives import Entry, opened
from rlcourse.classroom.assignment import Assignment
from rlcourse.classroom.exports import Upload, sort_uploads
from rlcourse.classroom.hand_ins import HandIn, read_hand_ins
from rlcourse.classroom.matching import Directory, Match, no_one
from rlcourse.classroom.people import due_dates, lateness, unknown_lateness
from rlcourse.classroom.records import Record
from rlcourse.classroom.roster import MAX_STUDENTS, Student
from rlcourse.classroom.secret import Key
from rlcourse.classroom.submission import check_tickets, pick_work

Attempt = list[Upload]  # what one student had handed in at one time


def collect(
    assignment: Assignment, key: Key, exports: Sequence[Path], notes: list[str]
) -> list[Record]:
    """In the roster's order, then those who are not on it. A later export outranks an earlier."""
    hand_ins = read_hand_ins(assignment, notes)
    roster = list(hand_ins)
    directory = Directory(roster)
    with contextlib.ExitStack() as stack:
        found = [_uploads(x, stack.enter_context(opened(x)), directory, notes) for x in exports]
        uploads = [upload for export in found for upload in export]
        _keep_users_apart(uploads)
        if by_name := {u.match.student for u in uploads if u.match.by_name}:
            notes.append(f"Matched by name, as they bear no id of the roster: {len(by_name)}.")
        attempts, matches = _attempts(roster, found), [(u.label, u.match) for u in uploads]
        due, records = due_dates(assignment, roster or list(attempts)), {}
        for student, own in attempts.items():
            records[student] = record = Record(student, student in hand_ins or not roster)
            hand_in = hand_ins.get(student, HandIn())
            if not own:
                if hand_in.listed:
                    record.doubts.append("There is a hand-in time, but no file in the export.")
                continue
            if roster:
                record.doubts += [u.match.doubt for x in own for u in x if u.match.doubt]
            picked = pick_work(record, _files(own), assignment, key)
            named = _question_owner(record, picked.files, directory)
            matches.append((own[0][0].label, Match(student, similar=frozenset(named))))
            _question_order(record, own, picked.attempt)
            their_due = due.get(student.id, assignment.due)
            _judge_lateness(record, assignment, their_due, hand_in, own, picked.attempt)
    _question_others(records, matches)
    check_tickets(list(records.values()), roster, assignment, key)
    return list(records.values())


def _uploads(
    export: Path, entries: list[Entry], directory: Directory, notes: list[str]
) -> list[Upload]:
    found = sort_uploads(entries, directory, notes)
    people = len({upload.match.student or upload.label for upload in found})
    if not 0 < people <= MAX_STUDENTS:
        raise UsageError(
            f"{export} holds {people:,} submissions, and needs 1 to {MAX_STUDENTS:,}. "
            "Give a Canvas or Moodle export, or a folder or zip for each student."
        )
    return found


def _keep_users_apart(uploads: list[Upload]) -> None:
    """A platform's user is one person under any name, and two users are two under the same."""
    users, students = defaultdict(set), defaultdict(set)
    for upload in uploads:
        if upload.user and upload.match.student:
            users[upload.match.student].add(upload.user)
            students[upload.user].add(upload.match.student)
    for upload in uploads:
        if not upload.user or not (fitting := students[upload.user]):
            continue
        student, *others = fitting
        if others:
            upload.match = no_one(fitting)
        elif len(users[student]) > 1 and (upload.match.by_name or not upload.match.student):
            doubt = f"It could be {student}, and so could another user's submission."
            upload.match = Match(None, doubt, others=frozenset(fitting))
        elif not upload.match.student:
            upload.match = Match(student, f"They also handed in under the name {upload.name!r}.")


def _attempts(roster: list[Student], exports: list[list[Upload]]) -> dict[Student, list[Attempt]]:
    """Each student's, the oldest first. Two exports may have been unpacked into one folder."""
    attempts: dict[Student, list[Attempt]] = {student: [] for student in roster}
    strangers, ids = dict[object, Student](), {student.id.casefold() for student in roster}
    for export in exports:
        for late in (False, True):
            now = defaultdict(list)
            for upload in (upload for upload in export if bool(upload.late) == late):
                stranger = strangers.setdefault(upload.user or upload.label, _stranger(upload, ids))
                now[upload.match.student or stranger].append(upload)
            for student, attempt in now.items():
                attempts.setdefault(student, []).append(attempt)
    return attempts


def _stranger(upload: Upload, ids: set[str]) -> Student:
    """Their row must not pass for that of a student on the roster."""
    id = f"{upload.label} (unmatched)" if upload.label.casefold() in ids else upload.label
    return Student(id, upload.name, upload.user[1:] if upload.user else ())


def _files(attempts: list[Attempt]) -> list[Entry]:
    return [
        replace(entry, order=(number, entry.order[1]))
        for number, attempt in enumerate(attempts)
        for upload in attempt
        for entry in upload.files
    ]


def _question_owner(record: Record, files: list[Entry], directory: Directory) -> set[Student]:
    """Returns whose work it could be instead, as it lies in their bundle or bears their name."""
    code = (entry for entry in files if entry.name.lower().endswith((".py", ".ipynb")))
    labels = {part.rpartition(".")[0] or part for entry in code for part in entry.parts}
    named = set[Student]().union(*map(directory.named_in, labels))
    others = named - directory.named_in(record.student.name) - {record.student}
    if others and record.listed:
        names = " and ".join(sorted(map(str, others))[:5])
        record.doubts.append(f"Files or folders in it are named after {names}.")
    return others


def _question_order(record: Record, attempts: list[Attempt], graded: int) -> None:
    """Canvas's numbers for files only ever grow."""
    if attempts[1:]:
        record.notes.append("Work was handed in more than once. The latest work counts.")
    numbers = [max(e.order[1] for u in attempt for e in u.files) for attempt in attempts]
    if 0 < numbers[graded] < max(numbers[: graded + 1]):
        record.doubts.append("An older upload replaced a newer one. List the latest export last.")


def _judge_lateness(
    record: Record,
    assignment: Assignment,
    due: datetime | None,
    hand_in: HandIn,
    attempts: list[Attempt],
    graded: int,
) -> None:
    """By the attempt that completed the graded work. The hand-in time is that of the last one."""
    flags = {upload.late for upload in attempts[graded]}
    flagged = hand_in.late if None in flags else flags.pop()
    found = lateness(assignment, due, hand_in.time, flagged)
    if attempts[graded + 1 :] and found.days != 0:
        if flagged is False:
            found = lateness(assignment, due, None, flagged)
        elif hand_in.time:
            found = unknown_lateness("The hand-in time may be that of an upload with no new work")
    record.lateness = found
    record.doubts += hand_in.doubts
    if found.days is None:
        record.doubts.append(found.words)
    elif found.percent == 100 and graded:
        record.doubts.append("The latest work is too late to score. There is earlier work.")


def _question_others(records: dict[Student, Record], matches: list[tuple[str, Match]]) -> None:
    """A student's mark is not certain while a submission that could be theirs is not counted."""
    absent = {student for student, record in records.items() if not record.submitted}
    labels: dict[Student, list[str]] = defaultdict(list)
    for label, match in matches:
        for student in (match.others | (match.similar & absent)) - {match.student}:
            if len(labels[student]) < 5 and label not in labels[student]:
                labels[student].append(label)
    for student, own in labels.items():
        records[student].doubts.append(f"The submission {' or '.join(own)} could be theirs.")
