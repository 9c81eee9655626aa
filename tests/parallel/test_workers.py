"""Workers on processes and on threads, and what happens when one of them goes wrong."""

import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial

import psutil
import pytest

import rlcourse
from rlcourse.parallel import starting
from rlcourse.parallel.workers import start_workers

PATIENCE = 180  # a guard against a hang, not a measure of speed
posix = pytest.mark.skipif(os.name != "posix", reason="sends signals to a process group")


def make_work():
    def work(number, marker):  # nested, so that a worker need not import this file, and torch
        try:
            request = yield
            while True:
                if request == "raise":
                    raise KeyError("no such room")
                if request == "exit":
                    os._exit(3)
                if request == "hang":
                    time.sleep(1000)
                request = yield os.getpid(), request
        finally:
            (marker / str(number)).touch()

    return work


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts two workers. "spawn" is the local backend as it is off Linux."""

    def start(backend):
        if backend == "spawn":
            monkeypatch.setattr(starting, "FORK", False)
        work = partial(make_work(), marker=tmp_path)
        return start_workers(backend.replace("spawn", "local"), 2, work)

    return start


@pytest.mark.parametrize("backend", ["local", "spawn", "threads"])
def test_workers_answer_and_are_closed(backend, start, tmp_path):
    threads = threading.active_count()
    with start(backend) as workers:
        with pytest.raises(TimeoutError):
            workers.answer(timeout=0)
        workers.ask(0, "a" * 10**6)
        workers.ask(1, "b")
        answers = dict(workers.answer() for _ in range(2))
    assert [answers[0][1], answers[1][1]] == ["a" * 10**6, "b"]
    others = {pid for pid, _ in answers.values()} - {os.getpid()}
    assert len(others) == (0 if backend == "threads" else 2)
    assert not any(map(psutil.pid_exists, others))
    assert threading.active_count() <= threads
    assert (tmp_path / "0").exists() and (tmp_path / "1").exists()


@pytest.mark.parametrize(
    ("backend", "request_", "words"),
    [
        ("local", "raise", "Worker 1 raised KeyError: 'no such room'"),
        ("threads", "raise", "Worker 1 raised KeyError: 'no such room'"),
        ("local", "exit", "Worker 1 exited with status 3"),
        ("spawn", "exit", "Worker 1 exited with status 3"),
    ],
)
def test_a_failure_is_told_while_another_worker_hangs(backend, request_, words, start):
    with pytest.raises(rlcourse.WorkerError, match=words), start(backend) as workers:
        workers.ask(0, "fine" if backend == "threads" else "hang")
        workers.ask(1, request_)
        for _ in range(2):
            workers.answer(PATIENCE)
    assert running_workers(psutil.Process()) == []


PRINTERS = """
import os, sys
from rlcourse.parallel import starting
from rlcourse.parallel.workers import start_workers

def work(number, stream=sys.argv[1]):
    while (text := (yield)) != "crash":
        print(text, end="", file=getattr(sys, stream))
    os._exit(3)

starting.FORK &= "spawn" not in sys.argv
with start_workers("local", 2, work) as workers:
    for number, text in [(0, "ze"), (1, "one\\n"), (0, "ro\\n"), (0, "unfinished")]:
        workers.ask(number, text)
        workers.answer()
    workers.ask(1, "crash")
"""


@pytest.mark.parametrize(
    ("words", "unbuffered"),
    [("stdout", "1"), ("stdout", ""), ("stderr", "1"), ("stdout spawn", "1")],
)
def test_workers_print_whole_lines_and_a_crash_loses_none(words, unbuffered):
    done = subprocess.run(
        [sys.executable, "-c", PRINTERS, *words.split()],
        env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
        capture_output=True,
        timeout=PATIENCE,
    )
    assert (done.stdout, done.stderr.splitlines()) == (b"", [b"one", b"zero", b"unfinished"])


def test_what_cannot_be_sent_is_refused():
    lock = threading.Lock()
    with pytest.raises(rlcourse.UsageError, match="Cannot send your env or rules to a worker"):
        rlcourse.train("a3c", value_loss=lambda value, target: lock)


def running_workers(parent):
    def running(words):
        return [p for p in parent.children() if alive(p) and words in " ".join(p.cmdline())]

    forked = [p for server in running("forkserver") for p in server.children() if alive(p)]
    return running("spawn_main") + forked


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


ENV = """
import os, pathlib, gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv

class Marked(CartPoleEnv):
    count = 0

    def step(self, action):
        self.count += 1
        if self.count == 200:
            print("an env that prints")
            pathlib.Path(f"busy-{os.getpid()}").touch()
        return super().step(action)

gym.register("Marked-v0", Marked, max_episode_steps=50)
"""


@pytest.fixture
def command(tmp_path):
    """Starts `rlcourse train`, and gives it and all its processes once two are well under way."""
    family = []

    def start(*args):
        (tmp_path / "marked.py").write_text(ENV)
        words = "--env marked:Marked-v0 --steps 1e9 --workers 2 --rollout-steps 16 --out run --json"
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "rlcourse", "train", *args, *words.split()],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            # A shell's background job starts with Ctrl-C ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        )
        family.append(psutil.Process(process.pid))
        wait_until(lambda: len(list(tmp_path.glob("busy-*"))) == 2 or process.poll() is not None)
        family.extend(family[0].children(recursive=True))
        return process, family

    yield start
    for process in filter(alive, family):
        process.kill()


@posix
@pytest.mark.parametrize("args", [("a3c",), ("a3c", "--mode", "hogwild"), ("trpo",)])
def test_a_killed_worker_is_named_and_the_run_is_saved(command, args):
    process, family = command(*args)
    running_workers(family[0])[0].kill()
    out, errors = process.communicate(timeout=PATIENCE)
    assert (process.returncode, out) == (2, "")
    (line,) = {x for x in errors.splitlines() if " to go" not in x} - {"an env that prints"}
    assert "was killed by signal 9" in line and "The run so far is saved in run." in line
    run = rlcourse.load("run")
    assert run.stopped == "failed" and len(run.tables["updates"]["step"]) > 1
    wait_until(lambda: not any(map(alive, family)))


@posix
@pytest.mark.parametrize("args", [("a3c", "--mode", "data"), ("trpo",)])
def test_ctrl_c_keeps_the_run_and_leaves_no_process(command, args):
    process, family = command(*args)
    os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    out, errors = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0 and out.startswith("{") and "Traceback" not in errors
    assert rlcourse.load("run").stopped == "interrupted"
    wait_until(lambda: not any(map(alive, family)))


@posix
def test_workers_do_not_outlive_a_killed_parent(command):
    process, family = command("a3c", "--mode", "hogwild")
    assert len(running_workers(family[0])) == 2
    process.kill()
    process.communicate(timeout=PATIENCE)
    wait_until(lambda: not any(map(alive, family)))


def test_a_script_needs_no_guard_and_may_bring_its_own_env_and_rules(tmp_path):
    (tmp_path / "script.py").write_text(f"""{ENV}
import rlcourse
from rlcourse.course.source import Source

print("started")
gym.register("ByName-v0", "__main__:Marked", max_episode_steps=5)
answer = Source("def loss(value, target):\\n    return value.sum() * 0 + 7", "mine.py").load("loss")
run = rlcourse.train("a3c", env="ByName-v0", workers=1, steps=100, value_loss=answer)
print(run.tables["updates"]["value_loss"][0], run.tables["episodes"]["length"].max())
""")
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, timeout=PATIENCE)
    assert done.stdout.split() == [b"started", b"7.0", b"5"], done.stderr
