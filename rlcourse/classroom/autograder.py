"""What runs on Gradescope: marks one submission, and writes results.json.

Its argument is the folder that holds source/, submission/ and submission_metadata.json.
"""

import contextlib
import json
import os
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

from rlcourse._system.files import write_atomically
from rlcourse.classroom.archives import opened
from rlcourse.classroom.assignment import Assignment, CaseSlot, read_assignment
from rlcourse.classroom.cases import ticket_in, tickets_of
from rlcourse.classroom.marking import Task, doubts_of, mark, tasks_of
from rlcourse.classroom.metadata import how_late, members
from rlcourse.classroom.records import Mark, Record
from rlcourse.classroom.roster import Student
from rlcourse.classroom.secret import Key
from rlcourse.classroom.submission import check_tickets, pick_work
from rlcourse.grading import isolation

MAX_SECONDS = 540  # at 600, Gradescope stops an autograder and gives 0
MAX_EXTRA_MB = 200  # the grader's own processes take most of the container's memory
USER = "nobody"  # whom the student's code runs as; every image has this user
INSTALLED = ("python", "venv")  # all that this user may read of the autograder's folder
CHECK = {
    "name": "check",
    "status": "failed",
    "output": "This score is not final: a part of it needs a person. Tell your instructor.",
    "visibility": "visible",
}


def main(root: Path, user: str | None = None) -> None:
    """Root can name another `user` for the student's code to run as."""
    start = time.monotonic()
    assignment = read_assignment(root / "source/class.toml")
    packed = json.loads((root / "source/class.json").read_bytes())
    key = Key(bytes.fromhex(packed["key"]))
    roster = [Student(**x | {"aliases": tuple(x["aliases"])}) for x in packed["roster"]]
    record = _receive(root, roster, assignment, key)

    def write() -> None:
        results = _results(record, assignment) | {"execution_time": round(time.monotonic() - start)}
        write_atomically(root / "results/results.json", json.dumps(results, indent=1))

    # The file is whole at every moment, and flags whatever has not been marked by then.
    words = "The autograder stopped, or its time was used up, before this was marked."
    record.marks |= {name: Mark(name, "unmarked", message=words) for name in assignment.worth}
    tasks = list(_singly(record, assignment))
    write()
    if user:
        for path in root.iterdir():
            if path.name not in INSTALLED and not path.is_symlink():
                path.chmod(path.stat().st_mode & ~0o007)
    isolation.MAX_EXTRA_MEMORY = MAX_EXTRA_MB << 20
    pool = ThreadPoolExecutor(1)
    try:
        futures = [pool.submit(mark, task, assignment, key, user) for task in tasks]
        with contextlib.suppress(TimeoutError):
            for future in as_completed(futures, start + MAX_SECONDS - time.monotonic()):
                record.marks |= {one.name: one for one in future.result()}
                write()
    finally:
        for doubt in record.doubts + doubts_of(record, assignment):
            print(f"check: {doubt}", flush=True)  # Gradescope shows this to instructors only
        with isolation.cancelling():
            pool.shutdown(cancel_futures=True)


def _receive(root: Path, roster: list[Student], assignment: Assignment, key: Key) -> Record:
    """Of a group, the record of the member whose ticket the cases bear."""
    metadata = json.loads((root / "submission_metadata.json").read_bytes())
    group = members(metadata, roster)
    records = [member.record for member in group if member.record.listed] or [group[0].record]
    with opened(root / "submission") as files:
        for record in records:
            pick_work(record, files, assignment, key)
            check_tickets([record], roster, assignment, key)

    def own_tickets(record: Record) -> int:
        borne = {ticket_in(file)[1] for work in record.work.values() for file in work.values()}
        return len(borne.intersection(tickets_of(assignment, key, record.student).values()))

    record = max(records, key=own_tickets)
    if assignment.cases and records[1:]:
        record.notes.append(f"The cases are marked as those of {record.student}.")
        if not own_tickets(record) and any(slot.name in record.work for slot in assignment.cases):
            record.doubts.append("No ticket says which member's cases these are.")
    record.lateness, doubts = how_late(metadata, group, roster, assignment)
    record.doubts += doubts
    return record


def _singly(record: Record, assignment: Assignment) -> Iterator[Task]:
    """One exercise a task, so that running out of time keeps every mark so far."""
    for task in tasks_of(record, assignment):
        if isinstance(task.what, CaseSlot):
            yield task
        else:
            yield from (task._replace(what=(exercise,)) for exercise in task.what)


def _results(record: Record, assignment: Assignment) -> dict[str, Any]:
    worth = assignment.worth
    expected = [x.name for x in assignment.lessons] + [slot.name for slot in assignment.cases]
    found = [f"{x}: {', '.join(record.work.get(x, ['not found']))}" for x in expected]
    receipt = "\n".join([*found, *dict.fromkeys(record.notes), record.lateness.words]).strip()
    # The receipt holds nothing that the student's code has written, so it can be seen at once.
    tests: list[dict[str, Any]] = [
        {"name": "Files received", "output": receipt, "visibility": "visible"}
    ]
    if doubts := record.doubts + doubts_of(record, assignment):
        tests.append(CHECK)
    for name, points in record.points(worth).items():
        one = record.marks[name]
        lines = [one.status.replace("_", " "), one.message]
        if one.evidence:
            lines += ["Evidence, for the marker:", one.evidence]
        tests.append(
            {"name": name, "score": points, "max_score": worth[name]}
            | {"output": "\n".join(lines).strip(), "visibility": assignment.visibility}
        )
    return {
        "score": record.total(worth),
        "visibility": assignment.visibility,
        "stdout_visibility": "hidden",
        "extra_data": {"status": "check" if doubts else "graded"},
        "tests": tests,
    }


if __name__ == "__main__":
    main(Path(sys.argv[1]), USER if sys.platform == "linux" and os.geteuid() == 0 else None)
