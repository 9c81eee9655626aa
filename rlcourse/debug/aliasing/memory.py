"""Where arrays lie in memory, and which of them overlap. No value is read."""

import io
import pickle
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import torch

from rlcourse._system.errors import UsageError, first_line
from rlcourse.debug.arrays import Array

MAX_PAIRS = 200_000
MAX_WORK = 1_000_000  # Exact overlap is NP-complete; ordinary views need a handful of steps.
_SPARSE = torch.sparse_coo, torch.sparse_csr, torch.sparse_csc, torch.sparse_bsr, torch.sparse_bsc


class Alias(NamedTuple):
    """The paths of two parts that share memory; `how` is "same memory" or "overlap"."""

    a: str
    b: str
    how: str


class Region(NamedTuple):
    """The bytes under an array: runs of `run` bytes, repeated by each (stride, count)."""

    space: str
    low: int
    high: int
    run: int
    repeats: tuple[tuple[int, int], ...]


def shared(left: Mapping[str, Array], right: Mapping[str, Array] | None = None) -> list[Alias]:
    """The aliases between two sets of named arrays, or within one, in the order given."""
    sides = [_group(side) for side in (left, right) if side is not None]
    found: dict[tuple[int, int], str] = {}
    if right is None:
        for first, *repeats in sides[0].values():
            found.update({(first, i): "same memory" for i in repeats})
    for x, y in _candidates(sides):
        if (right is not None or x != y) and _overlap(x, y):
            xs, ys = sides[0][x], sides[-1][y]
            for i, j in [(i, ys[0]) for i in xs] + [(xs[0], j) for j in ys]:
                pair = (j, i) if right is None and j < i else (i, j)
                found[pair] = "same memory" if x == y else "overlap"
    a, b = list(left), list(left if right is None else right)
    return [Alias(a[i], b[j], how) for (i, j), how in sorted(found.items())]


def layouts(array: Array) -> list[tuple[str, int, int, tuple[tuple[int, int], ...]]]:
    """Where `array` lives: (address space, address, item size, (byte stride, count) by axis).

    A sparse tensor lives in several places, and an empty or meta tensor in none.
    """
    if isinstance(array, np.generic):
        return []
    if isinstance(array, np.ndarray):
        axes = tuple(zip(array.strides, array.shape, strict=True))
        return [("cpu", array.ctypes.data, array.itemsize, axes)] if array.nbytes else []
    if array.is_meta or not array.numel():
        return []
    if array.is_nested or array.layout in _SPARSE:
        return [layout for piece in _pieces(array) for layout in layouts(piece)]
    try:
        address, size = array.data_ptr(), array.element_size()
        space = "cpu" if array.is_cpu else str(array.device)
        if not (array.is_cpu or array.is_cuda):
            # On MPS an "address" is a buffer's handle plus an offset, valid in that buffer only.
            space += f" buffer {array.untyped_storage().data_ptr()}"
    except RuntimeError as error:
        raise UsageError(f"A tensor has no address ({first_line(error)}): leave it out.") from None
    axes = tuple((s * size, n) for s, n in zip(array.stride(), array.shape, strict=True))
    return [(space, address, size, axes)] if address else []


def _pieces(tensor: torch.Tensor) -> list[torch.Tensor]:
    """The dense tensors in which a nested or sparse one is stored."""
    if tensor.is_nested:
        return list(tensor.unbind())
    pieces: list[torch.Tensor] = []

    # `values()` refuses an uncoalesced tensor, such as an embedding's gradient. Pickling does not.
    class Collector(pickle.Pickler):
        def persistent_id(self, item: object) -> int | None:
            if isinstance(item, torch.Tensor) and item.layout == torch.strided:
                pieces.append(item)
                return len(pieces)
            return None

    Collector(io.BytesIO()).dump(tensor.detach())
    return pieces


def _group(arrays: Mapping[str, Array]) -> dict[Region, list[int]]:
    """The positions of the arrays by region, so that repeats are compared only once."""
    groups = defaultdict(list)
    for position, array in enumerate(arrays.values()):
        for space, address, run, axes in layouts(array):
            low = address + sum(stride * (n - 1) for stride, n in axes if stride < 0)
            repeats: list[tuple[int, int]] = []
            for stride, n in sorted((abs(s), n) for s, n in axes if s and n > 1):
                if stride <= run:
                    run += stride * (n - 1)
                else:
                    repeats.append((stride, n))
            high = low + run + sum(stride * (n - 1) for stride, n in repeats)
            groups[Region(space, low, high, run, tuple(repeats))].append(position)
    return groups


class _Span(NamedTuple):
    low: int
    high: int
    side: int
    region: Region


def _candidates(sides: list[dict[Region, list[int]]]) -> list[tuple[Region, Region]]:
    """The pairs that may overlap, found by sorting rather than by trying them all."""
    pairs: list[tuple[Region, Region]] = []
    for spans in _clusters(sides):
        count, fewest = min((_count(s, len(sides)), s) for s in (spans, _folded(spans)))
        if len(pairs) + count > MAX_PAIRS:
            raise UsageError(
                f"Over {MAX_PAIRS:,} pairs of these arrays are views into the same stretch of "
                "memory, too many to compare: pass fewer at a time."
            )
        pairs += _sweep(fewest, len(sides))
    return pairs


def _clusters(sides: list[dict[Region, list[int]]]) -> Iterator[list[_Span]]:
    """Groups of two or more regions whose address ranges chain together."""
    clusters: list[list[_Span]] = []
    end = ("", 0)
    for f, side in sorted((f, side) for side, group in enumerate(sides) for f in group):
        if (f.space, f.low) >= end:
            clusters.append([])
        clusters[-1].append(_Span(f.low, f.high, side, f))
        end = max(end, (f.space, f.high))
    return (cluster for cluster in clusters if len(cluster) > 1)


def _folded(spans: list[_Span]) -> list[_Span]:
    """The spans modulo the commonest row length.

    The columns of a matrix all cover nearly the same addresses, but not the same part of a row.
    """
    rows = Counter(s.region.repeats[-1][0] for s in spans if s.region.repeats)
    if not rows:
        return spans
    row = rows.most_common(1)[0][0]
    folded = []
    for _, _, side, f in spans:
        low = f.low % row
        high = low + min(row, f.run + sum(s * (n - 1) for s, n in f.repeats if s % row))
        folded.append(_Span(low, min(high, row), side, f))
        if high > row:
            folded.append(_Span(0, high - row, side, f))
    return folded


def _count(spans: list[_Span], sides: int) -> int:
    """How many pairs `_sweep` would find."""
    lows = sorted(s.low for s in spans if s.side == sides - 1)
    highs = sorted(s.high for s in spans if s.side == sides - 1)
    total = sum(bisect_left(lows, s.high) - bisect_right(highs, s.low) for s in spans if not s.side)
    return total if sides == 2 else (total - len(spans)) // 2


def _sweep(spans: list[_Span], sides: int) -> Iterator[tuple[Region, Region]]:
    started: list[list[_Span]] = [[] for _ in range(sides)]
    for span in sorted(spans):
        other = sides - 1 - span.side
        started[other] = [s for s in started[other] if s.high > span.low]
        for s in started[other]:
            yield (s.region, span.region) if span.side else (span.region, s.region)
        started[span.side].append(span)


def _overlap(x: Region, y: Region) -> bool:
    if x.high <= y.low or y.high <= x.low:
        return False
    if x == y or not (x.repeats or y.repeats):
        return True
    try:
        return np.shares_memory(_as_array(x), _as_array(y), max_work=MAX_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        raise UsageError(
            "Two views interleave too intricately to tell whether they overlap: "
            "pass the arrays that they are views of."
        ) from None


def _as_array(f: Region) -> np.ndarray:
    """Bytes at the region's addresses, for NumPy's solver. Never read it: it may be a GPU's."""
    strides, shape = zip(*f.repeats, (1, f.run), strict=True)
    interface = {"data": (f.low, True), "shape": shape, "strides": strides, "typestr": "|u1"}
    return np.asarray(SimpleNamespace(__array_interface__={**interface, "version": 3}))
