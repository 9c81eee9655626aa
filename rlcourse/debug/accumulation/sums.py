"""The arithmetic of the accumulation check: a buffer beside its terms, and why they differ."""

import re
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from rlcourse._system.errors import UsageError
from rlcourse._system.words import listed
from rlcourse.debug.arrays import Array, copy_values
from rlcourse.debug.report import Finding

SAMPLE = 4096  # Every value is checked; this many of each wrong part go to name the cause.


@dataclass(frozen=True)
class Part:
    values: np.ndarray
    live: Array
    eps: float
    tiny: float


# None stands for a parameter without a gradient, and counts as zero.
Parts = dict[str, Part | None]


class Sum:
    """One part of the buffer beside its terms, flattened and in double precision."""

    def __init__(self, path: str, held: Part | None, terms: list[Part | None]) -> None:
        present = [part for part in (held, *terms) if part]
        self.path, self.parts = path, terms
        self.zero = np.zeros(present[0].values.size)
        self.found = self.zero + (held.values.ravel() if held else 0)
        self.eps, self.tiny = max(p.eps for p in present), max(p.tiny for p in present)
        self.finite = all(np.isfinite(part.values).all() for part in terms if part)
        stacked = self.terms()
        with np.errstate(all="ignore"):
            self.expected = stacked.sum(0)
            self.error = np.abs(self.found - self.expected)
            # The most that rounding can cost, whatever the order of the additions.
            self.slack = len(terms) * (self.eps * np.abs(stacked).sum(0) + self.tiny)
            self.squares = (np.abs(stacked) ** 2).sum(1)
        self.right = self.finite and self.close(self.found, self.expected)

    def terms(self) -> np.ndarray:
        return np.stack([self.term(i) for i in range(len(self.parts))])

    def term(self, index: int) -> np.ndarray:
        part = self.parts[index]
        return self.zero + (part.values.ravel() if part else 0)

    def close(self, x: np.ndarray, y: np.ndarray) -> bool:
        with np.errstate(all="ignore"):
            return bool((np.abs(x - y) <= self.slack).all())

    def is_sum_of_overwritten(self) -> bool:
        now = [copy_values(part.live).ravel() for part in self.parts if part]
        return self.close(self.found, sum((v for v in now if v.size == self.zero.size), self.zero))

    def row(self) -> dict[str, object]:
        return {
            "part": self.path,
            "norm of sum": float(np.linalg.norm(self.expected)),
            "norm of buffer": float(np.linalg.norm(self.found)),
            "largest error": float(self.error.max(initial=0)),
            "agrees": "yes" if self.right else "no" if self.finite else None,
        }


def record(item: object) -> Part | None:
    if isinstance(item, nn.Parameter):
        item = item.grad
    if item is None or (type(item) in (int, float) and item == 0):
        return None
    live = item.detach() if isinstance(item, torch.Tensor) else np.asarray(item)
    values = copy_values(live)
    if values.dtype.kind not in "biufc":
        raise UsageError(f"Arrays of {values.dtype} cannot be summed: pass arrays of numbers.")
    info: torch.finfo | np.finfo
    if isinstance(live, torch.Tensor) and live.is_floating_point():
        info = torch.finfo(live.dtype)  # The copy of a half-precision tensor is wider.
    else:
        info = np.finfo(values.dtype if values.dtype.kind in "fc" else float)
    eps = max(float(info.eps), float(np.finfo(float).eps))
    return Part(values, live, eps, eps * float(info.tiny))


def concatenated(held: Parts, added: list[Parts]) -> bool:
    buffer = [part for part in held.values() if part]
    terms = [part for parts in added for part in parts.values() if part]
    if not terms or len(held) <= max(map(len, added)) or len(buffer) < len(terms):
        return False
    if set(held) <= {path for parts in added for path in parts}:
        return False
    return all(
        np.array_equal(x.values, y.values) or np.array_equal(x.values, copy_values(y.live))
        for x, y in zip(buffer[-len(terms) :], terms, strict=True)
    )


def line_up(held: Parts, added: list[Parts]) -> list[Sum]:
    """Pair each part of the buffer with its terms; nothing if they do not correspond."""
    lined_up = []
    for parts in added:
        present = {path: part for path, part in parts.items() if part}
        if not present.keys() <= held.keys():
            # A list has no names, so it goes by position, with or without the missing gradients.
            is_list = any(re.match(r"\[\d|array$", next(iter(p), "")) for p in (held, parts))
            in_order = parts if len(parts) == len(held) else present
            if not is_list or len(in_order) != len(held):
                return []
            parts = dict(zip(held, in_order.values(), strict=True))
        lined_up.append(parts)
    sums = []
    for path, part in held.items():
        terms = [parts.get(path) for parts in lined_up]
        shapes = {p.values.shape for p in (part, *terms) if p}
        if len(shapes) > 1:
            return []
        if shapes:
            sums.append(Sum(path, part, terms))
    return sums


def why_unproven(sums: list[Sum]) -> str | None:
    """Why agreement would prove nothing, if that is so."""
    if not sums:
        return "The buffer and the contributions must hold arrays of the same names and shapes."
    if not all(s.finite for s in sums):
        return "A contribution holds a NaN or an infinity, so the sum proves nothing."
    for rival in (lambda s: s.zero, lambda s: s.term(0), lambda s: s.term(-1)):
        if all(s.close(rival(s), s.expected) for s in sums):
            return (
                "Up to rounding, the sum equals zero or a single contribution, so a buffer that "
                "never adds would pass too. Hand in two or more that are not zero."
            )
    squares = np.sum([s.squares for s in sums], axis=0)
    if sum((s.error**2).sum() for s in sums) > np.median(squares[squares > 0]) / 4:
        return "Rounding could hide a whole contribution: sum fewer, or in higher precision."
    return None


def explain(wrong: list[Sum]) -> Finding:
    """Work out how many times each contribution is in the wrong parts of the buffer."""
    worst = [(s, np.argsort(s.error)[-SAMPLE:]) for s in wrong]
    terms = np.hstack([s.terms()[:, columns] for s, columns in worst])
    found = np.hstack([s.found[columns] for s, columns in worst])
    eps, tiny, n = max(s.eps for s in wrong), max(s.tiny for s in wrong), len(terms)

    def fits(counts: np.ndarray) -> bool:
        slack = max(n, counts.sum()) * (eps * (np.abs(counts) @ np.abs(terms)) + tiny)
        return bool((np.abs(found - counts @ terms) <= slack).all())

    def only(index: int | np.integer) -> np.ndarray:
        return (np.arange(n) == index).astype(float)

    where = f"In {listed(s.path for s in wrong)}"
    stuck = "`total = total + grad` makes a new array and leaves the buffer alone"
    rebinding = [
        (np.zeros(n), f"nothing reached the buffer: {stuck}"),
        (only(0), f"only the first contribution is there: {stuck}"),
        (only(n - 1), "only the last contribution is there: each one replaced the one before"),
    ]
    how = next((how for counts, how in rebinding if fits(counts)), None)
    if fits(np.full(n, 1 / n)):
        if how:
            message = "the buffer is both the mean and a single contribution"
            return Finding("wrong-sum", f"{where}, {message}. Hand in unequal ones to tell which.")
        message = f"the buffer is the mean. If you mean it to be, hand in each term divided by {n}"
        return Finding("mean-not-sum", f"{where}, {message}.")
    if how:
        return Finding("rebinding", f"{where}, {how}. Add in place: `total += grad`.")

    # Simple stories first: with few values, least squares has many answers.
    excess = found - terms.sum(0)
    guesses = [
        1 + only(np.abs(terms - excess).sum(1).argmin()),
        np.full(n, 2.0),
        np.arange(n, 0.0, -1),  # Each term carried all the earlier ones.
        1 - only(np.abs(terms + excess).sum(1).argmin()),
    ]
    if n < len(found) and np.isfinite(found).all():
        guesses.append(np.linalg.lstsq(terms.T, found)[0].real.round())
    for counts in guesses:
        if counts.min() >= 0 and fits(counts):
            if counts.max() > 1:
                times = (f"{i} is there {c:.0f} times" for i, c in enumerate(counts, 1) if c > 1)
                message = f"contribution {listed(times)}. Start from zeros, and add each one once"
                return Finding("double-counting", f"{where}, {message}.")
            lost = listed(np.flatnonzero(counts == 0) + 1)
            return Finding("dropped", f"{where}, contribution {lost} never reached the buffer.")
    message = "the buffer is not the sum. Did it start from zero? Was it scaled or clipped?"
    return Finding("wrong-sum", f"{where}, {message}")
