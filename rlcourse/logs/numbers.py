"""Columns of numbers as spreadsheets write them: 1234.5, 1234,5, 1,234.5, 1.234,5 or 1 234,5."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from rlcourse._system.errors import UsageError

# By decimal mark. Thousands are set apart by the other mark, a space or an apostrophe.
_FORMS = {
    mark: re.compile(
        rf"[-+]?((\d+|[1-9]\d{{0,2}}([{other}\s'\u2019]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
        r"([eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_WHOLE = ("step", "length")


def read_numbers(
    columns: Mapping[str, Sequence[str]], lines: Sequence[int], delimiter: str, name: str
) -> dict[str, np.ndarray]:
    """Each column's cells as numbers [rows], by the decimal mark that fits the file.

    Raises UsageError, with the line, for a cell that is no number or that could be two.
    """
    if delimiter == "," and (plain := _plain(columns)):
        return plain
    readings = {}
    for role, cells in columns.items():
        tried = {mark: _read(cells, mark, role in _WHOLE) for mark in _FORMS}
        readings[role] = {mark: read for mark, read in tried.items() if len(read) == len(cells)}
        if not readings[role]:
            row = max(map(len, tried.values()))
            need = "a whole number of 0 or more" if role in _WHOLE else "a finite number"
            raise UsageError(
                f"{name}, line {lines[row]}: the {role} {cells[row][:30]!r} is not {need}, "
                "written like those above it. Correct or remove that line."
            )

    fits_all = [mark for mark in _FORMS if all(mark in read for read in readings.values())]
    numbers = {}
    for role, read in readings.items():
        first, *rest = [read[mark] for mark in fits_all if mark in read] or read.values()
        for row in np.flatnonzero(first != rest[0]).tolist() if rest else ():
            cell = columns[role][row]
            if delimiter != "," or "," in cell:  # between commas, 1.234 means what it says
                raise UsageError(
                    f"{name}, line {lines[row]}: the {role} {cell!r} could be {first[row]:g} or "
                    f"{rest[0][row]:g}. Save the file with commas between the columns, and "
                    "without thousands separators."
                )
        numbers[role] = first
    return numbers


def _plain(columns: Mapping[str, Sequence[str]]) -> dict[str, np.ndarray]:
    """The quick way, for numbers as programs write them. Empty if any needs a closer look."""
    try:
        numbers = {role: np.array(cells, dtype=float) for role, cells in columns.items()}
    except ValueError:
        return {}
    for role, x in numbers.items():
        if not (abs(x) < 1e18).all() or (role in _WHOLE and ((x < 0) | (x % 1 > 0)).any()):
            return {}
    return numbers


def _read(cells: Sequence[str], mark: str, whole: bool) -> np.ndarray:
    """The cells' values, up to the first that does not fit."""
    plain = str.maketrans(dict.fromkeys(".,'\u2019 \xa0\u202f\u2009", "") | {mark: "."})
    values = []
    for cell in cells:
        text = cell.replace("\u2212", "-")
        try:
            value = float(text.translate(plain)) if _FORMS[mark].fullmatch(text) else math.nan
        except ValueError:
            break
        if not abs(value) < 1e18 or (whole and (value < 0 or value % 1)):
            break
        values.append(value)
    return np.array(values)
