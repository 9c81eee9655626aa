import contextlib
import copy
import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.optim import optimizer as torch_optimizer

from rlcourse._system.errors import UsageError
from rlcourse.core.events import AfterTargets, BeforeTargets
from rlcourse.debug import TargetAudit
from rlcourse.debug.targets.table import stored_audit
from rlcourse.debug.targets.verdict import judge
from rlcourse.runs.tables import from_csv, layout, to_csv

WAYS = ["block", "events", "buried", "outside", "record"]
each_way = pytest.mark.parametrize("way", WAYS)


def mlp(outputs=1, norm=False):
    middle = nn.BatchNorm1d(8) if norm else nn.Identity()
    return nn.Sequential(nn.Linear(3, 8), middle, nn.Tanh(), nn.Linear(8, outputs))


@torch.no_grad()
def mix(source, target, tau):
    for s, t in zip(source.parameters(), target.parameters(), strict=True):
        t.data.copy_(tau * s + (1 - tau) * t)


class Loop:
    """Somebody's TD3 in outline: twin critics, and an actor trained on every second step."""

    def __init__(self, seed=0, norm=False, device="cpu", lr=1e-3):
        torch.manual_seed(seed)
        critics = nn.ModuleList([mlp(norm=norm), mlp(norm=norm)])
        self.online = nn.ModuleDict({"actor": mlp(2), "critic": critics}).to(device)
        self.target = copy.deepcopy(self.online).eval()
        self.optimizer = torch.optim.Adam(self.online.parameters(), lr)
        self.device, self.detach, self.steps = device, True, 0

    def learn(self):
        x = torch.randn(8, 3).to(self.device, self.online.actor[0].weight.dtype)
        with torch.set_grad_enabled(not self.detach):
            y = x[:, :1] + 0.5 * self.target.critic[0](x)
        loss = sum((q(x) - y).square().mean() for q in self.online.critic)
        if self.steps % 2 == 0:
            loss = loss + (self.online.actor(x) - x[:, :2]).square().mean()
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.steps += 1

    def run(self, update, way="block", steps=30, every=1, audit=None, **expected):
        pair = {} if way == "events" else {"online": self.online, "target": self.target}
        audit = audit or TargetAudit(**pair, **expected)
        del pair

        def block(*ways):
            return audit.step() if way in ways else contextlib.nullcontext()

        for _ in range(steps):
            with block("buried"):
                self.learn()
                if way == "events":
                    audit(BeforeTargets(self.online, self.target))
                with block("block"):
                    if self.steps % every == 0:
                        update(self.online, self.target)
            with block("outside"):
                if way == "events":
                    audit(AfterTargets())
                if way == "record":
                    audit.record()
        return audit


def soft(tau):
    return lambda online, target: mix(online, target, tau)


def hard(online, target):
    target.load_state_dict(online.state_dict())


def never(online, target):
    pass


def states(audit):
    return {row["part"]: row["state"] for row in audit.report().rows}


def kinds(report):
    return [finding.kind for finding in report.findings]


@pytest.mark.parametrize("seed", range(25))
def test_tau_and_period_are_inferred(seed):
    draw = random.Random(seed)
    tau, every = draw.choice([1, 0.001, 10 ** draw.uniform(-3, -0.1)]), draw.randint(2, 9)
    report = Loop(seed).run(soft(tau), WAYS[seed % 5], 4 * every + 3, every).report()
    assert report.ok and not report.findings
    assert [row["part"] for row in report.rows] == ["actor", "critic"]
    for row in report.rows:
        assert (row["tau"], row["period"]) == (pytest.approx(tau, rel=0.01), every)


def test_the_lag_is_the_rms_gap(device):
    loop = Loop(device=device)
    row = loop.run(soft(0.01)).report().rows[1]
    flat = [
        nn.utils.parameters_to_vector(n.critic.parameters()) for n in (loop.online, loop.target)
    ]
    assert row["lag"] == pytest.approx((flat[0] - flat[1]).square().mean().sqrt().item(), rel=1e-4)
    assert row["updates"] == 30


@pytest.mark.parametrize("way", ["block", "events", "buried"])
@pytest.mark.parametrize("wrecks", [True, False])
def test_an_update_that_writes_to_its_source_is_never_fine(way, wrecks):
    @torch.no_grad()
    def update(online, target):
        for s, t in zip(online.parameters(), target.parameters(), strict=True):
            t.mul_(0.95).add_(s.mul_(0.05) if wrecks else 0.05 * s.add_(0.001))

    report = Loop().run(update, way, tau=0.05, period=1).report()
    assert kinds(report) == ["online-overwritten"] and not report.ok
    assert bool(report.bugs) == (wrecks or way == "events")


def test_an_update_before_the_optimizer_step():
    loop = Loop()
    audit = TargetAudit(online=loop.online, target=loop.target)
    for _ in range(20):
        mix(loop.online, loop.target, 0.05)
        loop.learn()
        audit.record()
    assert audit.report().ok
    assert [row["tau"] for row in audit.report().rows] == pytest.approx([0.05, 0.05], rel=0.01)


@each_way
def test_aliasing_made_by_the_update(way):
    def assign(online, target):
        for s, t in zip(online.critic[1].parameters(), target.critic[1].parameters(), strict=True):
            t.data = s.data
        mix(online, target, 1)

    audit = Loop().run(assign, way, every=5)
    assert audit.report().bugs == ["target-aliased"]
    assert states(audit) == {"actor": "updated", "critic.0": "updated", "critic.1": "aliased"}


def test_aliasing_from_the_start():
    loop = Loop()
    loop.target = loop.online
    assert states(loop.run(soft(0.01))) == {"actor": "aliased", "critic": "aliased"}
    loop = Loop()
    loop.target.actor[0].bias = loop.online.actor[0].bias
    assert states(loop.run(soft(0.01)))["actor.0.bias"] == "aliased"


@each_way
def test_a_still_target_is_a_bug_only_past_its_period(way):
    for period in (None, 20):
        report = Loop().run(never, way, period=period).report()
        assert not report.checked and not report.bugs
    assert Loop().run(never, way, period=5).report().bugs == ["target-stale"]


def test_the_events_carry_the_schedule():
    loop, audit = Loop(), TargetAudit()
    for _ in range(20):
        loop.learn()
        audit(BeforeTargets(loop.online, loop.target, tau=0.2, every=2))
        mix(loop.online.actor, loop.target.actor, 0.8)
        audit(AfterTargets())
    assert states(audit) == {"actor": "tau swapped", "critic": "left out"}


def test_a_target_that_stops():
    for period, bugs in ((None, []), (2, ["target-stale"])):
        loop = Loop()
        audit = loop.run(hard, steps=10, every=2, period=period)
        report = loop.run(never, steps=110, audit=audit).report()
        assert report.bugs == bugs and not report.ok


@each_way
def test_a_forgotten_twin(way):
    def update(online, target):
        mix(online.actor, target.actor, 0.01)
        mix(online.critic[0], target.critic[0], 0.01)

    loop = Loop()
    audit = loop.run(update, way, 10)
    assert not audit.report().checked
    assert loop.run(update, way, 50, audit=audit).report().bugs == ["target-partly-updated"]
    assert states(audit) == {"actor": "updated", "critic.0": "updated", "critic.1": "left out"}


def test_parts_may_have_different_periods():
    def update(online, target):
        mix(online.actor, target.actor, 0.01)
        if loop.steps % 70 == 1:
            hard(online.critic, target.critic)

    loop = Loop()
    report = loop.run(update, steps=280).report()
    assert report.ok and [row["period"] for row in report.rows] == [1, 70]


@each_way
def test_batch_norm_statistics(way):
    forgotten = Loop(norm=True).run(soft(0.01), way, period=1)
    assert forgotten.report().bugs == ["target-partly-updated"]
    assert states(forgotten)["critic (buffers)"] == "left out"
    assert Loop(norm=True).run(hard, way, every=3, period=3).report().ok


def test_a_target_in_training_mode_keeps_its_own_statistics():
    loop = Loop(norm=True)
    loop.target.critic[0].train()
    assert states(loop.run(soft(0.01)))["critic.0 (buffers)"] == "irregular"


@each_way
@pytest.mark.parametrize("tau", [1, 0.005])
def test_source_and_target_swapped(way, tau):
    audit = Loop().run(lambda online, target: mix(target, online, tau), way, every=4)
    if tau < 1 and way in ("outside", "record"):  # mixed with the optimizer's step
        assert not audit.report().checked
    else:
        assert audit.report().bugs == ["target-update-reversed"]
        assert states(audit) == {"actor": "reversed", "critic": "reversed"}


@each_way
@pytest.mark.parametrize("tau", [0.999, 0.9])
def test_tau_swapped(way, tau):
    report = Loop().run(soft(tau), way).report()
    assert kinds(report) == ["target-update-reversed"] and not report.ok
    assert bool(report.bugs) == (way in ("block", "events", "buried"))
    assert Loop().run(soft(tau), way, tau=1 - tau).report().bugs == ["target-update-reversed"]
    assert Loop().run(soft(tau), way, tau=tau).report().ok


@each_way
def test_gradients_are_a_bug_only_if_applied(way):
    loop = Loop()
    loop.detach = False
    report = loop.run(soft(0.01), way).report()
    assert report.ok and kinds(report) == ["target-grad-leak"]
    loop.optimizer.add_param_group({"params": list(loop.target.parameters())})
    audit = loop.run(soft(0.01), way)
    assert audit.report().bugs == ["target-grad-leak"]
    assert states(audit) == {"actor": "updated", "critic.0": "trained", "critic.1": "updated"}


def test_a_target_in_the_optimizer_that_gets_no_gradient_is_fine():
    loop = Loop()
    loop.optimizer.add_param_group({"params": list(loop.target.parameters())})
    assert loop.run(soft(0.01)).report().ok


@pytest.mark.parametrize("seed", range(5))
def test_a_step_by_hand_that_swings_back_is_no_reversal(seed):
    torch.manual_seed(seed)
    online, x, speed = nn.Linear(6, 1, bias=False), torch.randn(6), 0
    target = copy.deepcopy(online)
    audit = TargetAudit(online=online, target=target)
    for _ in range(200):  # with one input, every step is parallel to the gap
        with audit.step(), torch.no_grad():
            speed = 0.95 * speed - 0.01 * (online(x) - 1) * x
            online.weight += speed
    assert not audit.report().bugs


def test_notes_on_the_start_and_the_schedule():
    loop = Loop()
    loop.target.actor = mlp(2)
    report = loop.run(soft(0.01), "events", every=2, tau=0.02, period=4).report()
    assert report.ok and kinds(report) == ["target-not-a-copy", *["target-schedule"] * 2]
    assert "In actor," in report.findings[0].message


@pytest.mark.parametrize("share", [False, True])
def test_a_frozen_layer_is_not_stale(share):
    loop = Loop()
    loop.online.actor[0].requires_grad_(False)
    if share:
        loop.target.actor[0] = loop.online.actor[0]
    update = hard if share else soft(0.005)
    audit = loop.run(update, every=2, period=2)
    assert audit.report().ok and states(audit)["actor.0"] == ("shared" if share else "frozen")


def test_an_update_lost_in_rounding_is_not_stale():
    assert not Loop(lr=1e-8).run(soft(0.001), period=1, tau=0.001).report().bugs
    loop = Loop()
    loop.online.bfloat16(), loop.target.bfloat16()
    assert not loop.run(soft(0.001), period=1, tau=0.001).report().bugs


def test_rebinding_data_and_odd_buffers():
    def update(online, target):
        for s, t in zip(online.parameters(), target.parameters(), strict=True):
            t.data = 0.1 * s.data + 0.9 * t.data

    loop = Loop()
    for net in (loop.online, loop.target):
        net.actor.register_buffer("mask", torch.tensor([0, -torch.inf]))
        net.actor.register_buffer("flag", torch.tensor(True))
    report = loop.run(update).report()
    assert report.ok and [row["tau"] for row in report.rows] == pytest.approx([0.1, 0.1], rel=1e-3)


def test_a_target_replaced_by_a_new_copy():
    def replace(online, target):
        loop.target = copy.deepcopy(online)

    loop = Loop()
    report = loop.run(replace, every=4, period=4).report()
    assert not report.checked and kinds(report) == ["target-replaced"]
    audit = TargetAudit(online=loop.online, target=lambda: loop.target)
    report = loop.run(replace, every=4, audit=audit).report()
    assert report.ok and (report.rows[0]["tau"], report.rows[0]["period"]) == (1, 4)


@pytest.mark.parametrize("side", ["online", "target"])
def test_one_side_is_compiled(side):
    loop = Loop()
    pair = {"online": loop.online.actor, "target": loop.target.actor}
    pair[side] = torch.compile(pair[side], backend="eager")
    report = loop.run(soft(0.1), audit=TargetAudit(**pair)).report()
    assert report.ok and report.rows[0]["tau"] == pytest.approx(0.1, rel=1e-3)


@each_way
def test_an_update_that_replaces_the_parameters(way):
    def assign(online, target):
        target.load_state_dict(copy.deepcopy(online.state_dict()), assign=True)

    report = Loop().run(assign, way, every=4).report()
    assert report.ok and (report.rows[0]["tau"], report.rows[0]["period"]) == (1, 4)


def test_weights_that_are_not_contiguous():
    online = nn.Conv2d(3, 4, 2).to(memory_format=torch.channels_last).requires_grad_(False)
    target = copy.deepcopy(online)
    audit = TargetAudit(online=online, target=target)
    for _ in range(10):
        online.weight += torch.randn_like(online.weight)
        with audit.step():
            mix(online, target, 0.1)
    assert states(audit)["weight"] == "updated"


@each_way
def test_a_single_wrong_update_late_in_a_run_is_seen(way):
    loop = Loop()
    audit = loop.run(soft(0.01), way, 140)
    loop.run(lambda online, target: hard(target, online), way, 1, audit=audit)
    assert loop.run(soft(0.01), way, 5, audit=audit).report().bugs == ["target-update-reversed"]


def test_nan_weights():
    loop = Loop()
    audit = loop.run(soft(0.01), period=1)
    loop.online.critic[0][0].weight.data.fill_(torch.nan)
    assert loop.run(soft(0.01), audit=audit).report().bugs == ["non-finite"]
    audit.plot().png()


def test_it_changes_nothing_and_leaves_no_hook():
    watched, plain = Loop(), Loop()
    ends = []
    for loop, way in ((watched, "buried"), (plain, "unwatched")):
        torch.manual_seed(1)
        audit = loop.run(soft(0.01), way)
        ends.append([*loop.online.parameters(), *loop.target.parameters(), torch.get_rng_state()])
    assert all(map(torch.equal, *ends))
    with pytest.raises(ZeroDivisionError), audit.step():
        raise ZeroDivisionError
    assert not torch_optimizer._global_optimizer_post_hooks


def test_a_long_run_keeps_its_sawtooth_in_a_small_table_that_can_be_stored():
    online = nn.Linear(40, 40).requires_grad_(False)
    target = copy.deepcopy(online)
    audit = TargetAudit(online={"q": online}, target={"q": target})
    for step in range(1, 4001):
        online.weight += 0.001
        online.bias += 0.001
        if step % 250 == 0:
            hard(online, target)
        audit.record()
    table = audit.table()
    assert len(table["step"]) <= 800
    assert table["step"][table["lag"] == 0].tolist() == [250 * n for n in range(1, 17)]
    assert np.isclose(table["lag"], 0.249, rtol=1e-3).sum() == 16
    stored = stored_audit({"target_audit": from_csv(to_csv(table), layout(table))})
    assert judge(stored) == audit.report()
    assert audit.plot().axes[0].lines[0].get_label() == "q"


@each_way
@pytest.mark.parametrize(("tau", "every"), [(0.01, 1), (1, 3), (0.5, 30)])
def test_late_in_a_run_it_still_counts_updates_and_finds_a_stop(way, tau, every):
    online = nn.Linear(4, 4).requires_grad_(False)
    loop = Loop()
    loop.online, loop.target = online, copy.deepcopy(online)

    def learn():
        loop.steps += 1
        for weight in online.parameters():
            weight += 0.01 * torch.randn_like(weight)

    loop.learn = learn
    audit = loop.run(soft(tau), way, 450, every, period=every)
    (row,) = audit.report().rows
    assert not audit.report().findings and row["tau"] == pytest.approx(tau, rel=1e-3)
    assert row["period"] == every and 0 <= 450 // every - row["updates"] <= 1
    assert loop.run(never, way, 110, audit=audit).report().bugs == ["target-stale"]


@pytest.mark.parametrize("seed", range(5))
def test_updates_at_uneven_times_are_all_counted_whenever_the_report_is_read(seed):
    rng = np.random.default_rng(seed)
    online = nn.Linear(4, 4).requires_grad_(False)
    target, updates = copy.deepcopy(online), 0
    audit = TargetAudit(online=online, target=target)
    for step in range(1, 500):
        for weight in online.parameters():
            weight += 0.01 * torch.randn_like(weight)
        with audit.step():
            if rng.random() < (0.05 if 250 < step < 330 else 0.5):
                hard(online, target)
                updates += 1
        if step % 53 == 0:
            assert audit.report().rows[0]["updates"] == updates


def test_bad_input():
    net = mlp()
    for arguments, words in [
        ({"online": net}, "both"),
        ({"online": net, "target": net.state_dict()}, "must be a module"),
        ({"online": net, "target": {"q": net}}, "same names"),
        ({"online": net, "target": mlp(2)}, r"\[1, 8\] online"),
        ({"online": nn.Tanh(), "target": nn.Tanh()}, "no weights"),
        ({"tau": 0}, "tau"),
        ({"period": 0}, "period"),
    ]:
        with pytest.raises(UsageError, match=words):
            TargetAudit(**arguments)
    for call in (TargetAudit().record, TargetAudit().plot):
        with pytest.raises(UsageError):
            call()
    assert not TargetAudit().report().checked


@pytest.mark.parametrize("way", ["buried", "record"])
@pytest.mark.parametrize("name", ["DQN", "TD3"])
def test_stable_baselines3(name, way):
    sb3 = pytest.importorskip("stable_baselines3")
    common = {
        "learning_starts": 20,
        "batch_size": 8,
        "buffer_size": 500,
        "seed": 0,
        "device": "cpu",
    }
    common["policy_kwargs"] = {"net_arch": [16, 16]}
    if name == "DQN":  # it updates while collecting, every 20 env steps, or 5 gradient steps
        model = sb3.DQN("MlpPolicy", "CartPole-v1", target_update_interval=20, **common)
        parts, steps, tau, period = ["q_net"], 160, 1, 5
    else:
        model = sb3.TD3("MlpPolicy", "Pendulum-v1", **common)
        parts, steps, tau, period = ["actor", "critic"], 60, 0.005, 2
    audit = TargetAudit(
        online={part: getattr(model, part) for part in parts},
        target={part: getattr(model, f"{part}_target") for part in parts},
    )
    if way == "buried":
        model.train = audit.step()(model.train)
    else:
        train = model.train
        model.train = lambda **settings: (train(**settings), audit.record())
    model.learn(steps)
    report = audit.report()
    assert report.ok and not report.findings
    rows = [(row["part"], row["tau"], row["period"]) for row in report.rows]
    assert rows == [(part, pytest.approx(tau, rel=0.01), period) for part in parts]
