"""The totals in a file that Canvas or Moodle imports, made from the sheet that it exported.

An import overwrites whatever the file holds, so it holds only this assignment's certain marks.
"""

import contextlib
import csv
import io
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from rlcourse._system.errors import UsageError
from rlcourse._system.words import listed
from rlcourse.classroom.assignment import Assignment
from rlcourse.classroom.gradebook import cell
from rlcourse.classroom.matching import Directory
from rlcourse.classroom.outputs import Outputs
from rlcourse.classroom.records import Record
from rlcourse.classroom.roster import Table, fold, read_table

# Canvas knows these by their order.
_CANVAS = "student lastname firstname id sisuserid sisloginid integrationid rootaccount section"
# Not "Feedback comments", where an old or empty cell would replace what was written since.
_MOODLE = ("Identifier", "Full name", "Grade", "Maximum grade", "Last modified (grade)")
# Canvas skips a column whose header holds one of these.
_TOTALS = re.compile(r"(Current|Final|Override) (Score|Points|Grade)")


class Sheet(NamedTuple):
    platform: str
    path: Path
    table: Table


class _Layout(NamedTuple):
    top: list[list[str]]  # the header, and Canvas's row of points
    columns: list[int]  # of the sheet, for those of the header
    grade: int
    maximum: float | None


class _Unfit(Exception):
    """Why no file is written."""


def find_sheets(assignment: Assignment, chosen: Path | None) -> list[Sheet]:
    """`chosen`, or else the roster and the file of times, where a platform wrote them."""
    sheets = {}
    for path in [chosen] if chosen else filter(None, (assignment.roster, assignment.times)):
        table = read_table(path)
        header = set(map(fold, table.header))
        if {"identifier", "grade", "lastmodifiedgrade"} <= header:
            sheets["Moodle"] = Sheet("Moodle", path, table)
        elif (
            {"id", "section"} <= header
            and header & {"student", "lastname"}
            and ("sisloginid" in header or _points_row(table))
        ):
            sheets["Canvas"] = Sheet("Canvas", path, table)
        elif chosen:
            raise UsageError(
                f"{path} is no gradebook export of Canvas, and no grading worksheet of Moodle. "
                "Download one in English."
            )
    return list(sheets.values())


def fill_in(
    sheet: Sheet, records: list[Record], assignment: Assignment, outputs: Outputs, notes: list[str]
) -> Path | None:
    name, ours = f"{sheet.platform.lower()}-import.csv", assignment.max_points
    try:
        layout = _canvas(sheet, assignment, notes) if sheet.platform == "Canvas" else _moodle(sheet)
    except _Unfit as reason:
        notes.append(f"{name} was not written: {reason}")
        return None
    scale = layout.maximum / ours if layout.maximum and ours else 1
    if scale != 1:
        notes.append(f"{name} scales the {ours:g} points to {sheet.platform}'s {layout.maximum:g}.")

    cells_of = _rows_by_id(sheet.table, records, is_roster=sheet.path == assignment.roster)
    rows, left_out = [], defaultdict(list)
    for record in records:
        total = round(record.total(assignment.worth) * scale, 2)
        offered = outputs.state.offered.setdefault(record.student.id, [])
        offered += [] if total in offered else [total]
        cells = cells_of.get(record.student.id)
        if record.status != "graded":
            continue
        if cells is None:
            left_out[f"no certain row in {sheet.path.name}"].append(record.student)
        elif (there := cells[layout.grade].strip()) and _number(there) not in offered:
            why = f"{sheet.path.name} has another grade; empty that cell to replace it"
            left_out[why].append(record.student)
        else:
            cells[layout.grade] = f"{total:.2f}"  # both read a point, in every language
            rows.append([cells[at] for at in layout.columns])
    if others := Counter(record.status for record in records if record.status != "graded"):
        counts = ", ".join(f"{status}: {count}" for status, count in others.items())
        notes.append(f"{name} holds only the status graded. Enter the rest by hand ({counts}).")
    notes += [f"Not in {name} ({why}): {listed(who, 20)}." for why, who in left_out.items()]

    text = io.StringIO()
    # Moodle's "-" for "never" is no formula. No BOM, which Canvas can take for part of a header.
    csv.writer(text).writerows([x if x == "-" else cell(x) for x in r] for r in layout.top + rows)
    return outputs.plan(name, text.getvalue().encode(errors="replace"), notes)


def _canvas(sheet: Sheet, assignment: Assignment, notes: list[str]) -> _Layout:
    """An assignment's column is headed "Homework 3 (1234)". Without a number, Canvas asks."""
    header = [text.strip() for text in sheet.table.header]
    folded = list(map(fold, header))
    who = [folded.index(name) for name in _CANVAS.split() if name in folded]
    titles = (re.fullmatch(r"(.*) \(\d+\)", text) for text in header)
    fitting = [at for at, x in enumerate(titles) if x and _words(x[1]) == _words(assignment.name)]
    if fitting[1:]:
        both = " and ".join(header[at] for at in fitting)
        raise _Unfit(f"{sheet.path.name} has {both}. Remove the column that is not meant.")
    if fitting:
        (grade,), points = fitting, _points_row(sheet.table)
        title, maximum = header[grade], _number(points[grade]) if points[grade:] else None
    else:
        title = assignment.name.replace("(", "[").replace(")", "]")  # or it would be a number
        grade, maximum = len(header), assignment.max_points
        notes.append(
            f"{sheet.path.name} has no column for {assignment.name!r}. On import, Canvas asks "
            "which assignment is meant."
        )
    top = [[*(header[at] for at in who), _TOTALS.sub(lambda x: x[0].lower(), title)]]
    if maximum is not None:
        top.append(["    Points Possible", *[""] * (len(who) - 1), f"{maximum:.2f}"])
    return _Layout(top, [*who, grade], grade, maximum)


def _moodle(sheet: Sheet) -> _Layout:
    folded = list(map(fold, sheet.table.header))
    found = {name: folded.index(fold(name)) for name in _MOODLE if fold(name) in folded}
    at = found.get("Maximum grade")
    maxima = {_number(row[at]) for row, student in sheet.table.rows if student and at and row[at:]}
    if len(maxima) != 1 or not (maximum := maxima.pop()):
        raise _Unfit(
            f"{sheet.path.name} has no one Maximum grade. Set the grade type to Point in Moodle, "
            "and download the worksheet again."
        )
    return _Layout([list(found)], list(found.values()), found["Grade"], maximum)


def _rows_by_id(table: Table, records: list[Record], *, is_roster: bool) -> dict[str, list[str]]:
    """Each student's cells and one for a new column, where one row is theirs beyond doubt."""
    directory = Directory(record.student for record in records if record.listed)
    found, width = defaultdict[str, dict[str, list[str]]](dict), len(table.header)
    for cells, row in table.rows:
        if row and (student := row if is_roster else directory.find_row(row).certain):
            found[student.id][row.id] = [*cells[:width], *[""] * (width + 1)][: width + 1]
    return {id: cells for id, rows in found.items() for cells in rows.values() if len(rows) == 1}


def _points_row(table: Table) -> list[str]:
    return next((row for row, _ in table.rows if "pointspossible" in map(fold, row)), [])


def _words(title: str) -> list[str]:
    """Not folded into one, since Homework 1.1 is not Homework 11."""
    return re.findall(r"\d+|[^\W\d_]+", title.casefold())


def _number(text: str) -> float | None:
    """As Canvas reads one: the last point or comma is the decimal mark."""
    with contextlib.suppress(ValueError):
        return float(re.sub(r"[.,](?=.*[.,])|\s", "", text).replace(",", "."))
    return None
