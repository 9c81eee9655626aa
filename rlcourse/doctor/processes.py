"""Starting the children that run the script, and leaving none behind."""

import contextlib
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from rlcourse.core import confinement
from rlcourse.core.processes import kill, marked
from rlcourse.doctor.copies import inside

MAX_OUTPUT = 1 << 20  # bytes, from the end
MARK = "RLCOURSE_DOCTOR"  # in the environment of all that a child starts
FORK = sys.platform == "linux"  # on macOS, forking after such imports is unsafe
_CHUNK = 4096
# The package may be importable only through the caller's sys.path.
_START = "import sys; sys.path.append(sys.argv.pop(1)); import rlcourse.doctor.child as c; c.main()"


class Child:
    """A process that imports torch and then takes jobs."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        environment = os.environ | {MARK: str(scratch), "MPLBACKEND": "agg"}
        environment |= {"PYTHONUNBUFFERED": "1", "TORCH_COMPILE_DISABLE": "1"}
        environment |= {"WANDB_MODE": "disabled", "SDL_VIDEODRIVER": "dummy"}
        environment |= {"TMPDIR": str(scratch)}  # importing torch writes there
        environment.setdefault("PYTHONHASHSEED", "0")
        # Twins share the cores, and must keep the script's thread count to round alike.
        environment.setdefault("OMP_WAIT_POLICY", "passive")
        package = str(Path(__file__).resolve().parents[2])
        command = [sys.executable, "-P", "-c", _START, package, str(scratch), str(os.getpid())]
        self._process = subprocess.Popen(
            confinement.confined(command, [scratch]),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment,
            start_new_session=True,
        )
        self._output: deque[bytes] = deque()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        self._writer = ThreadPoolExecutor(1)  # the child reads only once torch is imported

    def give(self, job: dict[str, Any]) -> None:
        def write() -> None:
            assert self._process.stdin
            self._process.stdin.write(pickle.dumps(job))
            self._process.stdin.flush()

        self._writer.submit(write)

    @property
    def status(self) -> int | None:
        return self._process.poll()

    def output(self) -> str:
        return b"".join(list(self._output)).decode(errors="replace")

    def close(self) -> None:
        """End it, and all that any child has started."""
        if sys.platform != "win32":
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        kill(marked(MARK, str(self._scratch)))  # some may have left the group
        self._process.wait()
        self._writer.shutdown(wait=False, cancel_futures=True)
        self._reader.join(0.2)
        with contextlib.suppress(OSError):
            assert self._process.stdin
            self._process.stdin.close()

    def _read(self) -> None:
        assert self._process.stdout
        size = 0
        with self._process.stdout as pipe:
            while chunk := os.read(pipe.fileno(), _CHUNK):
                self._output.append(chunk)
                size += len(chunk)
                while size > MAX_OUTPUT:
                    size -= len(self._output.popleft())


class Run(NamedTuple):
    """One run of the script."""

    child: Child
    folder: Path

    @property
    def status(self) -> int | None:
        """How its process ended, if it has."""
        return self._load("status") if self.child.status is None else self.child.status

    @property
    def copy(self) -> Path:
        return self.folder / "files"

    @property
    def done(self) -> bool:
        return self.status is not None or (self.folder / "answer").exists()

    def answer(self) -> Any:
        return self._load("answer")

    def with_real_paths(self, text: str, script: Path) -> str:
        for drive in {script.anchor, Path.cwd().anchor}:
            text = text.replace(f"{inside(self.copy, Path(drive))}{os.sep}", drive)
        return text

    def _load(self, name: str) -> Any:
        path = self.folder / name
        return pickle.loads(path.read_bytes()) if path.exists() else None


class Launcher:
    """Starts runs of one script. Closing it ends them all."""

    def __init__(self, scratch: Path, script: Path, args: list[str]) -> None:
        self._scratch, self._job = scratch, {"script": str(script), "args": args, "fork": FORK}
        self._job["confined"] = confinement.available()
        self._children = [Child(scratch)]
        self._runs: list[Run] = []

    def start(self, **job: Any) -> Run:
        run = Run(self._children[-1], self._scratch / str(len(self._runs)))
        run.folder.mkdir()
        run.child.give(self._job | job | {"folder": run.folder, "copy": run.copy})
        for earlier in self._runs:
            if earlier.done:  # or the copies would pile up
                shutil.rmtree(earlier.copy, ignore_errors=True)
        self._runs.append(run)
        if not FORK:  # the next one imports torch meanwhile
            self._children.append(Child(self._scratch))
        return run

    def close(self) -> None:
        for child in self._children:
            child.close()
