"""The launcher alone, with no torch. The grader's and the doctor's tests hold the rest."""

import contextlib
import json
import os
import sys
import time
import venv
from pathlib import Path

import pytest

from rlcourse._system import confinement, launcher
from rlcourse._system.errors import UsageError
from rlcourse._system.launcher import Launcher

GUEST = """
import json, os, sys

def run(requests, replies, folder):
    replies.write(json.dumps(eval(requests.readline())).encode())
"""


@pytest.fixture(params=sorted({launcher.FORK, False}), ids=lambda fork: f"fork={fork}")
def run(request, tmp_path, monkeypatch):
    """Evaluates an expression in a child. Gives its status, its reply and its output."""
    monkeypatch.setattr(launcher, "FORK", request.param)
    (tmp_path / "guest.py").write_text(GUEST)
    variables = os.environ | {"PYTHONPATH": str(tmp_path)}

    def run(expression, python=sys.executable, **how):
        with (
            contextlib.closing(Launcher("os:getpid", lambda: variables, python=python)) as starter,
            contextlib.closing(starter.start("guest:run", **how)) as child,
        ):
            with contextlib.suppress(OSError):
                child.requests.write(f"{expression}\n".encode())
                child.requests.flush()
            reply = json.loads(child.replies.read() or "null")
            while child.status is None:
                time.sleep(0.01)
        assert not child.folder.exists()
        return child.status, reply, child.output()

    return run


def test_another_interpreter(run, tmp_path):
    venv.create(home := tmp_path / "other", symlinks=sys.platform != "win32")
    python = home / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    packages = next(home.rglob("site-packages"))
    (packages / "only_here.py").touch()
    status, prefix, _ = run("__import__('only_here') and sys.prefix", python)
    assert status == 0 and home.samefile(prefix)
    assert run("__import__('psutil')", python)[2].strip().endswith("No module named 'psutil'")
    around = Path(launcher.__file__).parents[2]  # site-packages, if a wheel was installed
    assert str(around) not in run("sys.path", python)[1]
    with pytest.raises(UsageError, match="is not a program"):
        run("1", home)


def test_the_status_and_the_end_of_the_output_are_kept(run):
    status, _, output = run("print('x' * 3_000_000, 'end', flush=True) or os._exit(3)")
    assert status == 3 and output.strip().endswith("x end") and len(output) == launcher.MAX_OUTPUT


@pytest.mark.skipif(not confinement.available(), reason="this system cannot confine")
def test_it_writes_only_where_it_may(run, tmp_path):
    (allowed := tmp_path / "allowed").mkdir()
    write = "[open(x, 'w').close() for x in (folder / 'a', {!r})]".format
    assert run(write(str(allowed / "a")), writable=[allowed])[0] == 0
    assert "PermissionError" in run(write(str(tmp_path / "a")), writable=[allowed])[2]


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="needs root on Linux")
def test_another_user(run):
    user, owner = run("[os.getuid(), folder.stat().st_uid]", writable=[], user="nobody")[1]
    assert user == owner != 0
