"""A watch changes nothing, leaves nothing, and claims nothing that it did not see."""

import copy
import random
import runpy
import sys
import threading

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn
from torch.optim import optimizer as optimizers

import rlcourse
from benchmarks.doctor import PATIENTS, watched
from rlcourse import doctor
from rlcourse.bugs.kinds import NEED_TWINS
from rlcourse.doctor import watching
from rlcourse.doctor.catalogue import KINDS
from rlcourse.doctor.probe import torch_internals
from rlcourse.doctor.probe.observers import ledger, tape
from rlcourse.doctor.probe.rules.probs_as_logits import Logits


def q_learning(steps=150, sync=20, device="cpu", env=None, reduce=lambda q: q.max(1).values):
    torch.manual_seed(0)
    env, rng = env or gym.make("CartPole-v1", max_episode_steps=15), np.random.default_rng(0)
    net = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2)).to(device)
    target, optimizer, rows = copy.deepcopy(net), torch.optim.Adam(net.parameters(), 0.01), []
    obs, _ = env.reset(seed=0)
    for step in range(steps):
        best = int(net(torch.tensor(obs, device=device)).argmax())
        action = best if rng.random() < 0.5 else int(rng.integers(2))
        after, reward, terminated, truncated, _ = env.step(action)
        rows.append((obs, action, np.float32(reward), after, terminated))
        obs = env.reset()[0] if terminated or truncated else after
        if step >= 40:
            batch = zip(*(rows[i] for i in rng.integers(len(rows), size=16)), strict=True)
            s, a, r, s2, end = (torch.tensor(np.array(column), device=device) for column in batch)
            with torch.no_grad():
                y = r + 0.9 * ~end * reduce(target(s2))
            optimizer.zero_grad()
            nn.functional.mse_loss(net(s).gather(1, a[:, None])[:, 0], y).backward()
            optimizer.step()
        if step % sync == sync - 1:
            target.load_state_dict(net.state_dict())


def all_weights_and_random_state(train):
    """After every optimizer step, so that no script needs to hand over its networks."""
    seen = []

    def keep(optimizer, *_):
        seen.extend(p.detach().clone() for g in optimizer.param_groups for p in g["params"])

    with optimizers.register_optimizer_step_post_hook(keep):
        random.seed(0), np.random.seed(0)
        train()
    draws = random.random(), np.random.random(), torch.rand(()).item()
    return torch.cat([weight.flatten() for weight in seen]), draws


@pytest.mark.parametrize("script", sorted(PATIENTS.glob("*.py")), ids=lambda path: path.stem)
def test_the_weights_are_bit_identical(script, monkeypatch):
    monkeypatch.setattr(sys, "argv", [str(script)])
    train = lambda: runpy.run_path(str(script), run_name="__main__")  # noqa: E731
    weights, draws = all_weights_and_random_state(train)
    with doctor.watch():
        watched_weights, watched_draws = all_weights_and_random_state(train)
    assert torch.equal(weights, watched_weights) and draws == watched_draws


def hooked_things():
    owners = (nn.Module, torch.Tensor, torch.optim.Optimizer, gym.Env, gym.Wrapper)
    owners += (gym.vector.VectorEnv, gym.vector.SyncVectorEnv, gym.wrappers.TimeLimit)
    return (
        [dict(vars(owner)) for owner in owners],
        (torch.autograd.backward, torch.autograd.grad, torch._C._len_torch_function_stack()),
        (len(optimizers._global_optimizer_pre_hooks), len(optimizers._global_optimizer_post_hooks)),
    )


def test_every_hook_is_removed_also_after_an_error():
    q_learning(45)
    before = hooked_things()
    with pytest.raises(ZeroDivisionError), doctor.watch() as report:

        class Late(gym.Wrapper):
            def step(self, action):
                return self.env.step(action)

        assert hooked_things() != before
        q_learning(env=Late(gym.make("CartPole-v1")), reduce=lambda q: q.max())
        1 / 0  # noqa: B018
    assert hooked_things() == before and not hasattr(Late.step, "__wrapped__")
    assert report.bugs == ["wrong-axis"] and report.stopped == "crashed"


def test_each_kind_gets_one_verdict(device):
    with doctor.watch() as report:
        q_learning(device=device)
    assert sorted([*report.checked, *report.not_checked, *report.cannot_apply]) == sorted(KINDS)
    assert report.ok
    assert {"target-stale", "obs-stale", "max-for-taken-action"} <= set(report.checked)
    assert all("twin runs" in report.not_checked[kind] for kind in NEED_TWINS)
    with pytest.raises(TypeError, match=r"report\.ok"):
        bool(report)


def test_nothing_is_fine_before_learning_starts():
    with doctor.watch() as report:
        q_learning(steps=39)
    assert report.checked == [] and not report.ok
    assert repr(report).startswith("Nothing was checked: learning had not started.\n")


def test_a_target_is_stale_only_if_the_whole_run_never_updates_it(monkeypatch):
    with doctor.watch() as short:
        q_learning(steps=300, sync=10**6)
    assert "period may be longer" in short.not_checked["target-stale"]
    monkeypatch.setattr(watching, "WHOLE_RUN", 250)
    with doctor.watch() as whole:
        q_learning(steps=300, sync=10**6)
    assert whole.bugs == ["target-stale"]


def test_a_fault_in_a_rule_spares_the_script_and_is_no_clean_bill(monkeypatch):
    def broken(self, nodes):
        self.say.fine("probs-as-logits")
        raise KeyError("odd")

    monkeypatch.setattr(Logits, "computed", broken)
    with doctor.watch() as report:
        q_learning()
    assert "could not follow" in report.not_checked["probs-as-logits"]
    assert "obs-stale" in report.checked


def test_the_scripts_own_modes_and_other_threads_are_left_alone():
    with doctor.watch() as report:
        with torch.device("meta"):
            assert torch.ones(1).is_meta
        thread = threading.Thread(target=q_learning)
        thread.start(), thread.join()
        with torch.device("cpu"):
            q_learning(steps=100)
        assert torch.ones(1).is_cpu
    assert "100 env steps" in report.summary and report.ok


def test_one_watch_at_a_time():
    with doctor.watch(), pytest.raises(rlcourse.UsageError, match="already"), doctor.watch():
        pass


def test_what_is_kept_stops_growing(monkeypatch):
    watchers = []
    monkeypatch.setattr(ledger, "GENERATION", 100)
    monkeypatch.setattr(
        watching, "Watcher", lambda w=watching.Watcher: watchers.append(w()) or watchers[0]
    )
    with doctor.watch():
        q_learning(steps=60)
        env, net = gym.make("CartPole-v1"), nn.Linear(4, 2)
        for _ in range(600):
            copy.deepcopy(net)(torch.tensor(env.reset()[0])).sum().backward()
            torch.optim.SGD(net.parameters()).step()
    watcher = watchers[0]
    assert len(watcher.ledger._visits) + len(watcher.ledger._older) <= 200
    assert len(watcher.weights.all) < 100 and len(watcher.weights.networks) < 50


def test_a_graph_too_long_for_the_tape_is_no_cut(monkeypatch):
    monkeypatch.setattr(tape, "MAX_NODES", 300)
    assert watched(PATIENTS / "reinforce.py").ok


def test_the_users_code_stays_text(tmp_path):
    (script := tmp_path / "<b>.py").write_text("x = '<script>$a$\x1b[2J'\n")
    finding = doctor.Finding("obs-stale", "bug", str(script), 1, "e", "f", "01")
    page = doctor.Diagnosis([finding])._repr_html_()
    assert "&lt;script&gt;" in page and "<b>" not in page and "\x1b" not in page


def test_a_torch_that_lacks_a_private_name_is_refused_at_the_start(monkeypatch):
    monkeypatch.delattr(torch._C, "_pop_torch_function_stack")
    with pytest.raises(rlcourse.UsageError, match=r"needs torch\._C\._pop_torch_function_stack"):
        runpy.run_path(torch_internals.__file__)
