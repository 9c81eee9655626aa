"""The instruments and the doctor reach the same verdicts on a simulated GPU as on the CPU."""

import contextlib
import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.distributions import Normal

import rlcourse
from rlcourse import debug, doctor
from rlcourse.algos import ppo
from rlcourse.core.targets import update_target
from rlcourse.lessons.a3c import planted
from rlcourse.parallel.gradients import move_gradients
from tests.devices.simulator import simulate
from tests.devices.tiny import ON_POLICY, train
from tests.doctor.test_watch import q_learning


@pytest.fixture(params=["cuda", "mps"])
def there(request):
    with simulate(request.param):
        yield request.param


def test_find_aliases_reads_no_values(gpu):
    rows = torch.zeros(4, 2, device="cuda")
    assert [alias.how for alias in debug.find_aliases(rows[:3], rows[2:])] == ["overlap"]
    assert debug.find_aliases(rows[:2], [rows[2:], rows.clone()]) == [] and not gpu.syncs


def test_snapshot(there):
    net = nn.Linear(2, 2).to(there)
    before = debug.snapshot(net)
    net.bias.data += 1
    assert isinstance(before, debug.Snapshot) and before.changed(net) == ["bias"]
    assert [row["status"] for row in before.diff(net).rows] == ["unchanged", "changed in place"]


@pytest.mark.parametrize(
    ("hand_over", "bugs"), [(move_gradients, []), (planted.version_b, ["double-counting"])]
)
def test_accumulation_check(there, hand_over, bugs):
    local, shared = (nn.Linear(2, 1).to(there) for _ in range(2))
    check, total = debug.AccumulationCheck(), [torch.zeros_like(p) for p in local.parameters()]
    for obs in torch.eye(2, device=there):
        local(obs).backward()
        check.add(local)
        hand_over(local, shared)
        total = [so_far + p.grad for so_far, p in zip(total, shared.parameters(), strict=True)]
        shared.zero_grad()
    report = check.report(total)
    assert report.checked and report.bugs == bugs


def test_gradient_flow(there):
    net = nn.Linear(2, 1, bias=False).to(there)
    out = net(torch.tensor([3.0, 4.0], device=there))
    report = debug.gradient_flow({"whole": out, "cut": out.detach()}, net)
    assert report.bugs == ["grad-cut"] and report.rows[0]["from whole"] == pytest.approx(5)


def test_check_estimator(there):
    mean = torch.zeros(1, device=there, requires_grad=True)

    def loss():
        return (Normal(mean, 0.1, validate_args=False).rsample([8]) - 1).square().mean()

    right = debug.check_estimator(loss, mean, lambda: (mean - 1).square(), draws=30)
    wrong = debug.check_estimator(loss, mean, torch.tensor([2.0], device=there), draws=30)
    assert right.ok and wrong.bugs and debug.plot_estimators({"right": right}).axes


@pytest.mark.parametrize(
    ("algo", "rules", "bugs"),
    [
        ("trpo", {}, []),
        ("ppo", {}, []),
        ("gail", {"epochs": 2}, []),
        ("ppo", {"old_log_probs": lambda *a: ppo.recorded_log_prob(*a) + 1}, ["ratio-not-one"]),
    ],
)
def test_kl_trace(algo, rules, bugs):
    here, there = debug.KLTrace(), debug.KLTrace()
    train(algo, "cpu", observe=here, **rules)
    with simulate("mps"):
        train(algo, "mps", observe=there, **rules)
        assert there.report().ok == (not bugs) and there.report().bugs == bugs
        np.testing.assert_allclose(there.table()["kl"], here.table()["kl"], atol=1e-5)


@pytest.mark.parametrize("algo", ["dqn", "sac", "maddpg"])
def test_target_audit(algo):
    with simulate("mps"):
        train(algo, "mps", observe=(audit := debug.TargetAudit()), tau=0.5, updates=2)
        report = audit.report()
    assert report.ok and [row["tau"] for row in report.rows] == pytest.approx(
        [0.5] * len(report.rows), abs=0.01
    )


def test_target_audit_in_a_loop_of_ones_own(there):
    online = nn.Linear(4, 4).to(there)
    target, optimizer = copy.deepcopy(online), torch.optim.SGD(online.parameters(), 0.1)
    audit = debug.TargetAudit(online=online, target=target)
    for _ in range(4):
        online(torch.ones(4, device=there)).sum().backward()
        optimizer.step()
        with audit.step():
            update_target(source=target, target=online, tau=0.5)
    assert audit.report().bugs == ["target-update-reversed"]


@pytest.mark.parametrize("period", [1, 30])
@pytest.mark.parametrize("block", [True, False])
def test_target_audit_waits_once_a_look_and_sees_what_it_sees_on_a_cpu(period, block):
    def audited(device):
        torch.manual_seed(0)
        online = nn.Linear(4, 4).to(device)
        target = copy.deepcopy(online).requires_grad_(False)
        optimizer = torch.optim.SGD(online.parameters(), 0.125)
        audit = debug.TargetAudit(online=online, target=target)
        for step in range(1, 271):
            with audit.step() if block else contextlib.nullcontext():
                online(torch.ones(4, device=device)).sum().backward()
                optimizer.step()
                if step % period == 0:
                    update_target(source=online, target=target, tau=0.5)
            if not block:
                audit.record()
        return audit

    with simulate("cuda") as gpu:
        audit = audited("cuda")
        assert gpu.syncs.total() == 270 * (3 if block else 1)
        assert audit.report().ok
        np.testing.assert_equal(audit.table(), audited("cpu").table())


def test_audit_values():
    def audit(device):
        run = train("a2c", device, gamma=0.1)

        def value(obs):  # a learner's function may answer with a tensor
            return torch.tensor(run.value(obs), device=device)

        return debug.audit_values((run.act, value), env=run.env, gamma=0.1, episodes=10).bias

    with simulate("mps"):
        bias = audit("mps")
    assert bias == pytest.approx(audit("cpu"), abs=1e-3)


def test_run_probes(there):
    def untrained(make_env, gamma, seed):
        return lambda obs: torch.tensor(0, device=there), lambda obs: torch.zeros(1, device=there)

    assert debug.run_probes(untrained).bugs == ["value-not-learned"]


def test_compare(gpu):
    settings = ON_POLICY | {"env": "CartPole-v1", "steps": 1, "rollout_steps": 40, "num_envs": 1}
    a, b = (rlcourse.train("a2c", device="cuda", seed=seed, **settings) for seed in (0, 1))
    assert debug.compare(a, b).outcome == "too-few"


@pytest.mark.parametrize(
    ("reduce", "bugs"), [(lambda q: q.max(1).values, []), (lambda q: q.max(), ["wrong-axis"])]
)
def test_the_doctors_watch(reduce, bugs):
    def verdicts(device):
        with doctor.watch() as report:
            q_learning(steps=64, sync=10, device=device, reduce=reduce)
        return report.bugs, report.checked, report.not_checked

    with simulate("mps"):
        found = verdicts("mps")
    assert found[0] == bugs and found == verdicts("cpu")


@pytest.mark.parametrize("algo", ["ppo", "sac"])
def test_the_doctors_watch_follows_the_courses_algorithms(algo):
    def verdicts(device):
        with doctor.watch() as report:
            train(algo, device)
        return report.bugs, report.checked, report.not_checked

    with simulate("mps"):
        found = verdicts("mps")
    assert found[1] and found == verdicts("cpu")


@pytest.mark.parametrize("algo", ["ppo", "dqn", "sac"])
def test_the_doctor_sees_through_the_shortcuts_and_changes_no_bit(algo):
    with doctor.watch() as brief:  # too short to learn how the observations are rescaled
        train(algo, "cpu")
    longer = {"steps": 1200, "num_envs": 1} | ({} if algo == "ppo" else {"warmup": 900})
    with doctor.watch() as report:
        watched = train(algo, "cpu", **longer)
    assert brief.bugs == report.bugs == [] and "obs-stale" in report.checked
    plain = train(algo, "cpu", **longer)
    torch.testing.assert_close(watched.agent.state_dict(), plain.agent.state_dict(), atol=0, rtol=0)
