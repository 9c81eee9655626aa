"""Running a script, a module or a notebook as its user would."""

from __future__ import annotations

import importlib.util
import linecache
import runpy
import sys
import traceback
from collections.abc import Callable
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

IN_CELL = ", cell "  # between a notebook's path and a cell's number, in the name of the cell's code


class Program(NamedTuple):
    """A script, or else the file of a `module`, or a notebook with its `cells` as Python."""

    file: str
    args: list[str]
    module: str = ""
    cells: dict[int, str] | None = None

    def run(self) -> None:
        sys.argv = [self.file, *self.args]
        sys.path.insert(0, str(Path.cwd() if self.module else Path(self.file).parent))
        if self.module:
            runpy.run_module(self.module, run_name="__main__", alter_sys=True)
        elif self.cells is None:
            runpy.run_path(self.file, run_name="__main__")
        else:
            _run_cells(self.file, self.cells)


def crash_of(run: Callable[[], object]) -> str | None:
    """Call it. Returns its traceback, if it crashes."""
    try:
        run()
    except BaseException as error:
        return told(error)
    return None


def told(error: BaseException) -> str | None:
    """The traceback without the doctor's frames, or None for an exit that means success."""
    if isinstance(error, SystemExit):
        if isinstance(error.code, (int, type(None))):
            return f"The script exited with status {error.code}." if error.code else None
        return f"The script exited: {error.code}"
    trace = traceback.TracebackException.from_exception(error)
    own = (str(Path(__file__).parent), "<frozen runpy>", runpy.__file__)
    trace.stack[:] = [frame for frame in trace.stack if not frame.filename.startswith(own)]
    return "".join(trace.format()).rstrip()


def print_module_file(name: str) -> None:
    """The file that `python -m name` would run, or nothing. No code of its package is run."""
    sys.path.insert(0, str(Path.cwd()))
    top, *parts = name.split(".")
    spec = importlib.util.find_spec(top)
    for part in parts:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    if spec and spec.submodule_search_locations is not None:
        spec = PathFinder.find_spec("__main__", list(spec.submodule_search_locations))
    print(ascii(spec.origin if spec and spec.has_location else ""))


def _run_cells(notebook: str, cells: dict[int, str]) -> None:
    sys.modules["__main__"] = main = ModuleType("__main__")
    vars(main).update(display=lambda *shown, **_: print(*shown), get_ipython=_NoShell)
    for number, code in cells.items():
        name = f"{notebook}{IN_CELL}{number}"
        linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
        exec(compile(code, name, "exec", dont_inherit=True), vars(main))


class _NoShell:
    """It stands for IPython's shell, and does nothing that it is asked."""

    def __getattr__(self, name: str) -> Any:
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self
