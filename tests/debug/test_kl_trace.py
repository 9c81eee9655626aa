import math

import numpy as np
import pytest
import torch
from torch import nn
from torch.distributions import Categorical, Normal, kl_divergence

import rlcourse
from rlcourse.algos import trpo
from rlcourse.core.rollouts import collect_steps
from rlcourse.core.targets import frozen_copy
from rlcourse.debug import KLTrace

BRIEF = {"steps": 1000, "num_envs": 4, "rollout_steps": 64}


def own_loop(bug=None, lr=0.01, dtype=torch.float32, device="cpu", seed=0):
    """Somebody's PPO, with the trace's two lines in it."""
    torch.manual_seed(seed)
    dropout = nn.Dropout(0.1 if bug == "dropout" else 0)
    policy = nn.Sequential(nn.Linear(3, 16), nn.Tanh(), dropout, nn.Linear(16, 4)).to(device, dtype)
    optimizer, trace = torch.optim.SGD(policy.parameters(), lr), KLTrace()
    for _ in range(3):
        obs = torch.randn(32, 3).to(device, dtype)
        with torch.no_grad():  # one at a time, as in acting: the rounding differs from a batch's
            old_dist = Categorical(logits=torch.stack([policy(row) for row in obs]))
            action = old_dist.sample()
        trace.sync(policy)
        for epoch in range(2):
            for index in torch.randperm(32).split(16):
                log_prob = Categorical(logits=policy(obs[index])).log_prob(action[index])
                old = old_dist.log_prob(action)[index.sort().values if bug == "rows" else index]
                old = log_prob.detach() if bug == "recomputed" else old
                trace.record(log_prob, old, epoch=epoch)
                optimizer.zero_grad()
                (-(log_prob - old).exp() * obs[index, 0]).mean().backward()
                optimizer.step()
    return trace


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_a_right_loop_is_fine(dtype, seed, device):
    assert own_loop(dtype=dtype, lr=0.1, seed=seed, device=device).report().ok


@pytest.mark.parametrize(
    ("bug", "kind"),
    [("dropout", "ratio-not-one"), ("rows", "ratio-not-one"), ("recomputed", "ratio-frozen")],
)
def test_a_wrong_loop_is_named(bug, kind, device):
    assert own_loop(bug, device=device).report().bugs == [kind]


@pytest.mark.parametrize("lr", [0, 1e-9])
def test_weights_that_barely_move_are_neither_fine_nor_a_bug(lr):
    report = own_loop(lr=lr).report()
    assert (report.ok, report.bugs) == (False, [])


def test_a_critic_that_moves_alone_is_no_frozen_ratio():
    agent, trace = nn.ModuleList([nn.Linear(1, 2), nn.Linear(1, 1)]), KLTrace()
    log_prob = agent[0](torch.ones(5, 1)).log_softmax(1)[:, 0]
    trace.sync(agent)
    agent[1].weight.data += 1
    trace.record(log_prob, log_prob.detach())
    assert trace.report().bugs == []


def test_the_figures_by_hand():
    # Four actions in the old policy's exact proportions, so k1 and k3 equal the KL.
    old, new = Categorical(torch.tensor([0.25, 0.75])), Categorical(torch.tensor([0.5, 0.5]))
    action, trace = torch.tensor([0, 1, 1, 1]), KLTrace(clip=0.5)
    trace.sync(nn.Linear(1, 1))
    trace.record(new.log_prob(action), old.log_prob(action), dist=new, old_dist=old)
    kl = 0.25 * math.log(0.5) + 0.75 * math.log(1.5)
    expected = {"kl": kl, "k1": kl, "k3": kl, "entropy": math.log(2), "clip_fraction": 0.25}
    expected["k2"] = (0.25 * math.log(2) ** 2 + 0.75 * math.log(1.5) ** 2) / 2
    expected |= {"ratio_min": 2 / 3, "ratio_50": 2 / 3, "ratio_max": 2}
    expected["ratio_95"] = np.quantile([2, 2 / 3, 2 / 3, 2 / 3], 0.95)
    assert {name: trace.table()[name][0] for name in expected} == pytest.approx(expected, 1e-5)


def test_a_plain_normal_is_summed_over_action_dimensions():
    old, new, trace = Normal(torch.zeros(5, 3), 1), Normal(torch.ones(5, 3), 1), KLTrace()
    trace.sync(nn.Linear(1, 1))
    trace.record(
        *(d.log_prob(torch.zeros(5, 3)).sum(1) for d in (new, old)), dist=new, old_dist=old
    )
    assert trace.table()["kl"] == pytest.approx([1.5])


def test_levels():
    trace = own_loop()
    steps, epochs, updates = (trace.table(by) for by in ("minibatch", "epoch", "update"))
    assert steps["index"].tolist() == [0, 1] * 6
    np.testing.assert_allclose(epochs["k3"], steps["k3"].reshape(6, 2).mean(1))
    np.testing.assert_allclose(epochs["ratio_max"], steps["ratio_max"].reshape(6, 2).max(1))
    np.testing.assert_allclose(updates["k3"], epochs["k3"][1::2])


def test_trpo_by_phase():
    trace = KLTrace()
    rlcourse.train("trpo", observe=trace, **BRIEF)
    table = trace.table()
    assert list(dict.fromkeys(table["phase"])) == ["sync", "cg", "line-search"]
    assert abs(table["kl"][table["phase"] == "sync"]).max() < 1e-7
    assert trace.report().ok
    assert "accepted" in str(trace.report(update=0))


def test_the_residuals_are_the_solvers_own():
    trace, true = KLTrace(), []

    def solve(product, b, iterations):
        true.append(b)
        return trpo.conjugate_gradient(product, b, 2)

    def scale(direction, product, max_kl):
        true[-1] = (true[-1] - product(direction)).norm().item()
        return trpo.full_step(direction, product, max_kl)

    rlcourse.train("trpo", observe=trace, solve=solve, scale=scale, **BRIEF)
    table = trace.table()
    last = (table["phase"] == "cg") & (table["index"] == 2)
    assert table["residual"][last] == pytest.approx(true, rel=1e-2)


def stale_sync():
    copies = []
    return lambda actor: (copies.append(frozen_copy(actor)), copies[0])[1]


def clipped_actions(*args):
    rollout = collect_steps(*args)
    return rollout._replace(action=rollout.action.clamp(-1, 1))


@pytest.mark.parametrize(
    ("algo", "rules", "kind"),
    [
        ("trpo", {"sync": stale_sync()}, "ratio-not-one"),
        ("trpo", {"sync": lambda actor: actor}, "ratio-frozen"),
        (
            "trpo",
            {"divergence": lambda *d: trpo.mean_kl(*d) / 100, "damping": 0.001},
            "trust-region-broken",
        ),
        ("ppo", {"collect": clipped_actions}, "ratio-not-one"),
        ("a2c", {"collect": clipped_actions}, "ratio-not-one"),
        ("ppo", {"old_log_probs": lambda a, m: a(m.obs).log_prob(m.action)}, "ratio-frozen"),
    ],
)
def test_bugs_plugged_into_the_algorithms(algo, rules, kind):
    trace = KLTrace()
    rlcourse.train(algo, env="Pendulum-v1", observe=trace, **rules, **BRIEF)
    assert trace.report().bugs == [kind]


@pytest.mark.parametrize("algo", ["reinforce", "a2c", "trpo", "ppo"])
def test_figures_draw_and_label_their_axes(algo):
    trace = KLTrace()
    rlcourse.train(algo, steps=200, observe=trace)
    for figure in (trace.plot(), trace.plot(update=0)):
        assert figure.png().startswith(b"\x89PNG")
        assert all(ax.get_xlabel() and ax.get_ylabel() for ax in figure.axes)
    with pytest.raises(rlcourse.UsageError, match="no 99"):
        trace.plot(update=99)


def test_misuse_is_explained():
    trace, ones = KLTrace(), torch.ones(3)
    assert not trace.report().ok
    with pytest.raises(rlcourse.UsageError, match="empty"):
        trace.plot()
    with pytest.raises(rlcourse.UsageError, match="sync"):
        trace.record(ones, ones)
    trace.sync(nn.Linear(1, 1).parameters())
    with pytest.raises(rlcourse.UsageError, match="broadcast"):
        trace.record(ones, ones[:, None])
    trace.record(ones, ones * math.nan)
    assert trace.report().bugs == ["non-finite"]


@pytest.mark.parametrize("shape", [(6, 4), (3, 2, 4)])
@pytest.mark.parametrize("masked", [(), ("old",), ("new",), ("old", "new")])
def test_figures_from_logits_are_torchs_own_with_masked_actions_too(shape, masked):
    generator = torch.Generator().manual_seed(0)
    logits = {name: torch.randn(shape, generator=generator) for name in ("old", "new")}
    for name in masked:
        logits[name][..., -1] = -math.inf
    old, new = (Categorical(logits=x) for x in logits.values())
    trace, action = KLTrace(), torch.zeros(shape[:-1], dtype=torch.long)
    trace.sync(nn.Linear(1, 1))
    trace.record(new.log_prob(action), old.log_prob(action), dist=new, old_dist=old)
    table = trace.table()
    assert table["kl"][0] == pytest.approx(kl_divergence(old, new).mean().item(), rel=1e-5)
    assert table["entropy"][0] == pytest.approx(new.entropy().mean().item(), rel=1e-5)


def test_a_policy_of_one_tensor_is_seen_to_move():
    weight, trace = nn.Parameter(torch.zeros(3)), KLTrace()
    old = weight.detach().log_softmax(0)
    trace.sync([weight])
    with torch.no_grad():
        weight[0] += 1
    trace.record(weight.log_softmax(0), old)
    assert trace.table()["check"][0] == "moved after the step"
