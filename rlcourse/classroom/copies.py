"""A copy of each export that was graded, so that a later one adds to it and replaces nobody."""

import shutil
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rlcourse._system.errors import UsageError
from rlcourse._system.files import scratch_name, unused_name
from rlcourse.classroom.archives import MAX_EXPORT_BYTES, opened
from rlcourse.classroom.outputs import Outputs, seen_from
from rlcourse.classroom.records import Record

FOLDER = "exports"
Collect = Callable[[Sequence[Path], list[str]], list[Record]]


@dataclass(eq=False)
class _Export:
    path: Path  # as it was given this time, or else its copy
    files: set[tuple[str, int, int]]  # names, sizes and checksums
    copy: str = ""
    source: str = ""  # the folder that it was made from
    gone: list[str] = field(default_factory=list)  # ids whose work has since left that folder


def collect_all(
    given: Sequence[Path], outputs: Outputs, collect: Collect, notes: list[str]
) -> list[Record]:
    """The records of these exports and all earlier ones. Nothing is stored unless all are read."""
    folder, stored = outputs.folder / FOLDER, []
    for entry in outputs.state.exports:
        if (copy := folder / entry["copy"]).exists():
            stored.append(_Export(copy, _listing(copy), **entry))
        else:
            notes.append(f"{copy} was deleted, so its submissions no longer count.")
    exports = list(stored)
    named = dict.fromkeys(_add(path, exports, outputs.folder, collect) for path in given)
    in_turn = (export for export in named if export in exports)
    exports = [next(in_turn) if export in named else export for export in exports]

    counted = [
        export
        for at, export in enumerate(exports)
        if not any(export.files and export.files <= later.files for later in exports[at + 1 :])
    ]
    records = collect([export.path for export in counted], notes)

    for export in exports:
        export.copy = export.copy or _copy(export.path, folder)
    outputs.state.exports = [{"copy": e.copy, "source": e.source, "gone": e.gone} for e in exports]
    outputs.save()
    for export in set(stored) - set(exports):
        (folder / export.copy).unlink()

    if not named.keys() >= set(counted):
        notes.insert(
            0,
            f"These exports count, the latest last: {', '.join(e.copy for e in counted)}. "
            f"To take one out, delete it from {folder} and grade again.",
        )
    for export in counted:
        for record in records:
            if record.student.id in export.gone:
                record.doubts.append(
                    f"Work of theirs was taken out of {Path(export.source).name}/, and still "
                    f"counts. If it should not, delete {FOLDER}/{export.copy}."
                )
    return records


def _add(path: Path, exports: list[_Export], out: Path, collect: Collect) -> _Export:
    """An export is known by what it holds, and keeps its place. A new one is the latest."""
    files = _listing(path)
    known = next((export for export in exports if export.files == files), None)
    new = known or _Export(path, files)
    new.path = path
    if not known:
        exports.append(new)
    if not path.is_dir():
        return new
    new.source, new.gone = seen_from(out, path), []

    def work(export: _Export) -> set[tuple[str, str]]:
        listed = (record for record in collect([export.path], []) if record.listed)
        return {(record.student.id, name) for record in listed for name in record.work}

    # The same folder was corrected by hand, or was emptied and filled with other submissions.
    for old in [export for export in exports if export.source == new.source and export is not new]:
        corrected = bool(old.files & new.files)
        if known and not corrected:
            continue
        lost = work(old) - work(new)
        if corrected or not lost:
            exports.remove(new)
            exports.insert(exports.index(old) + 1, new)
            old.gone = sorted({id for id, _ in lost})
        if not lost:
            exports.remove(old)
    return new


def _listing(path: Path) -> set[tuple[str, int, int]]:
    with opened(path) as entries:  # which refuses what is no export
        if path.is_file():
            with zipfile.ZipFile(path) as archive:
                return {
                    (x.filename, x.file_size, x.CRC) for x in archive.filelist if not x.is_dir()
                }
        if sum(entry.size for entry in entries) > MAX_EXPORT_BYTES:
            raise UsageError(
                f"{path} holds over {MAX_EXPORT_BYTES // 10**9} GB. Take out what is not work."
            )
        return {(str(entry), entry.size, zlib.crc32(entry.read())) for entry in entries}


def _copy(path: Path, folder: Path) -> str:
    """Always a zip, so that no tool takes students' code for the instructor's."""
    name = path.resolve().name
    copy = unused_name(folder / f"{name.removesuffix('.zip')}.zip")
    folder.mkdir(parents=True, exist_ok=True)
    scratch = scratch_name(copy)
    try:
        if path.is_file():
            shutil.copyfile(path, scratch)
        else:
            with opened(path) as entries, zipfile.ZipFile(scratch, "w") as archive:
                for entry in entries:
                    archive.writestr(str(entry), entry.read())
        scratch.replace(copy)
    finally:
        scratch.unlink(missing_ok=True)
    return copy.name
