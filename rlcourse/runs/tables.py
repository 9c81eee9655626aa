"""A run's metrics as columns, and as CSV."""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rlcourse._system.errors import UsageError

Table = dict[str, np.ndarray]


def to_table(rows: Sequence[Mapping[str, Any]]) -> Table:
    """Rows with the same keys, as columns."""
    return {name: np.array([row[name] for row in rows]) for name in (rows[0] if rows else ())}


def joined(first: Table, second: Table) -> Table:
    """The rows of one after those of the other. A column that one lacks has gaps."""
    parts = [(table, layout(table)["rows"]) for table in (first, second) if table]
    return {
        name: np.concatenate([table.get(name, np.full(rows, np.nan)) for table, rows in parts])
        for name in first | second
    }


def select(table: Table, rows: np.ndarray) -> Table:
    return {name: column[rows] for name, column in table.items()}


def stored(tables: dict[str, Table], name: str, columns: Sequence[str]) -> Table:
    """One of a run's tables, which must have these columns; or an empty one if it has none."""
    table = tables.get(name, {})
    if table and (missing := [column for column in columns if column not in table]):
        raise UsageError(f"The run's {name} table lacks the column {missing[0]!r}. Train again.")
    return table


def layout(table: Table) -> dict[str, Any]:
    """What `from_csv` needs to restore the types, and to notice that a file was cut short."""
    kinds = {"U": "text", "i": "int"}
    return {
        "rows": len(next(iter(table.values()), ())),
        "columns": {name: kinds.get(column.dtype.kind, "float") for name, column in table.items()},
    }


def to_csv(table: Table) -> str:
    """A header and the rows. A missing number is an empty cell."""
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(table)
    for row in zip(*(column.tolist() for column in table.values()), strict=True):
        writer.writerow("" if isinstance(x, float) and math.isnan(x) else x for x in row)
    return out.getvalue()


def from_csv(text: str, expected: dict[str, Any], growing: bool = False) -> Table:
    """The inverse of `to_csv`, also after a spreadsheet saved the file again.

    A file that is `growing` may have rows, or half of one, past those that are expected.
    """
    delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    header, *rows = [row for row in reader if any(cell.strip() for cell in row)] or [[]]
    position = {name.strip().lower(): i for i, name in enumerate(header)}
    rows = rows[: expected["rows"]] if growing else rows
    if len(rows) != expected["rows"]:
        raise ValueError(f"it has {len(rows)} rows, not {expected['rows']}")
    if any(len(row) != len(header) for row in rows):
        raise ValueError("a row and the header differ in length")

    table = {}
    for name, kind in expected["columns"].items():
        if name.lower() not in position:
            raise ValueError(f"column {name!r} is missing")
        cells = [row[position[name.lower()]].strip() for row in rows]
        if kind == "text":
            table[name] = np.array(cells, dtype=str)
        elif kind == "int":
            whole = [int(re.sub(r"[.,]00?$", "", cell)) for cell in cells]
            table[name] = np.array(whole, dtype=int)
        else:  # spreadsheets that separate with semicolons write decimal commas
            comma = "." if delimiter == ";" else ","
            table[name] = np.array([float(cell.replace(",", comma) or "nan") for cell in cells])
    return table
