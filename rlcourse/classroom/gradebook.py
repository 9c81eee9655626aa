"""The gradebook, as a CSV file that is safe to open in a spreadsheet."""

import csv
import io
import re

from rlcourse.classroom.records import Record

# Also after a semicolon, where a spreadsheet in another language starts a new cell.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")


def gradebook(records: list[Record], worth: dict[str, float], pages: list[str]) -> bytes:
    """UTF-8 with a BOM, which Excel needs to show accents. Text is quoted, and numbers are not."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    first = ["id", "name", "status", "total", "out of", "score", "days late", "deducted %"]
    writer.writerow([*first, *worth, "feedback", "notes"])
    for record, page in zip(records, pages, strict=True):
        late = record.lateness
        row: list[str | float] = [record.student.id, record.student.name, record.status]
        row += [record.total(worth), round(sum(worth.values()), 4), record.score(worth)]
        row += ["unknown" if late.days is None else late.days, late.percent]
        row += [*record.points(worth).values(), page, " ".join(record.remarks)]
        writer.writerow(map(cell, row))
    return text.getvalue().encode("utf-8-sig", "replace")


def cell(value: str | float) -> str | float:
    if isinstance(value, str):
        return _FORMULA.sub(r"\1'", value)
    return int(value) if value == int(value) else value
