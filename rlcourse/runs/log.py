"""A run's tables while it trains."""

import math
import statistics
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlcourse._system.errors import NonFiniteError
from rlcourse.runs.tables import Table, joined, to_table

Scalars = Mapping[str, Tensor | float]


class Log:
    """Rows by table. `earlier` holds the tables of the run that this one resumes."""

    def __init__(
        self, envs: Any, columns: list[str], device: torch.device, earlier: dict[str, Table]
    ) -> None:
        self._envs, self._columns, self._device, self.earlier = envs, columns, device, earlier
        self.rows: dict[str, list[Any]] = {"episodes": envs.episodes, "updates": []}
        self.pending: list[tuple[int, Scalars]] = []
        # A quantity can miss a row: an actor that waits its turn, or an agent that was absent.
        self._blank = dict.fromkeys(earlier.get("updates", ()), math.nan)

    def record(self, table: str, row: dict[str, float]) -> None:
        self.rows.setdefault(table, []).append({"step": self._envs.steps, **row})

    def keep(self, scalars: Scalars) -> None:
        """Tensors stay where they are, since reading each would wait for a GPU."""
        kept = {k: x.detach().mean() if isinstance(x, Tensor) else x for k, x in scalars.items()}
        self.pending.append((self._envs.steps, kept))

    def flush(self) -> bool:
        """Make one row of all that is pending, in one transfer. Says whether there was any."""
        entries = [(step, *item) for step, scalars in self.pending for item in scalars.items()]
        self.pending = []
        if not entries:
            return False
        on_device = [x.to(self._device) for _, _, x in entries if isinstance(x, Tensor)]
        fetched = iter(torch.stack(on_device).tolist() if on_device else ())
        columns: dict[str, list[float]] = {}
        for step, name, x in entries:
            value = next(fetched) if isinstance(x, Tensor) else x
            if not math.isfinite(value):
                raise not_finite(step, f"{name} is {value}")
            columns.setdefault(name, []).append(value)
        row = {"step": entries[-1][0]} | {k: statistics.fmean(x) for k, x in columns.items()}
        self.rows["updates"].append(row)
        self._blank |= dict.fromkeys(row, math.nan)
        return True

    def since(self, name: str, start: int) -> Table:
        """One table's new rows, from the number `start` on."""
        rows = self.rows.get(name, [])[start:]
        if name == "episodes":
            numbers = np.reshape(rows, (-1, len(self._columns))).T
            table = dict(zip(self._columns, numbers, strict=True))
            return table | {column: table[column].astype(int) for column in ("step", "length")}
        return to_table([self._blank | row for row in rows] if name == "updates" else rows)

    def whole(self, name: str) -> Table:
        return joined(self.earlier.get(name, {}), self.since(name, 0))

    @property
    def names(self) -> list[str]:
        return list(self.rows | self.earlier)


def not_finite(step: int, what: str) -> NonFiniteError:
    return NonFiniteError(
        f"Training stopped at step {step}: {what}. Check the update rules, or take smaller steps."
    )
