"""Which line of the user's code is running. Lines label findings, and never decide one."""

from __future__ import annotations

import functools
import site
import sys
import sysconfig
from pathlib import Path
from types import FrameType

Place = tuple[str, int]
NOWHERE: Place = ("", 0)

_PACKAGE = Path(__file__).resolve().parents[2]
_TOOLS = ("rlcourse.doctor", "torch", "numpy", "gymnasium", "gym")
_INSTALLED = [
    Path(folder).resolve()
    for folder in (sysconfig.get_path("stdlib"), *site.getsitepackages(), str(_PACKAGE))
    if Path(folder) != Path(sys.prefix)  # on Windows, site lists the prefix itself
]


def is_installed(path: Path) -> bool:
    return "site-packages" in path.parts or any(map(path.is_relative_to, _INSTALLED))


@functools.lru_cache(maxsize=4096)
def _owner(file: str) -> str:
    """The "user", a "tool" that every script has, or some other "library"."""
    if file.startswith(("<frozen", "<eval_with_key")):
        return "tool"
    path = Path(file).resolve()
    # Wherever they lie: a .pth file or PYTHONPATH may bring them from outside site-packages.
    tools = [folder for name in _TOOLS for folder in getattr(sys.modules.get(name), "__path__", ())]
    if any(path.is_relative_to(Path(folder).resolve()) for folder in tools):
        return "tool"
    return "library" if is_installed(path) else "user"


def here() -> Place:
    """The innermost line of the user's own, or else of a library."""
    frame: FrameType | None = sys._getframe(1)
    fallback = NOWHERE
    while frame:
        file = frame.f_code.co_filename
        owner = _owner(file)
        if owner == "user":
            return file, frame.f_lineno
        if owner == "library" and fallback is NOWHERE:
            fallback = file, frame.f_lineno
        frame = frame.f_back
    return fallback


def in_library() -> bool:
    """Whether torch was called by an installed library, and not by the user's own code."""
    frame: FrameType | None = sys._getframe(1)
    while frame and _owner(frame.f_code.co_filename) == "tool":
        frame = frame.f_back
    return frame is None or _owner(frame.f_code.co_filename) == "library"
