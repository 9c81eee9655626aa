"""The target audit as a table, which a run can store."""

from rlcourse.runs.tables import Table, select, stored

COLUMNS = (
    *("part", "step", "lag", "state", "tau", "period", "updates", "waited", "holds", "start"),
    *("gradient", "steps", "expected_tau", "expected_period"),
)


def stored_audit(tables: dict[str, Table]) -> Table:
    """A run's target audit, or an empty table if it has none."""
    return stored(tables, "target_audit", COLUMNS)


def by_part(table: Table) -> dict[str, Table]:
    """The rows of each part, by its name."""
    names = dict.fromkeys(table["part"].tolist()) if table else {}
    return {name: select(table, table["part"] == name) for name in names}
