"""The doctor changes no file of the user's, and the script hardly notices."""

import hashlib
import io
import json
import os
import sys
import textwrap

import h5py
import numpy as np
import pytest

from rlcourse import UsageError, doctor
from rlcourse._system import confinement
from rlcourse.bugs.kinds import ENDINGS
from rlcourse.cli import main
from rlcourse.doctor.probe import copies
from rlcourse.doctor.refusals import refusal
from tests.doctor.test_examine import online

needs_confinement = pytest.mark.skipif(not confinement.available(), reason="writes are not refused")
START = """
import h5py, io, os, pathlib, shutil, sqlite3, subprocess, sys, numpy as np, safetensors.torch
here, one = pathlib.Path(__file__).resolve().parent, __import__("torch").ones(1)
def program(text, *args):
    subprocess.run([sys.executable, "-c", "import sys; " + text, *args], check=True)
"""


def lay_out(folder, *names, text="earlier"):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def state(folder):
    def of(path):
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha1").digest(), path.stat().st_mtime_ns

    return {path: (path.stat().st_mode, path.is_dir() or of(path)) for path in folder.rglob("*")}


def examined(top, script, text):
    script.write_text(START + textwrap.dedent(text))
    before = state(top)
    report = doctor.examine(script, seconds=600, yes=True)
    assert state(top) == before
    return report


def test_every_run_starts_from_the_real_files_and_changes_none(tmp_path):
    lay_out(tmp_path, "model.pt", "agent.h5", "runs/best.pt", "logs/0.csv", "raw", "shell.txt")
    first = """
        assert open("model.pt").read() == open("logs/0.csv").read() == "earlier"
        shutil.rmtree(here / "runs")
        (here / "runs").mkdir()
        torch.save(one, "model.pt")
        torch.save(one, str(here / "runs" / "best.pt"))
        assert torch.load("runs/best.pt").item() == 1
        (here / "agent.h5").rename(here / "backup.h5")
        h5py.File(here / "agent.h5", "w").close()
        io.FileIO(here / "raw", "w").close()
        program("open('shell.txt', 'w'); open(sys.argv[1], 'w')", here / "logs" / "0.csv")
    """
    script = online(tmp_path, first=START + textwrap.dedent(first))
    before = state(tmp_path)
    doctor.assert_healthy(script, seconds=600, require=ENDINGS, yes=True)
    assert state(tmp_path) == before


@pytest.mark.parametrize("confined", sorted({False, confinement.available()}))
def test_files_that_are_too_large_to_copy(tmp_path, monkeypatch, confined):
    monkeypatch.setattr(confinement, "available", lambda: confined)
    np.save(tmp_path / "a.npy", np.arange(3))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["steps"] = 7
    lay_out(tmp_path, "a.pt", "a.jit")
    for name in ("a.npy", "a.h5", "a.pt", "a.jit"):
        os.truncate(tmp_path / name, copies.MAX_BYTES + 1)
    text = f"""
        assert np.load("a.npy", mmap_mode="r")[2] == 2
        with h5py.File(here / "a.h5") as file:
            assert file["steps"][()] == 7
        if {confined}:
            program("assert open('a.pt').read(7) == 'earlier'")
        with h5py.File("a.h5", "a") as file:
            file["steps"][()] += 1
        with h5py.File("a.h5") as file:
            assert file["steps"][()] == 8
        os.rename("a.pt", "old.pt")
        assert open("old.pt").read(7) == "earlier" and not os.path.exists("a.pt")
        torch = sys.modules["torch"]
        torch.save(one, "old.pt")
        assert torch.load("old.pt").item() == 1
        safetensors.torch.save_file({{"w": one}}, "a.npy")
        torch.jit.script(torch.nn.Linear(1, 1)).save("a.jit")
    """
    report = examined(tmp_path, tmp_path / "train.py", text)
    assert report.stopped == "finished", report


def test_the_folders_around_the_script(tmp_path, monkeypatch):
    lay_out(tmp_path, "top/.git/HEAD", "top/logs/0.csv", "home/.netrc", "far/away/log.txt")
    beside = "import pathlib; top = pathlib.Path(__file__).resolve().parents[1]"
    lay_out(tmp_path, "top/lib/sibling.py", "top/src/editable.py", text=beside)
    (tmp_path / "top" / "scripts").mkdir()
    monkeypatch.chdir(tmp_path / "top" / "scripts")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "top" / "src"))
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    text = f"""
        sys.path.append("../lib")
        import editable, sibling
        assert editable.top == sibling.top == here.parent == pathlib.Path.cwd().parent
        assert open("../.git/HEAD").read() == "earlier"
        program("import editable; open(editable.top / 'logs' / '0.csv', 'w')")
        home = pathlib.Path.home()
        assert (home / ".netrc").read_text() == "earlier"
        program("import os; os.makedirs(os.path.expanduser('~/.cache/tool'))")
        far = pathlib.Path({str(tmp_path / "far" / "away")!r})
        print("!", file=open(far / "log.txt", "a"), end="", flush=True)
        assert (far / "log.txt").read_text() == "earlier!"
        os.chmod(far / "log.txt", 0o400), os.utime(far)
        os.makedirs(far / "new")
        sys.modules["torch"].save(one, far / "new" / "model.pt")
        sqlite3.connect(far / "new" / "study.db").execute("create table t (a)")
        assert sorted(os.listdir(far / "new")) == ["model.pt", "study.db"]
    """
    report = examined(tmp_path, tmp_path / "top" / "scripts" / "train.py", text)
    assert report.stopped == "finished", report


@needs_confinement
def test_links_do_not_lead_back_and_a_refusal_is_not_a_crash(tmp_path, monkeypatch, capsys):
    lay_out(tmp_path, ".far/soft", ".far/hard", ".far/log")
    (tmp_path / "soft").symlink_to(tmp_path / ".far" / "soft")
    (tmp_path / "hard").hardlink_to(tmp_path / ".far" / "hard")
    text = f"""
        open("soft", "w"), io.FileIO("hard", "w")
        program("open(sys.argv[1], 'w')", {str(tmp_path / ".far" / "log")!r})
    """
    (tmp_path / "train.py").write_text(START + textwrap.dedent(text))
    before = state(tmp_path)
    assert main(["doctor", "train.py", "--json", "--seconds", "600"]) == 2
    report = json.loads(capsys.readouterr().out)
    assert (report["stopped"], report["crash"], state(tmp_path)) == ("refused", None, before)
    assert ".far/log" in report["summary"] and "The doctor refuses" in report["summary"]


@needs_confinement
def test_which_crashes_are_the_doctors_doing(tmp_path):
    denied, copy = "PermissionError: [Errno 13] Permission denied: 'a'", tmp_path / "copy"
    copies.inside(copy, tmp_path / "made").mkdir(parents=True)
    assert refusal(denied, "", copy) and refusal("EOFError", denied, copy)
    assert refusal(f"FileNotFoundError: '{tmp_path}/made/log'", "", copy)
    assert not refusal(f"FileNotFoundError: '{tmp_path}/other/log'", "", copy)
    assert not refusal("KeyError: 1", f"Warning: {denied}", copy)
    assert not refusal(f"{denied}\nTraceback (most recent call last):\nKeyError: 1", "", copy)


def test_little_is_copied(tmp_path, monkeypatch):
    monkeypatch.setattr(copies, "MAX_ENTRIES", 20)
    kept = {"top/train.py", "top/lib/agent.py"}
    left = ["top/.git/HEAD", "top/env/pyvenv.cfg", *(f"top/data/{n}" for n in range(21))]
    lay_out(tmp_path, *kept, *left)
    copy = copies.Copy(tmp_path / "scratch" / "run" / "files", confined=False)
    copy.fill(tmp_path / "top" / "train.py", tmp_path / "top")
    top = copies.inside(copy.root, tmp_path)
    assert {name for name in [*kept, *left] if copy.read(top / name) == top / name} == kept
    assert all((top / name).read_text() == "earlier" for name in left)


@pytest.mark.parametrize(
    ("terminal", "flags", "typed", "told"),
    [
        (False, [], "y\n", "add --yes"),
        (True, ["--json"], "y\n", "add --yes"),
        (True, [], "\n", "Nothing was run"),
        (True, [], "", "Nothing was run"),
        (True, [], "Y\n", None),
        (False, ["--yes"], "", None),
    ],
)
def test_it_asks_where_writes_cannot_be_refused(
    tmp_path, monkeypatch, capsys, terminal, flags, typed, told
):
    started = []
    monkeypatch.setattr(confinement, "available", lambda: False)
    monkeypatch.setattr(
        "rlcourse.doctor.examination.examine",
        lambda *args, **kwargs: started.append(kwargs["yes"]) or doctor.Diagnosis(),
    )
    monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
    for stream in (sys.stdin, sys.stderr):
        monkeypatch.setattr(stream, "isatty", lambda: terminal)
    status = main(["doctor", str(online(tmp_path)), *flags])
    assert (status, started) == ((2, []) if told else (0, [True]))
    assert not told or told in capsys.readouterr().err


def test_python_needs_a_yes_there_too(tmp_path, monkeypatch):
    monkeypatch.setattr(confinement, "available", lambda: False)
    with pytest.raises(UsageError, match="yes=True"):
        doctor.assert_healthy(online(tmp_path))
