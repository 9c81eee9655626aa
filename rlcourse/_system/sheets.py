"""The first look at a CSV file that a spreadsheet, a platform or a person has written."""

import csv
from collections.abc import Iterator
from pathlib import Path

from rlcourse._system.errors import UsageError
from rlcourse._system.text import decode

HEADER_WITHIN = 20  # lines
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # how .xlsx and .ods begin, and .xls


def sheet_text(path: Path) -> str:
    """The file's text. A workbook is refused."""
    data = path.read_bytes()
    if data.startswith(_WORKBOOKS):
        raise UsageError(f"{path} is a workbook or an archive. Save the sheet as a CSV file.")
    return decode(data, path)


def possible_headers(lines: list[str]) -> Iterator[tuple[int, str, list[str]]]:
    """Each of the first lines, split by each delimiter: its index, the delimiter, its cells."""
    for top, line in enumerate(lines[:HEADER_WITHIN]):
        for delimiter in ",;\t|":
            reader = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
            yield top, delimiter, next(reader, [])
