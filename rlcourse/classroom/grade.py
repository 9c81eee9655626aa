"""Grading a class: from exports to the gradebook, the feedback pages and the report."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from rlcourse._system.errors import UsageError
from rlcourse.classroom import format_1
from rlcourse.classroom.assignment import Assignment
from rlcourse.classroom.copies import collect_all
from rlcourse.classroom.folders import describe, own_folder, owner_of_grades
from rlcourse.classroom.gradebook import gradebook
from rlcourse.classroom.intake import collect
from rlcourse.classroom.marking import mark_class
from rlcourse.classroom.outputs import Outputs, file_names
from rlcourse.classroom.pages import feedback_page
from rlcourse.classroom.platforms import fill_in, find_sheets
from rlcourse.classroom.records import Record
from rlcourse.classroom.report import class_report
from rlcourse.classroom.secret import read_key


class Graded(NamedTuple):
    records: list[Record]
    notes: list[str]
    marked: int  # lessons and cases that were run, and not recalled
    gradebook: Path
    report: Path
    imports: list[Path]  # for Canvas or Moodle


def grade_class(
    assignment: Assignment,
    exports: Sequence[Path],
    out: Path | None,
    workers: int,
    *,
    again: bool = False,
    sheet: Path | None = None,
) -> Graded:
    """With `again`, no mark is recalled. `sheet` is a platform's, to put the totals in."""
    notes, read, kept = list[str](), list[str](), list[str]()  # the weightiest first
    out = own_folder(assignment, out, "grades", owner_of_grades, notes)
    for export in exports:
        if out.resolve().is_relative_to(export.resolve()):
            raise UsageError(
                f"{out} lies within {export}. Put the submissions in their own folder."
            )
    key, sheets = read_key(assignment), find_sheets(assignment, sheet)
    outputs = Outputs(out, key)
    earlier = format_1.results_in(out, outputs.state)
    if earlier and outputs.state.format == 1:
        format_1.back_up(out, earlier)
    outputs.state.assignment = describe(assignment, out)
    records = collect_all(exports, outputs, partial(collect, assignment, key), read)
    marked = mark_class(records, assignment, key, outputs, workers, again)
    format_1.carry_over(earlier, records, assignment, notes)

    pages = []
    for record, name in zip(records, file_names(r.student for r in records), strict=True):
        path = outputs.plan(f"feedback/{name}.html", feedback_page(record, assignment), kept)
        pages.append(path.relative_to(out).as_posix())
    imports = [file for x in sheets if (file := fill_in(x, records, assignment, outputs, notes))]
    notes += read
    book = outputs.plan("gradebook.csv", gradebook(records, assignment.worth, pages), kept)
    report = outputs.plan("report.html", class_report(records, assignment, pages, notes), kept)
    outputs.finish()
    return Graded(records, notes + kept, marked, book, report, imports)
