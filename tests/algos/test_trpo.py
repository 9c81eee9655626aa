import math

import pytest
import torch
from sb3_contrib.common.utils import conjugate_gradient_solver
from torch import nn
from torch.distributions import Bernoulli, Categorical, Normal
from torch.nn.utils import parameters_to_vector

import rlcourse
from rlcourse.algos import trpo
from rlcourse.core.networks import Actor
from rlcourse.core.targets import frozen_copy
from rlcourse.debug import KLTrace, find_aliases, snapshot


class Coin(nn.Module):
    """One state, and action 1 with probability sigmoid(theta)."""

    def __init__(self, p):
        super().__init__()
        self.theta = nn.Parameter(torch.tensor([math.log(p / (1 - p))], dtype=torch.float64))

    def forward(self, obs):
        return Bernoulli(logits=self.theta.expand(len(obs)))


def step_coin(p, advantages, damping=0.0, **rules):
    """One step on 100 actions in exact proportion. Returns theta's change, and the trace."""
    coin, trace = Coin(p), KLTrace()
    action = (torch.arange(100) < round(100 * p)).double()
    advantage = torch.where(action == 1, *advantages).double()
    old = frozen_copy(coin)
    config = trpo.Config(max_kl=0.01, damping=damping)
    trpo.policy_step(coin, old, action, action, advantage, config, observe=trace, **rules)
    return (coin.theta - old.theta).item(), trace


def outcomes(trace):
    table = trace.table()
    return table["outcome"][table["phase"] == "line-search"].tolist()


@pytest.mark.parametrize("damping", [0.0, 0.1])
def test_the_step_on_a_fair_coin(damping):
    step, trace = step_coin(0.5, (1.0, -1.0), damping)
    assert step == pytest.approx(math.sqrt(2 * 0.01 / (0.25 + damping)))
    assert outcomes(trace) == ["accepted"]
    assert trace.table("update")["kl"] == pytest.approx([math.log(math.cosh(step / 2))])


def test_the_search_halves_a_step_that_the_quadratic_model_underrates():
    step, trace = step_coin(0.99, (-1.0, 1.0))
    assert step == pytest.approx(-math.sqrt(2 * 0.01 / (0.99 * 0.01)) / 2)
    assert outcomes(trace) == ["rejected: KL too large", "accepted"]


@pytest.mark.parametrize(
    ("factor", "reason"),
    [(-0.1, "no improvement"), (2e3, "KL too large"), (math.nan, "not finite")],
)
def test_a_search_that_fails_rolls_back_exactly(factor, reason, monkeypatch):
    monkeypatch.setattr(torch.distributions.Distribution, "_validate_args", False)
    step, trace = step_coin(0.5, (1.0, -1.0), scale=lambda d, *_: d * factor)
    assert step == 0
    assert (len(outcomes(trace)), outcomes(trace)[-1]) == (10, f"rejected: {reason}")
    assert [finding.kind for finding in trace.report().findings] == ["search-failed"]


def test_a_zero_gradient_skips_the_policy_but_not_the_critic():
    step, trace = step_coin(0.5, (0.0, 0.0))
    assert (step, outcomes(trace)) == (0, [])

    def agent(steps):
        flat = {"objective": lambda log_prob, *_: 0 * log_prob.sum()}
        return rlcourse.train("trpo", steps=steps, rollout_steps=4, num_envs=2, **flat).agent

    changed = snapshot(agent(8)).changed(agent(16))
    assert {name.partition(".")[0] for name in changed} == {"critic", "normalizer"}


def fisher(kl, params):
    size = sum(p.numel() for p in params)
    return torch.stack([trpo.fisher_vector_product(kl, params, row) for row in torch.eye(size)])


def test_the_fisher_matrices_with_closed_forms():
    logits = torch.tensor([0.3, -1.0, 2.0], requires_grad=True)
    kl = trpo.mean_kl(Categorical(logits=logits.detach()), Categorical(logits=logits))
    p = logits.detach().softmax(0)
    torch.testing.assert_close(fisher(kl, [logits]), p.diag() - p.outer(p))

    mean, log_std = torch.ones(1, requires_grad=True), torch.tensor([0.5]).log().requires_grad_()
    kl = trpo.mean_kl(Normal(1.0, 0.5), Normal(mean, log_std.exp()))
    torch.testing.assert_close(fisher(kl, [mean, log_std]), torch.tensor([4.0, 2.0]).diag())


@pytest.mark.parametrize("continuous", [False, True])
def test_the_fisher_product_is_the_kls_curvature_by_finite_differences(continuous):
    torch.manual_seed(0)
    actor, obs = Actor(3, 2, (5,), continuous).double(), torch.randn(7, 3).double()
    old, params = frozen_copy(actor), list(actor.parameters())
    vector = torch.randn_like(parameters_to_vector(params))
    product = trpo.fisher_vector_product(trpo.mean_kl(old(obs), actor(obs)), params, vector)
    nn.utils.vector_to_parameters(parameters_to_vector(params) + 1e-5 * vector, params)
    measured = 2 * trpo.mean_kl(old(obs), actor(obs)).item() / 1e-10
    assert (vector @ product).item() == pytest.approx(measured, rel=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_conjugate_gradient_matches_a_direct_solve_and_sb3_contrib(seed):
    torch.manual_seed(seed)
    root, b = torch.randn(6, 6).double(), torch.randn(6).double()
    matrix = root @ root.T + torch.eye(6)
    for size in (1, 1e-7):
        solved = trpo.conjugate_gradient(matrix.mv, size * b, 20) / size
        torch.testing.assert_close(solved, torch.linalg.solve(matrix, b), atol=1e-4, rtol=0)
    theirs = conjugate_gradient_solver(matrix.mv, b, max_iter=3)  # it starts near 0, not at 0
    torch.testing.assert_close(trpo.conjugate_gradient(matrix.mv, b, 3), theirs, atol=5e-3, rtol=0)


def test_syncing_at_the_top_or_the_bottom_gives_identical_weights():
    def weights(where):
        torch.manual_seed(0)
        actor = Actor(3, 2, (8,), continuous=False)
        old = frozen_copy(actor)
        for _ in range(4):
            obs = torch.randn(64, 3)
            action = actor(obs).sample()
            old = frozen_copy(actor) if where == "top" else old
            trpo.policy_step(actor, old, obs, action, obs[:, 0] * (action - 0.5), trpo.Config())
            old = frozen_copy(actor) if where == "bottom" else old
        assert find_aliases(actor) == []
        return parameters_to_vector(actor.parameters())

    assert torch.equal(weights("top"), weights("bottom"))
    assert not torch.equal(weights("top"), weights("never"))
