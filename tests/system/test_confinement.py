"""A confined program changes files in its folders, and nowhere else."""

import subprocess
import sys

import pytest

from rlcourse._system import confinement

needs_confinement = pytest.mark.skipif(not confinement.available(), reason="writes are not refused")
START = """
import io, multiprocessing, os, pathlib, subprocess, sys, threading
from rlcourse._system.confinement import confine
inside, place = map(pathlib.Path, sys.argv[1:])
confine([inside])
os.chdir(place)
"""
CHANGES = """
changes = [
    lambda: open("new", "x"),
    lambda: open("file", "a"),
    lambda: io.FileIO("file", "r+"),
    lambda: os.truncate("file", 0),
    lambda: subprocess.check_call([sys.executable, "-c", "open('file', 'w')"]),
    lambda: os.mkdir("made"),
    lambda: os.symlink("file", "soft"),
    lambda: (os.symlink(place / "file", inside / "to"), open(inside / "to", "w")),
    lambda: (os.link("file", inside / "hard"), open(inside / "hard", "w")),
    lambda: os.rename("file", inside / "taken"),
    lambda: os.rename("other", "folder/other"),
    lambda: os.remove("last"),
    lambda: os.rmdir("empty"),
]
def attempt():
    for change in changes:
        try:
            change()
            print("done")
        except (OSError, subprocess.CalledProcessError):
            print("refused")
threading.Thread(target=attempt).start()
"""


def run(program, inside, place):
    command = [sys.executable, "-c", START + program, str(inside), str(place)]
    return subprocess.check_output(confinement.confined(command, [inside]), text=True).split()


def contents(folder):
    return {path: path.is_dir() or path.read_text() for path in folder.rglob("*")}


@needs_confinement
@pytest.mark.parametrize(("where", "result"), [('in "side)/a', "done"), ("outside", "refused")])
def test_changes(tmp_path, where, result):
    inside, place = tmp_path / 'in "side)', tmp_path / where
    for folder in (inside, place / "folder", place / "empty"):
        folder.mkdir(parents=True)
    for name in ("file", "other", "last"):
        (place / name).write_text(name)
    before = contents(place)
    assert run(CHANGES, inside, place) == [result] * 13
    assert result == "done" or contents(place) == before


@needs_confinement
def test_what_any_program_needs_is_left(tmp_path):
    program = "open(os.devnull, 'w').write('x'); multiprocessing.Lock(); os.openpty(); print('ok')"
    assert run(program, tmp_path, tmp_path) == ["ok"]


@pytest.mark.skipif(sys.platform != "linux", reason="Landlock")
@pytest.mark.parametrize(("version", "enough"), [(0, False), (1, False), (2, False), (3, True)])
def test_a_kernel_that_lets_files_be_truncated_is_not_enough(monkeypatch, version, enough):
    monkeypatch.setattr(confinement, "_landlock_version", lambda: version)
    assert confinement.available.__wrapped__() is enough


def test_paths_stay_out_of_the_macos_profile(monkeypatch, tmp_path):
    folder = tmp_path / "a) (allow default"
    monkeypatch.setattr(confinement, "available", lambda: True)
    monkeypatch.setattr(sys, "platform", "darwin")
    program, _, profile, *rest = confinement.confined(["python", "-V"], [folder])
    assert program == "/usr/bin/sandbox-exec"
    assert folder.name not in profile
    assert '(param "FOLDER_1")' in profile
    assert rest[-5:] == ["-D", f"FOLDER_1={folder}", "--", "python", "-V"]
