"""A sweep resumes when the user's code is as it was, and only then."""

import importlib
import json
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import gymnasium as gym
import pytest

import rlcourse
from rlcourse import UsageError
from rlcourse.algos import gail
from rlcourse.cli import main
from tests.sweeps.test_sweep import FIXTURE, FLAGS, TINY, in_process  # noqa: F401

ENV = """
import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv
import pay

class Paid(CartPoleEnv):
    made = 0

    def __init__(self):
        super().__init__()
        Paid.made += 1

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, pay.REWARD, *rest

gym.register("Paid-v0", "paid:Paid", max_episode_steps=2)
"""
RULES = """
import torch
from rlcourse.algos import ppo
SCALE, WEIGHTS = 0.5, [0.5]
def half(loss): return loss * torch.tensor(SCALE)
def plain(*tensors): return half(ppo.clipped_loss(*tensors))
def reads_a_list(*tensors): return ppo.clipped_loss(*tensors) * WEIGHTS[0]
"""
on_3_11 = pytest.mark.skipif(sys.version_info >= (3, 12), reason="the fixture hashes bytecode")


@pytest.fixture(autouse=True)
def modules(tmp_path, monkeypatch):
    Path("paid.py").write_text(ENV)
    Path("pay.py").write_text("REWARD = 1.0")
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for name in ("paid", "pay"):
        sys.modules.pop(name, None)
    for name in ("Paid-v0", "Short-v0"):
        gym.registry.pop(name, None)


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock")
    return {path: path.read_bytes() for path in files}


def rule(name, source=RULES):
    exec(source, cell := {"__name__": "__main__"})
    return cell[name]


def sweep(**keywords):
    return rlcourse.sweep("ppo", **{"seeds": 1, "out": "s", "jobs": 1} | TINY | keywords)


def refused(words, **keywords):
    before = contents("s")
    with pytest.raises(UsageError, match=words):
        sweep(**keywords)
    assert contents("s") == before


@pytest.mark.usefixtures("in_process")
class TestTheFolder:
    def test_a_moved_project_resumes_in_a_new_process_until_a_helper_is_edited(self, capsys):
        line = f"sweep ppo --seeds 1 --env paid:Paid-v0 --json {FLAGS}".split()
        assert (main(line), main(line)) == (0, 0)
        assert json.loads(capsys.readouterr().out.splitlines()[1])["jobs"][0]["resumed"]
        shutil.copytree(".", "moved", ignore=shutil.ignore_patterns("moved"))
        again = subprocess.check_output([sys.executable, "-m", "rlcourse", *line], cwd="moved")
        assert json.loads(again)["jobs"][0]["resumed"]

        Path("pay.py").write_text("REWARD = 10.0")
        before = contents("runs")
        assert main(line) == 2
        assert "another env (changed: the module pay)" in capsys.readouterr().err
        assert contents("runs") == before

    def test_a_changed_value_is_named_and_undoing_it_resumes(self):
        loss = rule("reads_a_list")
        sweep(policy_loss=loss)
        loss.__globals__["WEIGHTS"][0] = 2
        refused(r"another policy_loss \(changed: WEIGHTS\)", policy_loss=loss)
        assert sweep(policy_loss=rule("reads_a_list")).jobs[0].resumed

    def test_each_env_of_a_grid_is_held_to_its_own_runs(self):
        sweep(grid={"env": ["paid:Paid-v0"]})
        Path("pay.py").write_text("REWARD = 10.0")
        assert sweep(grid={"env": ["CartPole-v1"]}).runs
        refused("the module pay", grid={"env": ["CartPole-v1", "paid:Paid-v0"]})
        Path("pay.py").write_text("REWARD = 1.0  # as it was")
        assert all(j.resumed for j in sweep(grid={"env": ["CartPole-v1", "paid:Paid-v0"]}).jobs)

    def test_a_value_that_cannot_be_compared_is_never_taken_for_the_same(self, capsys):
        loss = rule("plain", RULES.replace("torch.tensor(SCALE)", "next(FADING)"))
        loss.__globals__["FADING"] = (1 / n for n in range(1, 99))
        assert sweep(policy_loss=loss).runs
        assert "cannot be resumed: FADING" in capsys.readouterr().err
        refused("FADING cannot be pickled", policy_loss=loss)

    def test_runs_on_an_env_of_the_users_need_their_record(self):
        gym.register("Short-v0", gym.spec("CartPole-v1").entry_point, max_episode_steps=3)
        sweep(env="Short-v0")
        Path("s/sweep.json").unlink()
        refused("to tell that Short-v0 is unchanged", env="Short-v0")

    @on_3_11
    def test_format_1_resumes_a_rule_that_it_told_apart(self):
        shutil.copytree(FIXTURE.with_name("sweep-1-rule"), "s")
        refused("policy_loss", policy_loss=rule("plain", RULES.replace("0.5,", "2,")))
        for _ in range(2):
            assert sweep(policy_loss=rule("plain")).jobs[0].resumed
        assert json.loads(Path("s/sweep.json").read_text())["format"] == 2

    @on_3_11
    def test_format_1_does_not_vouch_for_what_it_left_out(self):
        shutil.copytree(FIXTURE.with_name("sweep-1-rule"), "s")
        record = json.loads(Path("s/sweep.json").read_text())
        record["rules"]["policy_loss"]["hash"] = "f10312e65d1954d9"  # what it gave reads_a_list
        Path("s/sweep.json").write_text(json.dumps(record))
        refused("to tell that policy_loss is unchanged", policy_loss=rule("reads_a_list"))

    def test_format_1_knows_a_rule_of_ours_by_name_after_an_upgrade_rewrote_it(self):
        shutil.copytree(FIXTURE.with_name("sweep-1-rule"), "s")
        record = json.loads(Path("s/sweep.json").read_text())
        record["rules"] = {"value_loss": {"name": "rlcourse.old.imitation_reward", "hash": "0"}}
        Path("s/sweep.json").write_text(json.dumps(record))
        for other in (gail.clip_weights, partial(gail.imitation_reward, 1)):
            refused("to tell that value_loss is unchanged", value_loss=other)
        assert sweep(value_loss=gail.imitation_reward).jobs[0].resumed

    def test_format_2_resumes(self):
        shutil.copytree(FIXTURE.with_name("sweep-2"), "s")
        assert sweep(env="paid:Paid-v0").jobs[0].resumed


def test_a_worker_does_not_train_on_other_values_than_the_caller_has():
    assert sweep(env="paid:Paid-v0").jobs[0].eval_return == 2
    sys.modules["pay"].REWARD = 10.0
    refused("pay.REWARD", env="paid:Paid-v0")
    (job,) = sweep(env="paid:Paid-v0", out=None).failed
    assert "differs in pay.REWARD" in job.error
    assert job.error.endswith("functools.partial")


def test_a_factory_may_use_an_id_that_only_the_caller_has_registered():
    gym.register("Short-v0", gym.spec("CartPole-v1").entry_point, max_episode_steps=3)
    factory = rule("make", "import gymnasium\ndef make(): return gymnasium.make('Short-v0')")
    assert sweep(env=factory).jobs[0].eval_return == 3


def test_a_sweep_does_not_itself_change_what_a_cells_env_reads():
    cell = "import gymnasium, random\nRNG = random.Random(0)\n"
    cell += "def make(): return RNG.random() and gymnasium.make('CartPole-v1')"
    gym.register("Short-v0", rule("make", cell))
    assert [sweep(env="Short-v0").jobs[0].resumed for _ in range(2)] == [False, True]


def test_a_notebook_resumes_when_its_cells_are_run_again(kernel):
    cell = f"import rlcourse\n{RULES}"
    call = f"rlcourse.sweep('ppo', seeds=1, out='s', policy_loss=reads_a_list, **{TINY})"
    kernel.ok(cell)
    assert "1 of 1" in kernel.ok(call)
    kernel.ok("WEIGHTS[0] = 2")
    assert "changed: WEIGHTS" in kernel.run(call).text
    kernel.ok(f"# a comment\n{cell}")
    assert kernel.ok(f"print({call}.jobs[0].resumed)").strip() == "True"


def test_a_modules_constant_may_reach_a_worker_both_in_a_closure_and_by_import():
    closure = "def make(): return lambda *tensors: plain(*tensors) * K * k()"
    Path("pay.py").write_text(f"{RULES}K = 2\ndef k(): return K\n{closure}")
    assert sweep(policy_loss=importlib.import_module("pay").make()).failed == []
