"""A log as a header and rows of text, wherever its header is and whatever parts its cells."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rlcourse._system.errors import UsageError, first_line
from rlcourse._system.sheets import possible_headers, sheet_text
from rlcourse.logs.columns import LENGTHS, STEPS, WINDOWS, Columns, key, quoted
from rlcourse.logs.numbers import read_numbers

_KNOWN = {*STEPS.split(), *LENGTHS.split(), *WINDOWS, "value", "r", "l"}
OR_LEAVE_OUT = 'If it holds no returns, pick the other files with a pattern, as "logs/*/rew*.csv".'


class Sheet(NamedTuple):
    """`preamble` is the text above the header, and `lines` has each row's line number."""

    path: Path
    preamble: str
    header: list[str]
    rows: list[list[str]]
    lines: list[int]
    delimiter: str

    def numbers(self, places: Mapping[str, int], rows: Sequence[int]) -> dict[str, np.ndarray]:
        """These rows of the columns at `places`, by role."""
        cells = {role: [self.rows[row][place] for row in rows] for role, place in places.items()}
        lines = [self.lines[row] for row in rows]
        return read_numbers(cells, lines, self.delimiter, str(self.path))

    def question(self, problem: str) -> UsageError:
        return UsageError(
            f"{self.path} {problem}. Its columns are {quoted(self.header)}. Name the env steps "
            "with --x (or each episode's length with --lengths), and the returns with --y. "
            + OR_LEAVE_OUT
        )


def read_sheet(path: Path, columns: Columns) -> Sheet:
    lines = io.StringIO(sheet_text(path), None).readlines()
    monitor = path.name.lower().endswith("monitor.csv")
    try:
        if monitor and lines and re.match(r"-?[\d.e+-]+,\d+,[\d.e-]+\s*(,|$)", lines[0]):
            top, delimiter, header = -1, ",", ["r", "l", "t"]  # override_existing=False writes none
        else:
            top, delimiter, header = _find_header(path, lines, columns)
        reader = csv.reader(lines[top + 1 :], delimiter=delimiter, skipinitialspace=True)
        rows, numbers = [], []
        for raw in reader:
            row, line = [cell.strip() for cell in raw], top + 1 + reader.line_num
            if not any(row) or row[: len(header)] == header or re.match("#[ {]|Total$", row[0]):
                continue
            # A monitor's further columns may change when it is resumed, under the old header.
            if monitor and header[:3] == ["r", "l", "t"] and delimiter == ",":
                row = row[: len(header)]
            if any(row[len(header) :]) or len(row) < 2:
                raise UsageError(
                    f"{path}, line {line}: the row has {len(row)} cells, and the header has "
                    f"{len(header)}. Correct or remove that line."
                )
            rows.append(row + [""] * (len(header) - len(row)))
            numbers.append(line)
    except csv.Error as error:
        raise UsageError(f"{path} is no CSV file: {first_line(error)}.") from error
    return Sheet(path, "".join(lines[: max(top, 0)]), header, rows, numbers, delimiter)


def _find_header(path: Path, lines: list[str], columns: Columns) -> tuple[int, str, list[str]]:
    """The first line with two known names, or else the one with the most names."""
    known = _KNOWN | {key(name) for name in columns.named}
    best, most = None, (0, 1)
    for top, delimiter, raw in possible_headers(lines):
        row = [cell.strip() for cell in raw]
        while row and not row[-1]:
            row.pop()
        names = [cell for cell in row if re.search(r"[^\W\d_eE]", cell) and cell.isprintable()]
        count = sum(key(name) in known or name.endswith(("__MIN", "__MAX")) for name in names)
        if count >= 2:
            return top, delimiter, row
        if len(names) > 1 and not row[0].startswith("#{") and (count, len(names)) > most:
            best, most = (top, delimiter, row), (count, len(names))
    if best is None:
        raise UsageError(
            f"{path} has no header of two or more columns. Give a log in one of the formats of "
            "docs/compare.md, or a CSV with the columns step (env steps) and return."
        )
    return best
