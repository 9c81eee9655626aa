import copy
import math

import pytest
import torch
from torch import nn
from torch.optim import SGD
from torch.utils.checkpoint import checkpoint

from rlcourse._system.errors import UsageError
from rlcourse.debug.gradients.flow import gradient_flow

X = torch.tensor([3.0, 4.0])
EXPECT = {"policy": ["actor"], "value": ["critic"]}


@pytest.fixture
def nets():
    nets = {"actor": nn.Linear(2, 1), "critic": nn.Linear(2, 1)}
    for net in nets.values():
        for weight in net.parameters():
            nn.init.ones_(weight)
    return nets


def optimizers(nets):
    return {name: SGD(net.parameters()) for name, net in nets.items()}


def losses(nets):
    return {"policy": nets["actor"](X), "value": 2 * nets["critic"](X)}


def kinds(report):
    return [(finding.kind, finding.severity) for finding in report.findings]


def test_the_table_of_a_correct_update(nets):
    report = gradient_flow(losses(nets), nets, optimizers(nets), expect=EXPECT)
    assert report.ok
    assert report.findings == ()
    assert [list(row.values()) for row in report.rows] == [
        ["actor.weight", 5, "not connected", "actor"],
        ["actor.bias", 1, "not connected", "actor"],
        ["critic.weight", "not connected", 10, "critic"],
        ["critic.bias", "not connected", 2, "critic"],
    ]


def test_zero_is_not_the_same_as_cut(nets):
    actor = nets["actor"]
    zero = gradient_flow({"policy": actor(X).clamp(max=0)}, actor, SGD(actor.parameters()))
    assert zero.rows[0]["from policy"] == "exactly zero"
    assert kinds(zero) == [("zero-gradient", "note")]
    cut = gradient_flow({"policy": actor(X).detach()}, actor, SGD(actor.parameters()))
    assert cut.rows[0]["from policy"] == "not connected"
    assert cut.bugs == ["grad-cut"]
    assert gradient_flow({"policy": actor(X) * 1e-30}, actor).findings == ()


def test_owned_weights_that_no_loss_reaches(nets):
    policy = {"policy": nets["actor"](X)}
    assert gradient_flow(policy, nets, optimizers(nets)).bugs == ["grad-cut"]
    assert gradient_flow(policy, nets, SGD(nets["actor"].parameters())).findings == ()
    assert kinds(gradient_flow(policy, nets)) == [("unreached", "note")]
    nets["critic"].requires_grad_(False)
    assert kinds(gradient_flow(policy, nets, optimizers(nets))) == [("frozen", "note")]


def test_optimizers_with_the_wrong_weights(nets):
    right = optimizers(nets)
    stale = SGD(copy.deepcopy(nets["critic"]).parameters())
    for given in (right["actor"], [*right.values(), stale], [right["actor"], stale]):
        assert gradient_flow(losses(nets), nets, given).bugs == ["optimizer-wrong-params"]


@pytest.mark.filterwarnings("ignore:optimizer contains a parameter group with duplicate")
def test_a_shared_trunk_is_legitimate_but_a_repeat_is_not(nets):
    trunk = nn.Linear(2, 2)
    nets = {name: nn.Sequential(trunk, head) for name, head in nets.items()}
    report = gradient_flow(losses(nets), nets, optimizers(nets), expect=EXPECT)
    assert kinds(report) == [("owned-twice", "note")]
    assert report.rows[0]["weights"] == "actor.0.weight = critic.0.weight"
    once = SGD(nn.ModuleDict(nets).parameters())
    assert gradient_flow(losses(nets), nets, {"actor": once, "critic": once}).findings == ()
    twice = SGD([*nets["actor"].parameters(), *nets["critic"].parameters()])
    assert gradient_flow(losses(nets), nets, twice).bugs == ["owned-twice"]


def test_expect_finds_leaks_and_gaps(nets):
    leaky = losses(nets) | {"policy": nets["actor"](X) * nets["critic"](X)}
    assert gradient_flow(leaky, nets, optimizers(nets)).ok
    assert gradient_flow(leaky, nets, optimizers(nets), expect=EXPECT).bugs == ["grad-leak"]
    assert gradient_flow(leaky, nn.ModuleDict(nets), expect=EXPECT).bugs == ["grad-leak"]
    both = {"policy": ["actor", "critic"]}
    assert gradient_flow(leaky, nets, expect=both).ok
    assert gradient_flow(losses(nets), nets, expect=both).bugs == ["grad-cut"]


def test_a_leak_into_a_target_is_one_finding(nets):
    nets = {"q": nets["actor"], "q_target": nets["critic"]}
    loss = {"td": nets["q"](X) - nets["q_target"](X)}
    report = gradient_flow(loss, nets, SGD(nets["q"].parameters()), expect={"td": "q"})
    assert kinds(report) == [("grad-leak", "bug")]


def test_lone_tensors_sparse_and_non_finite_gradients():
    table, alpha = nn.Embedding(3, 1, sparse=True), torch.zeros((), requires_grad=True)
    parts = {"table": table, "alpha": alpha}
    report = gradient_flow({"loss": table(torch.tensor([1, 1])).sum() + 3 * alpha}, parts)
    assert [row["from loss"] for row in report.rows] == [2, 3]
    assert gradient_flow({"loss": alpha * math.nan}, {"alpha": alpha}).bugs == ["non-finite"]


def test_it_disturbs_nothing(device):
    def train(instrumented):
        torch.manual_seed(0)
        net = nn.Sequential(nn.Linear(2, 8), nn.Dropout(), nn.Linear(8, 1)).to(device)
        net[0].weight.grad = torch.ones_like(net[0].weight)
        loss = checkpoint(net, X.to(device), use_reentrant=False, preserve_rng_state=False)
        if instrumented:
            assert gradient_flow({"loss": loss}, net).ok
            assert net[0].bias.grad is None
        loss.backward()
        return [*(p.grad for p in net.parameters()), torch.rand(1, device=device)]

    with torch.random.fork_rng():
        torch.testing.assert_close(train(True), train(False), rtol=0, atol=0)


def test_bad_input(nets):
    good, spent = losses(nets), nets["actor"](X).square()
    spent.backward()
    for args, expect, words in [
        ((good["policy"], nets), None, "by name"),
        (({"policy": 1.0}, nets), None, "item"),
        (({"policy": X}, nets), None, "mean"),
        (({"policy": spent}, nets), None, "before backward"),
        ((good, list(nets.values())), None, "one module"),
        ((good, {"actor": nets["actor"].parameters()}), None, "generator"),
        ((good, nn.ReLU()), None, "no parameters"),
        ((good, nets, "adam"), None, "torch optimizer"),
        ((good, nets), {"polcy": ["actor"]}, "Did you mean 'policy'"),
        ((good, nets), {"policy": ["actr"]}, "Did you mean 'actor'"),
        ((good, nets), {"policy": [nets["actor"]]}, "names of modules"),
    ]:
        with pytest.raises(UsageError, match=words):
            gradient_flow(*args, expect=expect)
