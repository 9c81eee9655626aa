"""Reading an HDF5 file that may be damaged, and saying what is wrong with it."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rlcourse._system.errors import UsageError, first_line
from rlcourse._system.extras import install_command
from rlcourse._system.formats import NewerFormatError
from rlcourse.navigation.scene import MAX_FEATURE

MAX_NUMBERS = 2**27  # in anything that is read at once


class Fault(Exception):
    """What is wrong with a dump. Whoever catches it adds which dump."""


def library() -> Any:
    try:
        import h5py
    except ImportError as error:
        raise UsageError(f"Scene dumps need h5py. Run: {install_command('scenes')}") from error
    return h5py


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Any]:
    h5py = library()
    if not path.is_file():
        raise UsageError(f"There is no scene dump at {path}.")
    try:
        with h5py.File(path, "r") as file:
            yield file
    except NewerFormatError:
        raise
    except Fault as fault:
        raise UsageError(f"Cannot use {path}: {fault}.") from None
    except (
        OSError,
        KeyError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:  # h5py raises them all
        why = f"it is damaged or unreadable ({first_line(error)})"
        if "truncated file" in str(error):
            why = "the file is truncated. Copy or download it again"
        elif "signature not found" in str(error):
            why = "it is not an HDF5 file"
        raise UsageError(f"Cannot use {path}: {why}.") from error


def find(file: Any, name: str, *shapes: tuple[int | str, ...]) -> Any:
    """A dataset of numbers with one of `shapes`, in which a letter is any size above 0."""
    h5py = library()
    if (link := file.get(name, getlink=True)) is None:
        raise Fault(f"the dataset {name} is missing")
    dataset = file[name] if isinstance(link, h5py.HardLink) else None
    if dataset is not None and not isinstance(dataset, h5py.Dataset):
        raise Fault(f"{name} is not a dataset")
    if dataset is None or dataset.external or dataset.is_virtual:
        raise Fault(f"{name} is a link to data elsewhere, and a dump must hold its own")
    if dataset.dtype.kind not in "iuf":
        raise Fault(f"{name} does not hold numbers")
    if math.prod(dataset.chunks or ()) > MAX_NUMBERS:
        raise Fault(f"{name} has chunks over the limit of {MAX_NUMBERS:,} numbers")
    found = dataset.shape or ()
    for shape in shapes:
        pairs = zip(found, shape, strict=True)
        if len(found) == len(shape) and all(
            size > 0 if isinstance(need, str) else size == need for size, need in pairs
        ):
            return dataset
    raise Fault(f"{name} has shape {found}, and needs ({', '.join(map(str, shapes[0]))})")


def written(dataset: Any) -> bool:
    """HDF5 reads what was declared and never written as zeros."""
    if dataset.chunks is None:
        return dataset.id.get_storage_size() > 0
    sizes = zip(dataset.shape, dataset.chunks, strict=True)
    return dataset.id.get_num_chunks() >= math.prod(-(-size // chunk) for size, chunk in sizes)


def read(dataset: Any, rows: Any = ...) -> np.ndarray:
    name = dataset.name[1:]
    try:
        if dataset.chunks:
            # A chunk that a damaged index has lost reads as zeros, unless asked for by itself.
            rest = [slice(0, size) for size in dataset.shape[1:]]
            part = None if rows is ... else (slice(rows, rows + 1), *rest)
            for chunk in dataset.iter_chunks(part):
                corner = zip(chunk, dataset.chunks, strict=True)
                dataset.id.read_direct_chunk(tuple(c.start - c.start % size for c, size in corner))
        values = dataset[rows]
    except (OSError, RuntimeError, MemoryError) as error:
        raise Fault(f"{name} is damaged ({first_line(error)})") from error
    low, high = float(values.min()), float(values.max())
    if not (math.isfinite(low) and math.isfinite(high)):
        raise Fault(f"{name} holds a NaN or an infinity")
    if max(-low, high) > MAX_FEATURE:
        raise Fault(f"{name} holds a number out of range: beyond {MAX_FEATURE:,.0f} either way")
    return values
