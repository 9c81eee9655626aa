"""An exception in the user's env, wrapper or network, told as theirs."""

import sysconfig
import traceback
from pathlib import Path

FRAMES = 4  # the innermost ones
_PACKAGE = Path(__file__).resolve().parents[1]
_PYTHON = Path(sysconfig.get_path("stdlib")).resolve()


def users_error(error: Exception) -> str | None:
    """Their own frames and the exception. None if it is a fault of ours, for a full traceback."""
    told = traceback.TracebackException.from_exception(error)
    ours = [n for n, frame in enumerate(told.stack) if _is_in(frame.filename, _PACKAGE)]
    called = [frame for frame in told.stack[ours[-1] + 1 :] if _is_theirs(Path(frame.filename))]
    if isinstance(error, SyntaxError):
        called = []
    elif not called:
        return None
    lines = [*traceback.StackSummary.from_list(called[-FRAMES:]).format()]
    return "".join(["Your code raised an exception:\n", *lines, *told.format_exception_only()])


def _is_theirs(path: Path) -> bool:
    """A stock env counts. Python, torch, NumPy and Gymnasium's wrappers only pass a call on."""
    if "site-packages" not in path.parts:
        return not (path.name.startswith("<") or _is_in(str(path), _PYTHON))
    library, *rest = path.parts[path.parts.index("site-packages") + 1 :]
    is_env = rest[:1] == ["envs"] and path.name != "registration.py"
    return is_env if library == "gymnasium" else library not in ("torch", "numpy")


def _is_in(file: str, folder: Path) -> bool:
    return Path(file).resolve().is_relative_to(folder)
