"""Which Python runs the script, and what is asked of it first. Nothing is ever installed there."""

import ast
import os
import shutil
import site
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from rlcourse._system.errors import UsageError
from rlcourse._system.launcher_child import calling
from rlcourse.doctor.probe.copies import project_around
from rlcourse.doctor.probe.programs import print_module_file

OLDEST, ASKING_SECONDS = (3, 9), 60
WAY_OUT = "Name the Python that runs your script, with --python."
# Any Python can run this, and it imports none of them.
_ABOUT = """\
import sys
sys.path[:] = filter(None, sys.path)
try:
    from importlib.util import find_spec
except ImportError:
    from pkgutil import find_loader as find_spec
names = [name for name in ("torch", "numpy", "gym", "gymnasium") if find_spec(name)]
print((tuple(sys.version_info[:2]), names))
"""


class Interpreter(NamedTuple):
    """`source` says in words how it was chosen."""

    path: str
    source: str = ""

    def __str__(self) -> str:
        return f"{self.path}, {self.source}" if self.source else self.path

    def variables(self) -> dict[str, str]:
        """Ours, as they would be with its environment active in place of ours."""
        variables, folder = os.environ.copy(), Path(self.path).parent
        if folder != Path(sys.executable).parent:
            variables["PATH"] = os.pathsep.join([str(folder), *os.get_exec_path()])
            ours = {Path(name).resolve() for name in site.getsitepackages()}
            entries = variables.get("PYTHONPATH", "").split(os.pathsep)
            kept = [name for name in entries if Path(name).resolve() not in ours]
            variables["PYTHONPATH"] = os.pathsep.join(kept)
        return variables

    def module_file(self, name: str) -> Path:
        if not all(name.split(".")) or {"/", "\\"} & set(name):
            raise UsageError(f"{name!r} is no module's name. Give one such as package.train.")
        if not (file := self.ask(calling(print_module_file, name))):
            raise UsageError(
                f"{self.path} finds no module {name} to run. "
                "Start the doctor in the folder where `python -m` finds it."
            )
        return Path(file).resolve()

    def ask(self, code: str) -> Any:
        """The value that `code` prints last."""
        try:
            printed = subprocess.check_output(
                [self.path, "-B", "-c", code],
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=self.variables(),
                timeout=ASKING_SECONDS,
            )
            return ast.literal_eval(printed.splitlines()[-1].decode())
        except (OSError, subprocess.SubprocessError, IndexError, ValueError, SyntaxError):
            raise UsageError(f"{self.path} does not run as a Python. {WAY_OUT}") from None


def choose(python: str | os.PathLike[str] | None, folder: Path) -> Interpreter:
    """The one named, or else the first with torch that is active or near `folder`, or else ours."""
    if python is not None:
        named = Path(python).expanduser()
        if not (found := _python_in(named) or shutil.which(os.path.expanduser(python))):  # noqa: PTH111
            raise UsageError(f"{python} is neither a program nor an environment. {WAY_OUT}")
        chosen = Interpreter(os.path.abspath(found))  # noqa: PTH100 - a venv's is a link
        return _checked(chosen, *chosen.ask(_ABOUT))
    for home, source in _environments(folder):
        if (found := _python_in(home)) and not home.samefile(sys.prefix):
            chosen = Interpreter(found, source)
            version, packages = chosen.ask(_ABOUT)
            # conda's base is active in every shell, whatever the project.
            by_chance = (home / "condabin").is_dir() and not {"gym", "gymnasium"} & set(packages)
            if "torch" in packages and not by_chance:
                return _checked(chosen, version, packages)
    return Interpreter(sys.executable, "the doctor's own")


def _environments(folder: Path) -> Iterator[tuple[Path, str]]:
    """Ours may be active only so that the doctor can be called, so it never comes first."""
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    actives = [(Path(active).absolute(), "from the active environment")] if active else []
    is_base = bool(active and Path(active, "condabin").is_dir())
    if not is_base:
        yield from actives
    top = project_around(folder)
    for above in (folder, *folder.parents):
        if above.is_relative_to(top):
            for name in (".venv", "venv"):
                yield above / name, "from the project's environment"
    if is_base:
        yield from actives


def _python_in(home: Path) -> str | None:
    places = (str(home / name) for name in ("bin/python", "Scripts/python.exe", "python.exe"))
    return next(filter(None, map(shutil.which, places)), None)


def _checked(python: Interpreter, version: tuple[int, int], packages: list[str]) -> Interpreter:
    if version < OLDEST:
        raise UsageError(
            "{} is Python {}.{}, and the doctor needs {}.{} or later. ".format(
                python.path, *version, *OLDEST
            )
            + "Name a newer one with --python."
        )
    if missing := [name for name in ("torch", "numpy") if name not in packages]:
        raise UsageError(f"{python.path} has no {' and no '.join(missing)}. {WAY_OUT}")
    return python
