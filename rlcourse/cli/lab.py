"""Opens JupyterLab in a workspace, for `rlcourse start`."""

import importlib.util
import os
import shlex
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

from rlcourse._system.errors import UsageError
from rlcourse._system.extras import install_command
from rlcourse.course.syllabus import lessons
from rlcourse.course.workspace import VARIABLE, Workspace
from rlcourse.grading.grade import grade_workspace

# A shell's start-up files would put another Python first, as conda's and Debian's do. What they
# export is inherited anyway, from the shell that ran `rlcourse start`.
NO_START_UP = {
    "bash": "--norc",
    "zsh": "--no-rcs",
    "fish": "--no-config",
    "tcsh": "-f",
    "powershell": "-NoProfile",
}
PROMPTS = {"bash": r"\W \$ ", "zsh": "%1~ %# "}  # without those files, these two show no folder


def lab_command(workspace: Workspace) -> list[str]:
    """Opens the first lesson that has an exercise left. Jupyter keeps its token, on loopback."""
    left = [r.exercise.lesson for r in grade_workspace(workspace) if r.status != "passed"]
    # -P, so that no file of the learner's is imported in place of a library.
    command = [sys.executable, "-Pm", "jupyterlab", f"--notebook-dir={workspace.root.resolve()}"]
    command.append(f"--LabApp.default_url=/lab/tree/notebooks/{(left or lessons())[0].notebook}")
    # Whatever the user's own settings say: whoever reaches JupyterLab can run code.
    command.append("--ip=127.0.0.1")
    shell = _shell()
    words = [str(shell), *NO_START_UP.get(shell.stem, "").split()]
    command.append(f"--ServerApp.terminado_settings=shell_command={shlex.join(words)}")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # as in a container
    return command + ["--allow-root"] * is_root


def open_lab(workspace: Workspace) -> int:
    if not importlib.util.find_spec("jupyterlab"):
        raise UsageError(
            f"JupyterLab is missing. Use --no-lab, or run: {install_command('course')}"
        )
    command = lab_command(workspace)
    print("Starting JupyterLab. Ctrl-C stops it.", flush=True)
    _enter(workspace.root.resolve())
    if os.name == "posix":
        os.execv(command[0], command)
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for Jupyter to answer
    return 2 if subprocess.call(command) else 0


def _enter(root: Path) -> None:
    """JupyterLab's terminals and kernels inherit this process's folder and environment."""
    os.chdir(root)
    # Left unset otherwise, so that a class's bundle inside this workspace keeps its own answers.
    if VARIABLE in os.environ:
        os.environ[VARIABLE] = str(root)  # it may have been relative, or have named another
    programs = [sysconfig.get_path("scripts"), str(Path(sys.executable).parent)]
    os.environ["PATH"] = os.pathsep.join(dict.fromkeys([*programs, *os.get_exec_path()]))
    if prompt := PROMPTS.get(_shell().stem):
        os.environ["PS1"] = prompt
    # Otherwise a "python3" kernel from some other installation could be the one that runs.
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"


def _shell() -> Path:
    """The one that Jupyter would choose."""
    return Path("powershell.exe" if os.name == "nt" else os.environ.get("SHELL") or "sh")
