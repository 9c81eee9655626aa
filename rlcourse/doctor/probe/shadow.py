"""Leading the script's own file calls into the copy, so that they need not be refused.

A path that is absolute, or goes through a stand-in, would otherwise reach a real file.
"""

from __future__ import annotations

import builtins
import functools
import io
import os
import shutil
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from rlcourse.doctor.probe.copies import Copy
from rlcourse.doctor.probe.patches import Original, Patches

Use = Callable[[Copy, Path], Path]  # prepares a place in the copy, and gives the path to use
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_DEVICES = ("/dev/", "/proc/", "/sys/", "\\\\.\\")
_overwrite: Use = functools.partial(Copy.fetch, keep=False)


def _entry(copy: Copy, path: Path) -> Path:
    """To rename or remove a file, its stand-in will do."""
    return copy.fetch(path.parent) / path.name


def _by_mode(mode: str) -> Use:
    if mode.strip("bt+") == "w":
        return _overwrite
    return Copy.fetch if set(mode) & set("wax+") else Copy.read


class Shadow:
    """It does nothing until it is given a `copy`."""

    def __init__(self) -> None:
        self.copy: Copy | None = None
        self._state, self._patches = threading.local(), Patches()

    def install(self) -> None:
        for module in (builtins, io):
            self._patches.wrap(module, "open", self._open)
        self._patches.wrap(os, "open", self._open_descriptor)
        self._patches.wrap(shutil, "rmtree", self._remove_tree)
        self._wrap(os, "stat lstat access readlink listxattr", path=Copy.read)
        self._wrap(os, "listdir scandir", path=Copy.complete)
        self._wrap(os.path, "exists isdir isfile", path=Copy.read)  # compiled on Windows
        self._wrap(os, "chdir chmod chown utime truncate setxattr rmdir", path=Copy.fetch)
        self._wrap(os, "mkdir remove unlink", path=_entry)
        self._wrap(os, "rename replace", src=_entry, dst=_entry)
        self._wrap(os, "link", src=Copy.fetch, dst=_entry)
        self._wrap(os, "symlink", src=None, dst=_entry)
        if "_winapi" in sys.modules:  # without it, shutil.copy2 goes through open
            vars(sys.modules["_winapi"]).pop("CopyFile2", None)

    def cover_libraries(self) -> None:
        """Those that open their files in compiled code."""
        import torch

        from rlcourse.doctor.probe.torch_internals import SAVE_OPENER, SCRIPT_MODULES

        self._wrap(torch.serialization, SAVE_OPENER, name_or_buffer=_overwrite)
        for kind in SCRIPT_MODULES:
            self._wrap(kind, "save", module=None, f=_overwrite)
        for name in ("sqlite3", "sqlite3.dbapi2"):
            self._patches.when_imported(
                name, lambda module: self._wrap(module, "connect", database=Copy.fetch)
            )
        self._patches.when_imported("safetensors", self._cover_safetensors)
        self._patches.when_imported(
            "h5py", lambda h5py: self._patches.wrap(h5py.File, "__init__", self._open_hdf5)
        )

    def _cover_safetensors(self, module: ModuleType) -> None:
        self._wrap(module, "serialize_file", tensor_dict=None, filename=_overwrite)
        self._wrap(module, "safe_open", filename=Copy.read)

    def _wrap(self, owner: Any, names: str, **uses: Use | None) -> None:
        """`uses` has the functions' first parameters, in order."""

        def around(original: Original, *args: Any, **kwargs: Any) -> Any:
            if all(value is None for key, value in kwargs.items() if key.endswith("dir_fd")):
                args = (*map(self._lead, args, uses.values()), *args[len(uses) :])
                kwargs = {key: self._lead(value, uses.get(key)) for key, value in kwargs.items()}
            return original(*args, **kwargs)

        for name in names.split():
            if hasattr(owner, name):
                self._patches.wrap(owner, name, around)

    def _lead(self, given: Any, use: Use | None) -> Any:
        copy, busy = self.copy, getattr(self._state, "busy", False)
        if busy or not (copy and use and isinstance(given, (str, bytes, os.PathLike))):
            return given
        name = os.fsdecode(given)
        if not name or name.startswith(_DEVICES) or name.lower() == os.devnull:
            return given
        path = Path(name).absolute()
        if path.is_relative_to(copy.root.parent) and not path.is_relative_to(copy.root):
            return given  # the run's temporary files
        self._state.busy = True  # the copy makes these calls too
        try:
            led = use(copy, copy.place(path))
        finally:
            self._state.busy = False
        if led == path or (use is Copy.complete and path.is_relative_to(copy.root)):
            return given  # a listing spells its entries as the folder was spelt
        return os.fsencode(led) if isinstance(given, bytes) else str(led)

    def _open(self, original: Original, file: Any, mode: str = "r", *args: Any, **kw: Any) -> Any:
        return original(self._lead(file, _by_mode(mode)), mode, *args, **kw)

    def _open_hdf5(self, original: Original, new: Any, name: Any, *args: Any, **kw: Any) -> None:
        mode = args[0] if args else kw.get("mode", "r")
        original(new, self._lead(name, _by_mode(mode)), *args, **kw)

    def _open_descriptor(self, original: Original, path: Any, flags: int, *a: Any, **k: Any) -> Any:
        use = Copy.fetch if flags & _WRITING else Copy.read
        return original(self._lead(path, use if k.get("dir_fd") is None else None), flags, *a, **k)

    def _remove_tree(self, original: Original, path: Any, *args: Any, **kwargs: Any) -> None:
        path = self._lead(path, Copy.fetch)
        self._state.busy = True  # so it sees that stand-ins are links, and does not enter them
        try:
            original(path, *args, **kwargs)
        finally:
            self._state.busy = False
