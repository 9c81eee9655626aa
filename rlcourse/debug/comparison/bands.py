"""The reference bands that ship with the package: many seeds of each algorithm, done right."""

import dataclasses
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from rlcourse._system.errors import UsageError
from rlcourse.runs.curves import Curve, checkpoints, logged_like, sampled

FOLDER = Path(__file__).parents[1] / "bands"
FORMAT = 2
DECIMALS = 1  # runs are rounded as the band is, so that equal returns tie


@dataclass(frozen=True, eq=False)
class Band:
    """Correct runs with one config.

    Attributes:
        returns: [seeds, checkpoints], at the steps `at`.
        endings: For each seed [E, 3]: the steps since the last row, how many episodes then
            ended, and their mean return.
    """

    algo: str
    config: dict[str, Any]
    seeds: list[int]
    returns: np.ndarray
    endings: list[np.ndarray]

    @property
    def env(self) -> str:
        return self.config["env"]

    @property
    def at(self) -> np.ndarray:
        return checkpoints(self.config["steps"])

    @classmethod
    def of(cls, curves: Sequence[Curve]) -> Self:
        """From finished runs that differ only in their seeds."""
        config = {name: value for name, value in curves[0].config.items() if name != "seed"}
        returns = sampled(curves, checkpoints(config["steps"])).round(DECIMALS)
        seeds = [curve.config["seed"] for curve in curves]
        return cls(str(curves[0].algo), config, seeds, returns, [_endings(c) for c in curves])

    def curves(self) -> list[Curve]:
        """Each seed's episodes."""
        curves = []
        for gaps, counts, means in (rows.T for rows in self.endings):
            step, returns = (np.repeat(x, counts.astype(int)) for x in (gaps.cumsum(), means))
            curves.append(Curve("", step, returns, self.config["steps"]))
        return curves

    def logged_like(self, logs: Sequence[Curve]) -> Self:
        """The band, had it been logged as the means in `logs` were."""
        returns = sampled(logged_like(self.curves(), logs), self.at).round(DECIMALS)
        return dataclasses.replace(self, returns=returns)

    def text(self, versions: dict[str, str]) -> str:
        """As JSON, with a line for each seed."""
        facts = {"format": FORMAT, "algo": self.algo, "config": self.config}
        facts |= {"versions": versions, "seeds": self.seeds}
        lines = [f" {json.dumps(name)}: {json.dumps(value)}," for name, value in facts.items()]
        endings = [rows.ravel() for rows in self.endings]
        lines += [' "returns": [', _table(self.returns), " ],"]
        lines += [' "endings": [', _table(endings).replace(".0,", ","), " ]"]
        return "\n".join(["{", *lines, "}", ""])


def _endings(curve: Curve) -> np.ndarray:
    step, which, counts = np.unique(curve.step, return_inverse=True, return_counts=True)
    means = (np.bincount(which, curve.returns) / counts).round(DECIMALS)
    return np.column_stack([np.diff(step, prepend=0), counts, means])


def _table(rows: Iterable[np.ndarray]) -> str:
    lines = (json.dumps(row.tolist(), separators=(",", ":")) for row in rows)
    return ",\n".join(f"  {line.replace('NaN', 'null')}" for line in lines)


def shipped_bands() -> list[Band]:
    bands = []
    for record in (json.loads(path.read_bytes()) for path in sorted(FOLDER.glob("*.json"))):
        facts = record["algo"], record["config"], record["seeds"]
        endings = [np.reshape(row, (-1, 3)) for row in record["endings"]]
        bands.append(Band(*facts, np.array(record["returns"], float), endings))
    return bands


def find_band(algo: str | None, env: str | None) -> Band:
    bands = shipped_bands()
    name = (algo or "").lower().replace("_", "-")
    own = [band for band in bands if band.algo == name]
    for band in own:
        if band.env.lower() == (env or "").lower():
            return band
    tasks = dict.fromkeys(band.env for band in bands)
    offer = "; ".join(f"{', '.join(b.algo for b in bands if b.env == t)} on {t}" for t in tasks)
    if not algo:
        problem = (
            f"These runs do not name their algorithm: give --algo{'' if env else ' and --env'}"
        )
    elif own and not env:
        problem = "These runs do not name their env: give --env"
    else:
        problem = f"There is no band for {algo}{f' on {env}' if env else ''}"
    raise UsageError(f"{problem}. There are bands for {offer}. Or compare two sets of runs.")
