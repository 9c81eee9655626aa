"""Opens JupyterLab in a workspace, for `rlcourse start`."""

import importlib.util
import os
import signal
import subprocess
import sys

from rlcourse.core.errors import UsageError
from rlcourse.course.syllabus import lessons
from rlcourse.course.workspace import Workspace
from rlcourse.grading.grade import grade_workspace


def lab_command(workspace: Workspace) -> list[str]:
    """Opens the first lesson that has an exercise left. Jupyter keeps its token, on loopback."""
    left = [r.exercise.lesson for r in grade_workspace(workspace) if r.status != "passed"]
    command = [sys.executable, "-m", "jupyterlab", f"--notebook-dir={workspace.root.resolve()}"]
    command.append(f"--LabApp.default_url=/lab/tree/notebooks/{(left or lessons())[0].notebook}")
    # Whatever the user's own settings say: whoever reaches JupyterLab can run code.
    command.append("--ip=127.0.0.1")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # as in a container
    return command + ["--allow-root"] * is_root


def open_lab(workspace: Workspace) -> int:
    if not importlib.util.find_spec("jupyterlab"):
        raise UsageError("JupyterLab is missing. Install the extra [course], or use --no-lab.")
    command = lab_command(workspace)
    print("Starting JupyterLab. Ctrl-C stops it.", flush=True)
    # Otherwise a "python3" kernel from some other installation could be the one that runs.
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"
    if os.name == "posix":
        os.execv(command[0], command)
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for Jupyter to answer
    return 2 if subprocess.call(command) else 0
