"""The command: what it does with whole scripts, their files, their output and their processes."""

import json
import os
import subprocess
import sys
import textwrap
import time

import psutil
import pytest

from benchmarks.doctor import PATIENTS, cases
from rlcourse import UsageError, doctor
from rlcourse._system import launcher
from rlcourse.bugs.kinds import ENDINGS
from rlcourse.cli import main
from rlcourse.doctor.catalogue import KINDS

TEXT = {case.id: case.text for case in cases(PATIENTS)}
ONLINE = """
import itertools, sys, time
import gymnasium as gym, torch
torch.set_num_threads(1)
{first}
env = gym.make("CartPole-v1", max_episode_steps={limit})
net = torch.nn.Linear(4, 2)
optimizer = torch.optim.SGD(net.parameters(), lr=0.01)
obs, _ = env.reset()
for step in {steps}:
    action = env.action_space.sample() if step % 4 else int(net(torch.tensor(obs)).argmax())
    after, reward, terminated, truncated, _ = env.step(action)
    y = reward + 0.9 * (not terminated) * net(torch.tensor(after)).max().detach()
    {clear}
    (net(torch.tensor(obs))[action] - y).square().backward()
    optimizer.step()
    obs = env.reset()[0] if terminated or truncated else after
{last}
"""


def online(folder, **parts):
    """An unseeded script, which the doctor must make repeatable."""
    usual = {"first": "", "last": "", "limit": 14, "steps": "range(300)"}
    text = ONLINE.format(**usual | {"clear": "optimizer.zero_grad()"} | parts)
    (script := folder / "train.py").write_text(text, encoding="utf-8")
    return script


def run(capsys, *words):
    status = main(["doctor", "--yes", *map(str, words)])
    return status, *capsys.readouterr()


def running(word):
    def matches(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE and word in " ".join(process.cmdline())
        except psutil.Error:
            return False

    return list(filter(matches, psutil.process_iter()))


def test_json_is_one_document_and_the_scripts_output_is_apart(tmp_path, capsys):
    (tmp_path / "pkg").mkdir()
    (tmp_path / "pkg" / "agent.py").write_text(TEXT["dueling-dqn-regresses-max"], "utf-8")
    script = tmp_path / "tráin me.py"
    text = "import runpy, sys\r\nprint('{é', sys.argv[1:])\r\n"
    script.write_bytes(f"\ufeff{text}runpy.run_module('pkg.agent', run_name='__main__')".encode())
    status, out, err = run(
        capsys, script, "--json", "--seconds", 600, "--log", "log", "--", "--json", "a b"
    )
    report = json.loads(out)
    (finding,) = report["findings"]
    assert set(finding) == {
        "kind",
        "severity",
        "file",
        "line",
        "evidence",
        "fix",
        "lesson",
        "cell",
        "symptom",
        "causes",
    }
    assert (status, finding["kind"], finding["lesson"], err) == (
        1,
        "max-for-taken-action",
        "08",
        "",
    )
    lines = (tmp_path / "pkg" / "agent.py").read_text("utf-8").splitlines()
    assert (
        finding["file"] == str(tmp_path / "pkg" / "agent.py")
        and "max" in lines[finding["line"] - 1]
    )
    others = [
        *report["checked"],
        *(entry["kind"] for entry in report["not_checked"] + report["cannot_apply"]),
    ]
    assert sorted([*others, finding["kind"]]) == sorted(KINDS)
    assert (tmp_path / "log").read_text("utf-8").startswith("{é ['--json', 'a b']")


@pytest.mark.parametrize("fork", [False, launcher.FORK][: 1 + launcher.FORK])
def test_an_endless_script_is_stopped_and_leaves_no_process(tmp_path, monkeypatch, fork):
    monkeypatch.setattr(launcher, "FORK", fork)
    word = f"{tmp_path.name}-sleeper"
    sleeper = f"[sys.executable, '-c', 'import time; time.sleep(900)', {word!r}]"
    first = f"import subprocess; subprocess.Popen({sleeper}, start_new_session=True)"
    report = doctor.examine(
        online(tmp_path, first=first, steps="itertools.count()"), seconds=600, yes=True
    )
    assert report.stopped == "enough" and report.ok and set(ENDINGS) <= set(report.checked)
    assert running(word) == []


def test_a_script_that_hangs_is_cut_off_with_the_findings_so_far(tmp_path):
    report = doctor.examine(
        online(tmp_path, clear="", last="time.sleep(900)"), seconds=25, yes=True
    )
    assert (report.stopped, report.bugs) == ("time", ["grad-not-cleared"])


@pytest.mark.parametrize("fork", sorted({launcher.FORK, False}))
def test_killing_the_doctor_ends_the_script(tmp_path, fork):
    word = f"{tmp_path.name}-sleeper"
    sleeper = f"[sys.executable, '-c', 'import time; time.sleep(900)', {word!r}]"
    script = online(tmp_path, first=f"import subprocess; subprocess.run({sleeper})")
    start = f"import rlcourse.cli, rlcourse._system.launcher as x; x.FORK = {fork}; "
    start += "import sys; rlcourse.cli.main(sys.argv[1:])"
    command = [sys.executable, "-c", start, "doctor", str(script), "--seconds=600", "--yes"]
    (scratch := tmp_path / ".scratch").mkdir()
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(scratch)}) as process:
        while not running(word):
            assert process.poll() is None
            time.sleep(0.1)
        family = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    psutil.wait_procs(family, timeout=30)
    assert [p for p in family if p.is_running() and p.status() != psutil.STATUS_ZOMBIE] == []
    for _ in range(500):
        if list(scratch.iterdir()):
            time.sleep(0.02)
    assert sys.platform == "win32" or list(scratch.iterdir()) == []


def test_a_crash_is_the_scripts_own(tmp_path, capsys):
    script = online(tmp_path, clear="", last="print('nearly there')\n{}['lost']")
    status, out, err = run(capsys, script, "--seconds", 600)
    assert status == 1 and "The script crashed" in out and "KeyError: 'lost'" in out
    assert "bug [grad-not-cleared] train.py, line 15" in out and "runpy" not in out
    assert f'File "{script}", line 19' in out
    assert "nearly there" in err and "\nnearly there" not in out


@pytest.mark.parametrize(
    ("text", "words"),
    [("def f(:", "SyntaxError"), ("import os; os._exit(3)", "status 3"), ("input()", "EOFError")],
)
def test_other_ways_to_die(tmp_path, text, words):
    (script := tmp_path / "train.py").write_text(text)
    report = doctor.examine(script, seconds=600, yes=True)
    assert words in report.crash and report.checked == [] and not report.ok


def test_what_was_not_seen_is_not_fine(tmp_path):
    unrepeatable = online(tmp_path, first="torch.manual_seed(time.time_ns())")
    report = doctor.examine(unrepeatable, seconds=600, yes=True)
    assert report.ok and all("not repeatable" in report.not_checked[kind] for kind in ENDINGS)
    with pytest.raises(AssertionError, match=r"(?s)termination was not checked.*ended before"):
        script = online(tmp_path, limit=500)
        doctor.assert_healthy(script, seconds=600, yes=True, require="truncation-as-termination")


def test_assert_healthy_fails_on_a_bug_unless_it_is_allowed(tmp_path):
    script = online(tmp_path, clear="", steps="range(60)")
    with pytest.raises(AssertionError, match=r"(?s)has the bug grad-not-cleared.*Evidence"):
        doctor.assert_healthy(script, seconds=600, yes=True)
    assert doctor.assert_healthy(script, seconds=600, yes=True, allow=["grad-not-cleared"]).bugs
    with pytest.raises(UsageError, match="Did you mean 'obs-stale'"):
        doctor.assert_healthy(script, require=["obs-stail"])


def test_envs_in_other_processes(tmp_path):
    text = TEXT["vector-dqn-reset-step-stored"]
    assert '"sync"' in text or "SyncVectorEnv" in text
    text = text.replace('"sync"', '"async"').replace("SyncVectorEnv", "AsyncVectorEnv")
    (script := tmp_path / "train.py").write_text(
        f"if __name__ == '__main__':\n{textwrap.indent(text, '    ')}"
    )
    assert doctor.examine(script, seconds=600, yes=True).bugs == ["autoreset-transition"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["nothing.py"], "does not exist"),
        (["."], "is a folder"),
        ([], "SCRIPT -m is required"),
        (["train.py", "-m", "train"], "not allowed with"),
        (["-m", "train.py"], "finds no module train.py"),
        (["-m", "./train"], "no module's name"),
        (["train.py", "--python", "nowhere"], "neither a program nor an environment"),
        (["train.py", "--seconds", "nan"], "from 3 to 3600"),
        (["train.py", "--lr", "3"], "go after --"),
        (["train.py", "--log", "train.py"], "already exists"),
    ],
)
def test_bad_requests(tmp_path, capsys, words, message):
    online(tmp_path)
    status, out, err = run(capsys, *words)
    assert (status, out) == (2, "") and message in err and len(err.splitlines()) <= 2
