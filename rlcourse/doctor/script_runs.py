"""Running the script, each time in a child of its own. `child.py` is the far side."""

import contextlib
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from rlcourse._system import confinement
from rlcourse._system.launcher import Child, Launcher
from rlcourse.doctor.interpreters import Interpreter
from rlcourse.doctor.probe import wire
from rlcourse.doctor.probe.copies import inside
from rlcourse.doctor.probe.programs import Program


class Run(NamedTuple):
    """One run of the script."""

    child: Child

    @property
    def copy(self) -> Path:
        return self.child.folder / "files"

    @property
    def done(self) -> bool:
        return self.child.status is not None or (self.child.folder / "answer").exists()

    @property
    def began(self) -> bool:
        """Whether the child got as far as the script."""
        return (self.child.folder / "tmp").exists()

    def answer(self) -> Any:
        path = self.child.folder / "answer"
        return wire.loads(path.read_bytes()) if path.exists() else None

    def with_real_paths(self, text: str, script: Path) -> str:
        # A finding may come from a twin, whose copy lies beside this one.
        runs = re.escape(f"{self.child.folder.parent}{os.sep}") + r"[\w-]+"
        for folder in set(re.findall(runs, text)):
            for drive in {script.anchor, Path.cwd().anchor}:
                copy = inside(Path(folder, self.copy.name), Path(drive))
                text = text.replace(f"{copy}{os.sep}", drive)
        return text


class Runs:
    """Starts runs of one script. Closing it ends them all."""

    def __init__(self, scratch: Path, program: Program, python: Interpreter) -> None:
        self._job = {"program": program, "confined": confinement.available()}
        self._launcher = Launcher(
            "rlcourse.doctor.probe.child:prepare",
            lambda: _environment(python),
            scratch=scratch,
            python=python.path,
        )
        self._children: list[Child] = []
        self._add_child()

    def start(self, **job: Any) -> Run:
        run = Run(self._children[-1])
        (run.child.folder / "job").write_bytes(
            wire.dumps(self._job | job | {"copy": str(run.copy)})
        )
        with contextlib.suppress(OSError):  # it has died, as its status will show
            run.child.requests.write(b"\n")
            run.child.requests.flush()
        self._add_child()  # the next one gets ready meanwhile
        return run

    def end(self, run: Run) -> None:
        self._children.remove(run.child)
        run.child.close()

    def end_all_but(self, run: Run) -> None:
        for child in self._children[:-1]:  # the last has not begun
            if child is not run.child:
                self.end(Run(child))

    def close(self) -> None:
        for child in self._children:
            child.close()
        self._launcher.close()

    def _add_child(self) -> None:
        self._children.append(self._launcher.start("rlcourse.doctor.probe.child:work", writable=[]))


def _environment(python: Interpreter) -> dict[str, str]:
    # Twins share the cores, and must keep the script's thread count to round alike.
    defaults = {"PYTHONHASHSEED": "0", "OMP_WAIT_POLICY": "passive"}
    unseen = {"MPLBACKEND": "agg", "WANDB_MODE": "disabled", "SDL_VIDEODRIVER": "dummy"}
    return (
        defaults
        | python.variables()
        | unseen
        | {"PYTHONUNBUFFERED": "1", "TORCH_COMPILE_DISABLE": "1"}
    )
