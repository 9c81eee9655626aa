import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest

import rlcourse
from rlcourse import UsageError
from rlcourse.algos import ppo
from rlcourse.cli import main
from rlcourse.parallel import pool
from rlcourse.runs.weights import to_arrays
from rlcourse.sweeps.result import Job
from rlcourse.sweeps.runner import sweep as sweep_function
from tests.parallel.test_workers import running_workers

TINY = {"steps": 32, "num_envs": 2, "rollout_steps": 16, "hidden": (4,)}
FLAGS = "--steps 32 --num-envs 2 --rollout-steps 16 --hidden 4"
FIXTURE = Path(__file__).parents[1] / "fixtures" / "sweep-1"

# Seed 2 waits inside its env for as long as the file `hold` exists.
HELD_ENV = """
import pathlib, time
import gymnasium as gym, torch

def make():
    print("an env that prints")
    while torch.initial_seed() == 2 and pathlib.Path("hold").exists():
        pathlib.Path("held").touch()
        time.sleep(0.05)
    return gym.make("CartPole-v1")

gym.register("Held-v0", make)
"""


def numbers(run):
    weights = {name: array.tolist() for name, array in to_arrays(run.agent).items()}
    tables = {
        name: {k: np.nan_to_num(v).tolist() for k, v in t.items()} for name, t in run.tables.items()
    }
    return run.config, weights, tables


def stamps(folder):
    return {p: (p.stat().st_ino, p.stat().st_mtime_ns) for p in Path(folder).glob("*/*")}


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def living(processes):
    found = []
    for process in processes:
        with contextlib.suppress(psutil.Error):
            found += [process] * (process.is_running() and process.status() != "zombie")
    return found


@pytest.fixture
def in_process(monkeypatch):
    """For tests of the folder alone: no worker has to import torch. Lists what was trained."""
    trained = []

    def call_each(function, tasks, *how):
        for index, task in enumerate(tasks):
            trained.append(task)
            try:
                yield index, function(task)
            except ArithmeticError as error:
                yield index, pool.Failed(*pool.Failure.of(error))

    monkeypatch.setattr("rlcourse.sweeps.runner.call_each", call_each)
    monkeypatch.setattr("sys.path", list(sys.path))
    return trained


def test_a_sweep_gives_the_runs_that_train_gives_and_leaves_nothing(monkeypatch):
    calls = []

    def fading_loss(*arguments):  # what it keeps must not reach the worker's next run
        calls.append(1)
        return ppo.clipped_loss(*arguments) / len(calls)

    spec = gym.envs.registration.EnvSpec("Own-v0", lambda: gym.make("CartPole-v1"))
    monkeypatch.setitem(gym.registry, spec.id, spec)
    keywords = {"env": "Own-v0", "policy_loss": fading_loss, **TINY}
    result = rlcourse.sweep("ppo", seeds=[3, 5], grid={"gamma": [0.5, 0.9]}, jobs=2, **keywords)

    places = [(job.settings["gamma"], job.seed) for job in result.jobs]
    assert places == [(0.5, 3), (0.5, 5), (0.9, 3), (0.9, 5)]
    for job in result.jobs:
        calls.clear()
        alone = rlcourse.train("ppo", seed=job.seed, **job.settings, **keywords)
        assert numbers(job.run) == numbers(alone)
        assert job.eval_return == alone.evaluate().mean
    assert [line.split()[:4] for line in str(result).splitlines()][1:] == [
        ["0.5", "2", "of", "2"],
        ["0.9", "2", "of", "2"],
    ]
    assert not list(Path().iterdir())
    assert running_workers(psutil.Process()) == []


def test_a_run_that_raises_or_kills_its_worker_fails_alone():
    def train(seed):
        if seed == 1:
            raise KeyError("no such thing")
        if seed == 3:
            os._exit(7)
        run = rlcourse.train("ppo", seed=seed, **TINY)
        run.device = str(os.getpid())
        run.stopped = "failed" if seed == 5 else run.stopped
        return run

    result = sweep_function(train, range(6), jobs=1)
    assert [job.status for job in result.jobs] == ["finished", "failed"] * 3
    raised, died, cut_short = result.failed
    assert raised.error == "KeyError: 'no such thing'"
    assert "in train" in raised.traceback
    assert "status 7" in died.error
    assert "stopped early" in cut_short.error
    first, second, third = (run.device for run in result.runs)
    assert first == second != third  # a worker is kept until it dies


@pytest.mark.parametrize("algo", ["a3c", "trpo"])
def test_workers_inside_workers(algo, monkeypatch):
    started, start = [], pool.Processes.start
    monkeypatch.setattr(pool.Processes, "start", lambda *a: (started.append(a[1]), start(*a)))
    monkeypatch.setattr(pool, "usable_cores", lambda: 3)
    result = rlcourse.sweep(algo, seeds=2 if algo == "trpo" else 1, workers=2, **TINY)
    assert [job.error for job in result.jobs if not job.run] == []
    assert started == [0]  # three cores hold one run of two workers


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
def test_the_command_resumes_after_ctrl_c_and_after_a_kill(capsys, in_process):
    Path("held_env.py").write_text(HELD_ENV)
    Path("hold").touch()
    line = f"sweep ppo --env held_env:Held-v0 --jobs 1 --json {FLAGS} --seeds 2"

    @contextlib.contextmanager
    def held_sweep(first_seed):
        Path("held").unlink(missing_ok=True)
        command = [sys.executable, "-m", "rlcourse", *line.split(), "--first-seed", first_seed]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, start_new_session=True, **pipes) as process:
            try:
                wait_for(lambda: Path("held").exists() or process.poll() is not None)
                family = psutil.Process(process.pid).children(recursive=True)
                yield process
            finally:
                process.kill()
        wait_for(lambda: not living(family))

    with held_sweep("1") as process:
        os.killpg(process.pid, signal.SIGINT)
        out, err = process.communicate(timeout=120)
    record = json.loads(out)
    assert (process.returncode, "same command" in err, "Traceback" in err) == (130, True, False)
    assert [job["status"] for job in record["jobs"]] == ["finished", "waiting"]

    line = line.replace("--seeds 2", "--seeds 3")
    with held_sweep("0"):  # and killed at the end of this block
        assert main(line.split()) == 2
        assert "Another sweep is running" in capsys.readouterr().err
    before = {k: x for k, x in stamps(record["sweep"]).items() if k.parent.name != ".running"}
    assert {path.parent.name for path in before} == {"seed0", "seed1"}

    Path("hold").unlink()
    assert main(line.split()) == 0
    assert json.loads(capsys.readouterr().out)["finished"] == 3
    assert in_process == [{"seed": 2}]
    assert before.items() < stamps(record["sweep"]).items()


def test_more_seeds_and_values_extend_a_sweep(in_process):
    first = rlcourse.sweep("ppo", seeds=1, grid={"clip": [0.1], "lam": [1]}, out="s", **TINY)
    before = stamps("s")
    grid = {"lam": [1.0], "clip": [0.1, 0.2]}
    again = rlcourse.sweep("ppo", seeds=2, grid=grid, out="s", gamma=0.99, **TINY)
    assert [job.resumed for job in again.jobs] == [True, False, False, False]
    assert len(in_process) == 4
    assert before.items() < stamps("s").items()
    assert again.jobs[0].eval_return == first.jobs[0].eval_return
    assert again.jobs[3].folder == Path("s/clip-0.2_lam-1.0_seed1")
    assert numbers(rlcourse.load(again.jobs[3].folder)) == numbers(again.runs[3])


def scaled_loss(scale):
    return lambda *arguments: ppo.clipped_loss(*arguments) * scale


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"steps": 64}, "steps 32, not 64"),
        ({"steps": 64, "seeds": [9]}, "steps 32, not 64"),
        ({"algo": "a2c", "policy_loss": None}, "algorithm ppo, not a2c"),
        ({"grid": {"clip": [0.2, 0.3]}}, "no run of this grid"),
        ({"policy_loss": scaled_loss(3)}, "another policy_loss"),
        ({"policy_loss": None}, "another policy_loss"),
    ],
)
def test_another_sweep_in_the_folder_is_refused(in_process, change, words):
    request = {"algo": "ppo", "seeds": 1, "out": "s", "policy_loss": scaled_loss(2), **TINY}
    rlcourse.sweep(**request)
    assert rlcourse.sweep(**request | {"policy_loss": scaled_loss(2)}).jobs[0].resumed
    before = stamps("s"), Path("s/sweep.json").read_text()
    with pytest.raises(UsageError, match=words):
        rlcourse.sweep(**{k: v for k, v in (request | change).items() if v is not None})
    assert (stamps("s"), Path("s/sweep.json").read_text()) == before


def test_runs_alone_are_adopted_and_unfinished_ones_set_aside(in_process):
    runs = [rlcourse.train("ppo", seed=seed, out=f"s/seed{seed}", **TINY) for seed in range(3)]
    records = [json.loads(Path(f"s/seed{seed}/run.json").read_text()) for seed in range(2)]
    del records[0]["config"]["lam"]  # as if an earlier release had no such setting
    records[1]["stopped"] = "interrupted"
    for seed, record in enumerate(records):
        Path(f"s/seed{seed}/run.json").write_text(json.dumps(record))
    Path("s/seed2/weights.safetensors").write_bytes(b"")
    Path("s/.seed3.0123abcd.tmp").mkdir()

    with pytest.raises(UsageError, match=r"seed0 has lam 0\.98, not 0\.5"):
        rlcourse.sweep("ppo", seeds=3, out="s", lam=0.5, **TINY)
    with pytest.raises(UsageError, match="another policy_loss"):
        rlcourse.sweep("ppo", seeds=3, out="s", policy_loss=scaled_loss(2), **TINY)
    result = rlcourse.sweep("ppo", seeds=3, out="s", **TINY)
    assert in_process == [{"seed": 1}, {"seed": 2}]
    assert [job.eval_return for job in result.jobs] == [run.evaluate().mean for run in runs]
    hidden = {path.name for path in Path("s").glob(".*")} - {".lock"}
    assert hidden == {".unfinished", ".unfinished-2"}


def test_format_1_resumes_and_a_newer_or_damaged_record_is_refused(in_process):
    shutil.copytree(FIXTURE, "s")
    resume = partial(rlcourse.sweep, "ppo", seeds=1, grid={"clip": [0.1]}, out="s", **TINY)
    stored = json.loads(Path("s/sweep.json").read_text())
    assert resume().jobs[0].eval_return == stored["jobs"]["clip-0.1_seed0"]["eval_return"]
    assert in_process == []
    for text, words in [('{"format": 3}', "Upgrade"), ("{", "damaged"), ("[]", "damaged")]:
        Path("s/sweep.json").write_text(text)
        with pytest.raises(UsageError, match=words):
            resume()


def test_the_command_reports_failures_tries_them_again_and_plots(in_process, capsys, monkeypatch):
    def train(algo, **settings):
        if settings["learning_rate"] > 1:
            raise rlcourse.NonFiniteError("Training stopped")
        return real(algo, **settings)

    real = rlcourse.train
    monkeypatch.setattr("rlcourse.algos.train", train)
    line = f"sweep ppo --seeds 2 --grid learning-rate=1e-3,5 anneal=False --out s {FLAGS}"
    assert main([*line.split(), "--json"]) == 1
    record = json.loads(capsys.readouterr().out)
    assert (record["finished"], record["failed"]) == (2, 2)
    assert record["jobs"][0]["settings"] == {"learning_rate": 0.001, "anneal": False}
    assert rlcourse.load(record["jobs"][1]["run"]).config["seed"] == 1
    stored = json.loads(Path("s/sweep.json").read_text())["jobs"]
    assert [job["status"] for job in stored.values()] == ["finished"] * 2 + ["failed"] * 2

    assert main(line.split()) == 1
    assert "seed1 failed: NonFiniteError" in capsys.readouterr().out
    assert [task["learning_rate"] for task in in_process[4:]] == [5, 5]
    assert main(["plot", "s"]) == 0
    assert Path("s/plot.png").exists()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--seeds 0", "at least 1"),
        ("--seeds 2001", "at most 2,000 runs"),
        ("--seeds 1001 --grid clip=0.1,0.2", "at most 2,000 runs"),
        ("--seeds 1 --first-seed -1", "at least 0"),
        ("--seeds 1 --jobs 0", "from 1 to 64"),
        ("--seeds 1 --grid gamma=0.9,2", "gamma must be at most 1"),
        ("--seeds 1 --grid gamma=0.9,high", "finite number"),
        ("--seeds 1 --grid gamma=1,1.0", "would run twice"),
        ("--seeds 1 --grid gama=1", "Did you mean 'gamma'"),
        ("--seeds 1 --grid gamma", "NAME=V1,V2"),
        ("--seeds 1 --grid gamma=1 --grid gamma=0", "twice"),
        ("--seeds 1 --grid gamma=1 --gamma 1", "Give it once"),
        ("--seeds 1 --grid seed=1,2", "as seeds"),
        ("--seeds 1 --grid env=CartPole-v1,CartPool-v1", "Unknown env"),
        ("--seeds 1 --device gpu", "Unknown device"),
        ("--seeds 1 --backend threads", "Unknown backend"),
        ("--seeds 1 --address somewhere", "backend 'ray'"),
    ],
)
def test_a_bad_request_starts_nothing(in_process, capsys, flags, words):
    assert main(["sweep", "ppo", *flags.split()]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n"), in_process, list(Path().iterdir())) == ("", 1, [], [])
    assert words in err


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"seeds": []}, "nothing to sweep"),
        ({"seeds": [1, 1]}, "would run twice"),
        ({"seeds": 2.5}, "a count"),
        ({"seeds": 1, "seed": 1}, "not seed"),
        ({"seeds": 1, "observe": print}, "instrument"),
        ({"seeds": 1, "grid": {"env": "CartPole-v1"}}, "a list of values"),
        ({"seeds": 1, "out": FIXTURE / "clip-0.1_seed0"}, "a single run"),
        ({"seeds": 1, "out": FIXTURE / "sweep.json"}, "Cannot write"),
    ],
)
def test_a_bad_call_is_refused(keywords, words):
    with pytest.raises(UsageError, match=words):
        rlcourse.sweep("ppo", **keywords)


def test_the_table_keeps_envs_apart_and_shows_short_runs_and_nans(in_process):
    grid = {"env": ["CartPole-v1", "MountainCar-v0"]}
    result = rlcourse.sweep(
        "ppo", seeds=2, grid=grid, until=0, eval_every=32, **TINY | {"steps": 64}
    )
    head, pole, car = (" ".join(line.split()) for line in str(result).splitlines())
    assert head.endswith("best reached until steps")
    assert (pole.startswith("CartPole-v1 2 of 2"), pole.endswith(" 2 32 to 32")) == (True, True)
    assert car == "MountainCar-v0 2 of 2 0 -200.0 -200.0 -200.0 0 64 to 64"
    result.jobs[3].eval_return = float("nan")
    assert str(result).count("nan") == 3


def test_folder_names_are_safe_and_differ():
    envs = ["a/b", "a:b", "a-b", "../b", "x" * 300, "x" * 301]
    names = {Job({"env": env}, 0).name for env in envs}
    assert len(names) == len(envs)
    assert all(len(name) < 128 and not set(name) & set("/\\:") for name in names)
