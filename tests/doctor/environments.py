"""Environments that hold nothing of ours but torch, which they borrow through links."""

import os
import shutil
import subprocess
import sys
import venv
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from rlcourse.doctor.probe.copies import _link_folder


def make(home, borrowed=(), installed=()):
    """Gives its Python. If the index is out of reach the test is skipped, but never in CI."""
    venv.create(home, symlinks=sys.platform != "win32")
    python = home / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    if installed:
        command = [sys.executable, "-m", "uv", "pip", "install", "-q", "--python", python]
        done = subprocess.run([*command, *installed], capture_output=True, text=True)
        if done.returncode:
            stop = pytest.fail if os.environ.get("CI") else pytest.skip
            stop(f"cannot install {' '.join(installed)}: {' '.join(done.stderr.split())[:300]}")
    for path in {path for name in borrowed for path in _tops(name)}:
        if not (link := packages(home) / path.name).exists():
            (_link_folder if path.is_dir() else shutil.copy)(path, link)
    return python


def packages(home):
    return next(home.glob("[Ll]ib*/**/site-packages"))


def _tops(name):
    """What a distribution, and those that it needs, have put into site-packages."""
    found = metadata.distribution(name)
    for top in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
        yield Path(found.locate_file(top))
    for needed in map(Requirement, found.requires or ()):
        if not needed.marker or needed.marker.evaluate({"extra": ""}):
            yield from _tops(needed.name)
