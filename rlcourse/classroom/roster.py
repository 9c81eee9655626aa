"""The students, from a CSV file that Canvas, Moodle, Gradescope or a person has written."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from rlcourse._system.errors import UsageError, first_line
from rlcourse._system.sheets import HEADER_WITHIN, possible_headers, sheet_text

MAX_BYTES = 10_000_000
MAX_STUDENTS = 5000

# Headers, folded. A student's id is the first of these that their row fills.
_IDS = (
    "id studentid sid idnumber studentnumber studentno sisuserid userid matrikelnummer username "
    "sisloginid loginid login netid email emailaddress mail canvasid identifier"
)
_COLUMNS = {
    "name": "name fullname student studentname",
    "first": "firstname givenname first forename vorname prenom",
    "last": "lastname surname familyname last nachname nom",
    "time": "handedin lastmodifiedsubmission submittedat submitted submissiontime submissiondate",
    "status": "status",
}
_KNOWN = set(" ".join([_IDS, *_COLUMNS.values()]).split())
_NOT_STUDENTS = ("pointspossible", "studenttest", "teststudent")  # rows of a Canvas gradebook


@dataclass(frozen=True)
class Student:
    """A platform's numbers are kept apart from the ids, since one may equal another's id."""

    id: str
    name: str = ""
    aliases: tuple[str, ...] = ()  # every id and email address of the row
    canvas: str = ""
    moodle: str = ""
    handed_in: str = ""  # this and the status as the file has them
    status: str = ""
    line: int = 0

    def __str__(self) -> str:
        return f"{self.name} ({self.id})" if self.name and self.name != self.id else self.id


class Row(NamedTuple):
    cells: list[str]
    student: Student | None  # none on an empty row, or on Canvas's "Points Possible"


class Table(NamedTuple):
    """A roster's cells as they stand, but for spaces after a delimiter."""

    delimiter: str
    above: list[list[str]]  # title rows
    header: list[str]
    rows: list[Row]


def fold(text: str) -> str:
    """Only the letters and digits, without case or accents."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


def loose(id: str) -> str:
    """An id as it survives a spreadsheet, which drops leading zeros."""
    return unicodedata.normalize("NFKC", id).casefold().lstrip("0") or "0"


def read_roster(path: Path, notes: list[str]) -> list[Student]:
    """Rows that repeat, and namesakes, are added to `notes`."""
    by_id: dict[str, Student] = {}
    for student in filter(None, (row.student for row in read_table(path).rows)):
        first = by_id.setdefault(student.id.casefold(), student)
        if len(by_id) > MAX_STUDENTS:
            raise UsageError(f"{path} lists over {MAX_STUDENTS:,} students. Split the class.")
        if first is student:
            continue
        lines = f"{path.name}, lines {first.line} and {student.line}"
        if len({(fold(s.name), s.canvas, s.moodle) for s in (first, student)}) > 1:
            raise UsageError(
                f"{lines}: {first} and {student} have the same id, and the rows differ. "
                "Correct or remove one."
            )
        notes.append(f"{lines}: {student} is listed twice, and counts once.")
    if not by_id:
        raise UsageError(f"{path} lists no student. Add a row for each, below the header.")
    namesakes = defaultdict(list)
    for student in by_id.values():
        namesakes[fold(student.name)].append(str(student))
    for name, students in namesakes.items():
        if name and students[1:]:
            notes.append(f"{path.name}: {' and '.join(students)} have the same name.")
    return list(by_id.values())


def read_table(path: Path) -> Table:
    if not path.is_file():
        raise UsageError(f"{path} does not exist. Save a CSV file with id and name columns there.")
    if path.stat().st_size > MAX_BYTES:
        raise UsageError(f"{path} is over {MAX_BYTES // 10**6} MB. Keep only ids, names and times.")
    lines = io.StringIO(sheet_text(path), None).readlines()
    try:
        top, delimiter, columns = _find_header(path, lines)
        above = list(csv.reader(lines[:top], delimiter=delimiter))
        reader = csv.reader(lines[top:], delimiter=delimiter, skipinitialspace=True)
        header, rows, line = next(reader), [], top + 1 + reader.line_num
        for cells in reader:
            rows.append(Row(cells, _student(cells, columns, delimiter, path, line)))
            line = top + 1 + reader.line_num
    except csv.Error as error:
        raise UsageError(f"{path} is no CSV file: {first_line(error)}.") from error
    return Table(delimiter, above, header, rows)


def _student(
    raw: list[str], header: list[str], delimiter: str, path: Path, line: int
) -> Student | None:
    row, where = [" ".join(cell.split()) for cell in raw], f"{path}, line {line}"
    if not any(map(fold, row)) or list(map(fold, row)) == header or row[0].startswith("# "):
        return None
    if any(row[len(header) :]):
        raise UsageError(f"{where} has more cells than the header. Put the name in quotes.")
    for column, cell in zip(header, raw, strict=False):
        if column in _KNOWN and delimiter in cell.partition("\n")[2]:
            raise UsageError(f"{where} opens a quote that runs into the next row. Close it.")
    cells = dict(reversed(list(zip(header, row, strict=False))))  # the first of two alike wins
    found = {role: next(_filled(cells, names), "") for role, names in _COLUMNS.items()}
    name = found["name"] or f"{found['first']} {found['last']}".strip()
    if found["name"] and bool(found["first"]) != bool(found["last"]):  # "Name" and "Surname"
        parts = (found["first"], name, found["last"])
        name = name if fold(parts[0] + parts[2]) in fold(name) else " ".join(parts).strip()
    ids = [_id(text, where) for text in _filled(cells, _IDS)]
    if fold(name) in _NOT_STUDENTS or not (ids or name):
        return None
    if not ids:
        raise UsageError(f"{where}: {name} has no id. Give one, or remove the line.")
    time = found["time"] if any(map(str.isdigit, found["time"])) else ""  # Moodle writes "-"
    canvas, moodle, aliases = _numbers(cells, where)
    return Student(ids[0], name, aliases, canvas, moodle, time, found["status"], line)


def _numbers(cells: dict[str, str], where: str) -> tuple[str, str, tuple[str, ...]]:
    """Canvas's number for the student, Moodle's, and the ids that are neither."""
    cells = cells.copy()
    is_gradebook = "sisloginid" in cells or "sisuserid" in cells  # whose "ID" is Canvas's
    canvas = cells.pop("canvasid", "") or (cells.pop("id", "") if is_gradebook else "")
    identifier = cells.pop("identifier", "")
    if re.fullmatch(r"\d+|anon_\w+", identifier):  # typed in, and not Moodle's "Participant 7"
        canvas = canvas or identifier
    aliases = tuple(_id(text, where) for text in _filled(cells, _IDS))
    return _id(canvas, where), re.sub(r"^\D+", "", identifier), aliases


def _filled(cells: dict[str, str], headers: str) -> Iterator[str]:
    return (cells[header] for header in headers.split() if cells.get(header))


def _id(text: str, where: str) -> str:
    if re.fullmatch(r"\d[.,]\d+E\+\d+", text):
        raise UsageError(f"{where}: a spreadsheet has rounded the id to {text}. Export it again.")
    # Moodle's word before its number, and the ways to make a spreadsheet keep leading zeros.
    dressed = re.fullmatch(r"""(?:Participant |'|=")(\d+)"?""", text)
    return dressed[1] if dressed else text


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The line, and the delimiter, that give the most known columns, an id among them."""
    ids = set(_IDS.split())
    found = []
    for top, delimiter, cells in possible_headers(lines):
        header = list(map(fold, cells))
        if ids.intersection(header):
            found.append((top, delimiter, header))
    if not found:
        raise UsageError(
            f"{path} has no header with an id in its first {HEADER_WITHIN} lines. "
            "Name the columns id and name."
        )
    return max(found, key=lambda candidate: len(_KNOWN.intersection(candidate[2])))
