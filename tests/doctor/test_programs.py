"""Modules, notebooks, and scripts that train in worker processes."""

import json
import multiprocessing
import os
import sys
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from rlcourse import UsageError, doctor
from rlcourse.bugs.kinds import ENDINGS
from rlcourse.doctor.notebooks import python_cells
from rlcourse.doctor.probe import wire, workers
from rlcourse.doctor.probe.programs import Program
from rlcourse.doctor.probe.verdicts import Verdicts
from tests.doctor.test_examine import online, run

WORKERS = """
import itertools, time
import gymnasium as gym, torch, torch.multiprocessing as mp
torch.set_num_threads(1)

def learn(shared, done):
    own, env = torch.nn.Linear(4, 2), gym.make("CartPole-v1", max_episode_steps=20)
    optimizer = torch.optim.SGD(shared.parameters(), lr=1e-3)
    for episode in {episodes}:
        own.load_state_dict(shared.state_dict())
        (obs, _), over, logs = env.reset(), False, []
        while not over:
            policy = torch.distributions.Categorical(logits=own(torch.tensor(obs)))
            logs.append(policy.log_prob(action := policy.sample()))
            obs, _, terminated, truncated, _ = env.step(int(action))
            over = terminated or truncated
        {clear}
        (-torch.stack(logs) * torch.arange(len(logs), 0, -1)).mean().backward()
        for theirs, mine in zip(shared.parameters(), own.parameters()):
            theirs.grad = mine.grad
        optimizer.step()
        if episode == 20:
            done.release()

def only_step():
    call = torch.nn.Module.__call__
    env = gym.make("CartPole-v1")
    env.reset(), env.step(0)
    assert call is torch.nn.Module.__call__  # no watch has begun

if __name__ == "__main__":
    context, shared = mp.get_context({method!r}), torch.nn.Linear(4, 2).share_memory()
    (stepper := context.Process(target=only_step)).start()
    done = context.Semaphore(0)
    crew = [context.Process(target=learn, args=(shared, done), daemon=True) for _ in range(2)]
    [worker.start() for worker in crew], stepper.join()
    assert stepper.exitcode == 0
    {end}
"""
HOGWILD = """
import gymnasium as gym, torch, torch.multiprocessing as mp
torch.set_num_threads(1)

def learn(net, pipe):
    env, optimizer = gym.make("CartPole-v1"), torch.optim.SGD(net.parameters(), lr=0.01)
    for _ in range(20):
        (obs, _), over, rows = env.reset(), False, []
        while not over:
            policy = torch.distributions.Categorical(logits=net(obs := torch.tensor(obs)).detach())
            rows.append((obs, action := policy.sample(), policy.log_prob(action)))
            obs, _, over, _, _ = env.step(int(action))
        pipe.send(True), pipe.recv()
        seen, actions, old = map(torch.stack, zip(*rows))
        ratio = (torch.distributions.Categorical(logits=net(seen)).log_prob(actions) - old).exp()
        gain = torch.linspace(1, -1, len(rows))
        optimizer.zero_grad()
        (-torch.min(ratio * gain, ratio.clamp(0.8, 1.2) * gain).mean()).backward()
        optimizer.step()
    pipe.send(False)

if __name__ == "__main__":
    context, net = mp.get_context({method!r}), torch.nn.Linear(4, 2).share_memory()
    ours, theirs = context.Pipe()
    (worker := context.Process(target=learn, args=(net, theirs))).start()
    while ours.recv():
        net.bias.data += torch.randn(2) / 4
        ours.send(None)
    worker.join()
"""
JOIN = "[worker.join() for worker in crew]"
TERMINATE = "[done.acquire() for _ in crew], [worker.terminate() for worker in crew]"
QUICKEST = "fork" if sys.platform == "linux" else "spawn"


def with_workers(**parts):
    usual = {"episodes": "range(30)", "clear": "own.zero_grad()", "end": JOIN, "method": QUICKEST}
    Path("train.py").write_text(WORKERS.format(**usual | parts))
    with mock.patch.object(workers, "first_to_learn_alone", return_value=0):  # to spare the twins
        return doctor.examine("train.py", seconds=600, yes=True)


@pytest.mark.parametrize("method", sorted({QUICKEST, "spawn"}))
def test_a_bug_in_workers_is_named(method):
    report = with_workers(method=method, clear="optimizer.zero_grad()")  # not their own gradients
    assert (report.bugs, report.stopped) == (["grad-not-cleared"], "finished"), report
    assert Path(report.findings[0].file) == Path("train.py").resolve()
    assert "with 2 workers" in report.summary and "60 optimizer steps" in report.summary


@pytest.mark.parametrize(
    ("end", "stopped"), [(JOIN, "enough"), (TERMINATE, "finished")], ids=["joined", "terminated"]
)
def test_workers_that_never_end(end, stopped):
    report = with_workers(episodes="itertools.count()", end=end)
    assert report.ok and report.stopped == stopped and "grad-not-cleared" in report.checked, report
    assert all("worker processes" in report.not_checked[kind] for kind in ENDINGS)


def test_weights_that_another_process_moves_are_no_bug():
    """Each update waits for another process's, so that no ratio is 1."""
    Path("train.py").write_text(HOGWILD.format(method=QUICKEST))
    report = doctor.examine("train.py", seconds=600, yes=True)
    assert report.ok and "several processes" in report.not_checked["ratio-not-one"], report
    assert all("stood still" in report.not_checked[kind] for kind in ENDINGS)


def test_a_workers_crash_is_told():
    report = with_workers(clear="{}['lost']")
    assert "In a worker process" in report.crash and "KeyError: 'lost'" in report.crash


def test_with_nothing_to_examine_the_status_is_2(capsys):
    Path("train.py").write_text("import gymnasium; env = gymnasium.make('CartPole-v1')")
    assert run(capsys, "train.py", "--seconds", 600)[0] == 2


def test_a_module(tmp_path, capsys):
    (package := tmp_path / "agents").mkdir()
    (package / "settings.py").write_text("STEPS = 40")
    first = "from .settings import STEPS; assert sys.argv[1:] == ['-m', 'x']; open('log', 'w')"
    script = online(package, first=first, steps="range(STEPS)", clear="")
    status, out, _ = run(capsys, "-m", "agents.train", "--json", "--seconds", 600, "--", "-m", "x")
    report = json.loads(out)
    assert (status, report["crash"], report["findings"][0]["file"]) == (1, None, str(script))
    assert not Path("log").exists()


def notebook(path, *cells):
    kinds = ("markdown" if text.startswith("# ") else "code" for text in cells)
    saved = [
        {"cell_type": kind, "source": text.splitlines(keepends=True)}
        for kind, text in zip(kinds, cells, strict=True)
    ]
    path.write_text(json.dumps({"cells": saved, "nbformat": 4}))
    return path


def test_a_notebook(tmp_path):
    (folder := tmp_path / "course").mkdir()
    (folder / "beside.txt").touch()
    code = online(tmp_path, clear="", steps="range(40)").read_text()
    cells = ["# Title", "%matplotlib inline\n!exit 1\nopen('beside.txt')", f"%%time{code}", "1 / 0"]
    report = doctor.examine(notebook(folder / "A.IPYNB", *cells), seconds=600, yes=True)
    found = report.findings[0]
    assert (found.kind, Path(found.file).name) == ("grad-not-cleared", "A.IPYNB")
    assert f"cell 3, line {found.line}" in str(report) and ".backward()" in str(report)
    assert ".backward()" in cells[2].split("\n")[found.line - 1]
    assert f'"{folder / "A.IPYNB"}, cell 4", line 1' in report.crash and "1 / 0" in report.crash


@pytest.mark.parametrize(
    "cells",
    [
        ["!pip install a \\\n   b\npip install it's\n%pip install b\nx = 1"],
        ["x = 0\nif not x:\n    !echo it's\n    %time x = 1"],
        ["%%bash\nexit 1", "\n%%capture out\n!ls\nx = 1", "%%html\n<b>"],
        ["x = (7\n     % 3\n     != 0)", "x = (7\n%x + 1)"],
        ["text = '''\n!a\n%b\n'''\nx = int(text == '\\n!a\\n%b\\n')"],
        ["files = !ls\nlen?\n??len\nx = %time len(files) + 1"],
        ["  run = 2\n  run -= 1\n  x = run"],
        ["get_ipython().system('exit 1'); display(1); x = int(__name__ == '__main__')"],
        ["%env SIZE=1\nimport os; x = int(os.environ.pop('SIZE'))"],
        ["%%writefile made.py\nx = 1", "%cd nowhere\n%run -i made.py"],
        ["import os; os.mkdir('a b')\n%cd 'a b'\nx = int(os.getcwd().endswith('a b'))"],
    ],
)
def test_cells_as_people_write_them(tmp_path, monkeypatch, cells):
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    for name in ("argv", "path"):
        monkeypatch.setattr(sys, name, [*getattr(sys, name)])
    monkeypatch.setattr(os, "system", None)
    path = notebook(tmp_path / "a.ipynb", *cells)
    Program(str(path), [], cells=python_cells(path)).run()
    assert sys.modules["__main__"].x == 1


@pytest.mark.parametrize("text", ["", "[]", '{"cells": [1]}', '{"cells": []}'])
def test_what_is_no_notebook(text):
    Path("a.ipynb").write_text(text)
    with pytest.raises(UsageError, match=r"is no Jupyter notebook|has no code cell"):
        doctor.examine("a.ipynb", yes=True)


def test_records_travel_as_json_and_nothing_else_does():
    say = Verdicts(passed={"obs-stale"}, vitals={(1, "a"): [b"\xff", np.float32(0.5), -np.inf]})
    say.bug("grad-cut", ("a.py", 3), "é")
    sent = [say, Program("a", [], cells={1: ""}), Counter("aab")]
    assert wire.loads(wire.dumps(sent)) == sent
    assert list(map(type, wire.loads(wire.dumps(sent)))) == list(map(type, sent))
    assert wire.loads(wire.dumps(np.ones((0, 2), np.uint8))).shape == (0, 2)
    with pytest.raises(TypeError):
        wire.dumps(multiprocessing)
    for name in ("subprocess:Popen", "rlcourse.doctor.examination:examine"):
        with pytest.raises(TypeError):
            wire.loads(json.dumps({name: []}).encode())
