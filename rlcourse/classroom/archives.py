"""The files in a folder or a zip. Nothing is unpacked to disk, and no link is followed."""

import contextlib
import io
import os
import re
import stat
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from rlcourse._system.errors import UsageError
from rlcourse._system.words import printable

MAX_EXPORT_BYTES = 5 * 10**9
MAX_EXPORT_FILES = 200_000
MAX_STUDENT_BYTES = 200 * 10**6  # all of one student's zips, expanded
MAX_STUDENT_FILES = 10_000
MAX_DEPTH = 3  # zips within zips
_CLUTTER = ("__macosx", "__pycache__", "site-packages", "node_modules", "thumbs.db", "desktop.ini")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


class Refused(UsageError):
    """A zip or a file that is not read. Students are shown the `reason`, which quotes no name."""

    def __init__(self, reason: str, name: object = "It") -> None:
        super().__init__(f"{name} {reason}")
        self.reason = reason


@dataclass(frozen=True)
class Entry:
    """A file. `order` is the student's attempt that it came with, then Canvas's number for it."""

    parts: tuple[str, ...]
    size: int
    read: Callable[[], bytes]
    order: tuple[int, int] = (0, 0)

    @property
    def name(self) -> str:
        return self.parts[-1]

    def __str__(self) -> str:
        return "/".join(self.parts)

    @property
    def is_zip(self) -> bool:
        return self.name.lower().endswith(".zip")


Problems = dict[Entry, str]  # the files that were not read, and why


@contextlib.contextmanager
def opened(path: Path) -> Iterator[list[Entry]]:
    """The files of a whole export."""
    if path.is_dir():
        yield _walk(path)
    elif path.is_file():
        with contextlib.ExitStack() as stack:
            try:
                archive = stack.enter_context(_zip(path))
                _check(archive, MAX_EXPORT_BYTES, MAX_EXPORT_FILES)
            except Refused as error:
                raise Refused(error.reason, path) from error
            yield _members(archive)
    else:
        raise UsageError(f"{path} does not exist. Give a folder or a zip of submissions.")


def inside(entry: Entry) -> list[Entry]:
    """The files of a student's zip, as if it were a folder."""
    data = entry.read() if entry.size <= MAX_STUDENT_BYTES else None
    # Counted first, since merely listing millions of files would take minutes.
    if data is None or data.count(b"PK\x01\x02") > MAX_STUDENT_FILES:
        raise _too_large(MAX_STUDENT_BYTES, MAX_STUDENT_FILES)
    archive = _zip(io.BytesIO(data))
    _check(archive, MAX_STUDENT_BYTES, MAX_STUDENT_FILES)
    return [replace(x, parts=entry.parts + x.parts, order=entry.order) for x in _members(archive)]


def unpacked(entries: Iterable[Entry], problems: Problems) -> list[Entry]:
    """One student's files, with each zip replaced by what it holds, or put in `problems`."""
    room, places, files = MAX_STUDENT_BYTES, MAX_STUDENT_FILES, []
    waiting = [(entry, 0) for entry in entries]
    for entry, depth in waiting:
        if not entry.is_zip:
            files.append(entry)
            continue
        try:
            if depth >= MAX_DEPTH:
                raise Refused(f"is refused: zips may be nested {MAX_DEPTH} deep.")
            members = inside(entry)
            size = sum(member.size for member in members)
            if size > room or len(members) > places:
                reason = _too_large(MAX_STUDENT_BYTES, MAX_STUDENT_FILES).reason
                raise Refused(f"with the rest {reason}")
        except Refused as error:
            problems[entry] = error.reason
            continue
        room, places = room - size, places - len(members)
        waiting += [(member, depth + 1) for member in members]
    return files


def _walk(top: Path) -> list[Entry]:
    entries = []
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = sorted(name for name in subfolders if not _is_clutter(name))
        for path in (Path(folder, name) for name in sorted(names) if not _is_clutter(name)):
            if stat.S_ISREG((status := path.lstat()).st_mode):
                parts = tuple(map(_printable, path.relative_to(top).parts))
                entries.append(Entry(parts, status.st_size, partial(_read_file, path)))
        if len(entries) > MAX_EXPORT_FILES:
            raise UsageError(f"{top} holds over {MAX_EXPORT_FILES:,} files. Name the submissions.")
    return entries


def _zip(source: Path | io.BytesIO) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(source)
    except _DAMAGE as error:
        raise Refused("is no zip, or is damaged. Get it again.") from error


def _check(archive: zipfile.ZipFile, max_bytes: int, max_files: int) -> None:
    """Stated sizes are enough, since no member is read past its own."""
    for info in archive.filelist:
        if re.search(r"^[/\\]|^[A-Za-z]:|(^|[/\\])\.\.([/\\]|$)", info.filename):
            raise Refused("is refused: a path in it would leave its folder. Zip it anew.")
    size = sum(info.file_size for info in archive.filelist)
    if size > max_bytes or len(archive.filelist) > max_files:
        raise _too_large(max_bytes, max_files)


def _too_large(max_bytes: int, max_files: int) -> Refused:
    return Refused(
        f"is refused: it expands past {max_bytes // 10**6:,} MB or {max_files:,} files. "
        "Zip only the work."
    )


def _members(archive: zipfile.ZipFile) -> list[Entry]:
    entries = []
    for info in archive.filelist:
        name = info.filename.replace("\\", "/")
        with contextlib.suppress(UnicodeError):  # macOS writes UTF-8 and does not say so
            name = name if info.flag_bits & 0x800 else name.encode("cp437").decode()
        parts = tuple(_printable(part) for part in name.split("/") if part not in ("", "."))
        is_file = parts and not (name.endswith("/") or stat.S_ISLNK(info.external_attr >> 16))
        if is_file and not any(map(_is_clutter, parts)):
            entries.append(Entry(parts, info.file_size, partial(_read_member, archive, info)))
    return entries


def _read_member(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> bytes:
    # zipfile puts no bound on what the other methods expand to in one step.
    if info.flag_bits & 1 or info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Refused("has a password or an unusual compression. Zip it plainly.")
    try:
        with archive.open(info) as member:
            return member.read(info.file_size)
    except _DAMAGE as error:
        raise Refused("is damaged. Get it again.") from error


def _read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise Refused(f"cannot be read: {error.strerror}.", path) from error


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _CLUTTER


def _printable(name: str) -> str:
    return printable(name[:255])
