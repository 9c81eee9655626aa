"""The copy in which a script runs: all of the file system, of which little is really copied.

/home/me/train.py lies at ROOT/_/home/me/train.py. The project's files are copied while there is
room. Each other file or folder has a stand-in, a link to the real one, until it is fetched.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil
import sys
import tempfile
from pathlib import Path

MAX_ENTRIES, MAX_BYTES, SMALL_BYTES, FEW_ENTRIES = 2000, 128 << 20, 64 << 10, 30
_ALL = sys.maxsize
_TOP_OF_PROJECT = (".git", "pyproject.toml", "setup.py")
_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")
_SYSTEM = {Path("/dev"), Path("/proc"), Path("/sys")}


def inside(root: Path, real: Path) -> Path:
    return root.joinpath(real.drive.replace("\\", "%").replace(":", "+") or "_", *real.parts[1:])


class Copy:
    """Unless writes are refused (`confined`), a large file's stand-in is empty, and no link."""

    def __init__(self, root: Path, confined: bool) -> None:
        self.root, self._confined = root, confined
        self._empty: dict[tuple[int, int], Path] = {}
        self._unlisted: dict[Path, Path] = {}  # there, a stand-in is made when it is first named
        self._named: set[Path] = set()

    def fill(self, script: Path | None, cwd: Path) -> None:
        """Copy the folders nearest to these two, and then their files, smallest first."""
        files, room = {script: 0} if script else {}, MAX_ENTRIES
        folders = list(dict.fromkeys([script.parent if script else cwd, cwd]))
        near, visited = tuple(folders), set(folders)
        folders += {project_around(folders[0])} - visited
        for folder in folders:
            paths = _listed(folder, _ALL if folder in near else room)
            if paths is None:
                continue
            self.fetch(self.place(folder.parent), most=MAX_ENTRIES)
            self.complete(self.fetch(self.place(folder)))
            room = max(room - len(paths), 0)
            for path in paths:
                with contextlib.suppress(OSError):
                    if path.is_file() and not path.is_symlink():
                        files.setdefault(path, path.stat().st_size)
                    elif room and path not in visited and _worth_copying(path, self.root):
                        folders.append(path)
                        visited.add(path)
        room = MAX_BYTES
        for path in sorted(files, key=files.__getitem__)[:MAX_ENTRIES]:
            if files[path] <= room:
                room -= files[path]
                with contextlib.suppress(OSError):
                    self._replace(inside(self.root, path))

    def place(self, path: Path) -> Path:
        """Where an absolute path lies in the copy."""
        if not path.is_relative_to(self.root):
            if not (drive := inside(self.root, Path(path.anchor))).exists():
                drive.mkdir(parents=True)
                self._list(Path(path.anchor), drive, _ALL)
            path = inside(self.root, Path(os.path.realpath(path.parent), path.name))
        path = Path(os.path.normpath(path))  # after a stand-in, ".." would lead out
        for step in _steps(path):
            if step.parent in self._unlisted and step not in self._named:
                self._named.add(step)
                self._stand_in(self._unlisted[step.parent] / step.name, step)
        return path

    def read(self, path: Path) -> Path:
        """The real file, if `path` stands in for it, and otherwise `path`."""
        real = self._real(path)
        return real if real and (inside(self.root, real) == path or self._is_empty(path)) else path

    def fetch(self, path: Path, keep: bool = True, most: int = _ALL) -> Path:
        """Make `path` safe to write. Without `keep`, a file there is about to be overwritten.

        A folder on the way that has more than `most` entries is left unlisted.
        """
        if self._real(path):
            for step in _steps(path)[len(self.root.parts) :]:
                self._replace(self.place(step), keep or step != path, most)
        return path

    def complete(self, folder: Path) -> Path:
        """Make `folder` fit to be listed."""
        if folder in self._unlisted:
            for real in _listed(self._unlisted[folder], _ALL) or ():
                self.place(folder / real.name)
        return self.read(folder)

    def _replace(self, path: Path, keep: bool = True, most: int = _ALL) -> None:
        """Swap a stand-in for a copy that is made aside, as forked workers may do the same."""
        if (real := self._real(path)) is None:
            return
        if real.is_dir():
            made = Path(tempfile.mkdtemp(dir=self.root))
            if not self._list(real, made, most):
                self._unlisted[path] = real
            try:
                path.unlink()
                made.rename(path)
            except OSError:
                if self._real(path):  # or else another was quicker
                    raise
        elif real.is_file() and keep:
            Path(shutil.copy2(real, self.root / f"copying-{os.getpid()}")).replace(path)
        elif real.is_file() or not real.exists():  # and not a device or a pipe
            path.unlink()

    def _real(self, path: Path) -> Path | None:
        if self._is_empty(path):
            return self._empty[_identity(path)]
        real = Path(os.path.realpath(path))
        return None if real.is_relative_to(self.root.parent) else real

    def _is_empty(self, path: Path) -> bool:
        with contextlib.suppress(OSError):
            return bool(self._empty) and _identity(path) in self._empty
        return False

    def _list(self, real: Path, folder: Path, most: int) -> bool:
        paths = _listed(real, most)
        for path in paths or ():
            self._stand_in(path, folder / path.name)
        return paths is not None

    def _stand_in(self, real: Path, path: Path) -> None:
        with contextlib.suppress(OSError):  # it is gone, or is not the user's to read
            if self._confined:
                real.lstat()
                path.symlink_to(real.readlink() if real.is_symlink() else real)
            elif real.is_dir():
                _link_folder(real.resolve(), path)
            elif real.is_file() and (status := real.stat()).st_size > SMALL_BYTES:
                path.touch()
                os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
                self._empty[_identity(path)] = real
            elif real.is_file():
                shutil.copy2(real, path)


def _steps(path: Path) -> list[Path]:
    return [*reversed(list(path.parents)), path]


def _identity(file: Path) -> tuple[int, int]:
    """It outlasts renaming, but not writing."""
    status = file.stat()
    return status.st_ino, status.st_mtime_ns


def _link_folder(real: Path, path: Path) -> None:
    if sys.platform == "win32":  # a symbolic link takes a privilege there
        import _winapi

        _winapi.CreateJunction(str(real), str(path))
    else:
        path.symlink_to(real)


def _listed(folder: Path, most: int) -> list[Path] | None:
    """None if it holds more, or may not be listed."""
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        names = [entry.name for entry in itertools.islice(entries, most)]
        if next(entries, None) is None:
            return [folder / name for name in sorted(names)]
    return None


def project_around(folder: Path) -> Path:
    """The top of the repository or package, or else the folder above, if little lies in it."""
    above = [path for path in (folder, *folder.parents) if not Path.home().is_relative_to(path)]
    for path in above:
        if any(os.path.lexists(path / name) for name in _TOP_OF_PROJECT):
            return path
    small = folder.parent in above and _listed(folder.parent, FEW_ENTRIES)
    return folder.parent if small else folder


def _worth_copying(folder: Path, root: Path) -> bool:
    if folder.name.startswith((".", "__pycache__")) or folder in _SYSTEM or folder.is_symlink():
        return False
    is_environment = any((folder / name).exists() for name in _ENVIRONMENT)
    return folder.is_dir() and not is_environment and folder != root.parents[1]
