import math
import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.distributions import Categorical, Normal

from rlcourse._system.errors import UsageError
from rlcourse.debug import Report, check_estimator, plot_estimators
from rlcourse.debug.estimators.verdict import judge
from rlcourse.debug.sampling import student_quantile

BATCH = 256
V = math.log(2 * math.pi * math.e) / 2 - 2  # the entropy, plus the mean of Q


def gaussian(kind, batch=BATCH, device="cpu", **options):
    """One state with Q(a) = -(a - 1)^2, a standard normal policy, and the loss log pi - Q."""
    mu, log_sigma = (torch.zeros((), device=device, requires_grad=True) for _ in range(2))

    def loss():
        policy = Normal(mu, log_sigma.exp())
        draw = policy.rsample if kind in ("reparameterised", "attached") else policy.sample
        action = draw((batch,))
        cost = policy.log_prob(action) + (action - 1) ** 2
        if kind == "reparameterised":
            return cost.mean()
        scored = draw((batch,)) if kind == "two draws" else action
        return (policy.log_prob(scored) * (cost + V).detach()).mean()

    def objective():
        return (mu - 1) ** 2 + (2 * log_sigma).exp() - log_sigma

    return check_estimator(loss, {"mu": mu, "log_sigma": log_sigma}, objective, **options)


def linear(mean, exact, noise=0.1, **options):
    """An estimator with this mean and normal noise."""
    mean = torch.as_tensor(mean, dtype=torch.float32)
    w = torch.zeros_like(mean, requires_grad=True)
    return check_estimator(
        lambda: (w * (mean + noise * torch.randn_like(w))).sum(), {"w": w}, exact, **options
    )


@pytest.mark.parametrize(
    ("kind", "bugs"),
    [
        ("likelihood ratio", []),
        ("reparameterised", []),
        ("two draws", ["zero-mean"]),
        ("attached", ["zero-mean"]),
    ],
)
def test_the_gaussian_estimators_against_quadrature(kind, bugs, device):
    x, weight = np.polynomial.hermite_e.hermegauss(12)
    weight /= weight.sum()
    score = np.stack([x, x**2 - 1])
    bracket = -(x**2) / 2 - math.log(2 * math.pi) / 2 + (x - 1) ** 2 + V
    gradient = {
        "likelihood ratio": score * bracket,
        "reparameterised": np.stack([2 * (x - 1), 2 * (x - 1) * x - 1]),
        "attached": np.stack([0 * x, -bracket]),
    }.get(kind)
    if gradient is None:
        mean, square = np.zeros(2), (score**2 @ weight) * (bracket**2 @ weight)
    else:
        mean, square = gradient @ weight, gradient**2 @ weight

    check = gaussian(kind, device=device)
    assert isinstance(check, Report)
    assert (check.bugs, check.ok) == (bugs, not bugs)
    assert check.exact == pytest.approx([-2, 1])
    assert check.mean == pytest.approx(mean, abs=0.1)
    deviation = np.sqrt(square - mean**2)
    assert check.deviation * BATCH**0.5 == pytest.approx(deviation, rel=0.2, abs=1e-5)
    row = check.rows[1]
    assert row["component"] == "log_sigma"
    assert row["standard error"] == pytest.approx(row["deviation"] / 20)
    assert row["z"] == pytest.approx((row["mean"] - 1) / row["standard error"])


def categorical(logits, batch, weight=lambda reward: -reward, **options):
    logits, reward = torch.tensor(logits, requires_grad=True), torch.tensor([1.0, 0.0, 3.0])

    def loss():
        policy = Categorical(logits=logits, validate_args=False)
        action = policy.sample((batch,))
        return (policy.log_prob(action) * weight(reward[action])).mean()

    p = logits.detach().softmax(0)
    return check_estimator(loss, logits, -p * (reward - p @ reward), **options)


@pytest.mark.parametrize(
    ("weight", "bugs"),
    [
        (lambda r: -r, []),
        (lambda r: 5 - r, []),
        (lambda r: r, ["flipped"]),
        (lambda r: -3 * r, ["scaled"]),
        (lambda r: -r.roll(1), ["zero-mean"]),
        (lambda r: -r.clamp(max=1), ["biased"]),
    ],
)
def test_a_categorical_policy_against_the_closed_form(weight, bugs):
    check = categorical([0.5, 0.0, -0.5], 512, weight, draws=150)
    assert (check.bugs, check.ok) == (bugs, not bugs)


def test_an_action_too_rare_to_be_drawn_is_no_bug():
    checks = [categorical([0.0, 0.0, -5.0], 1, draws=100, seed=seed) for seed in range(8)]
    assert max(abs(check.z[2]) for check in checks) > 8
    assert not any(check.bugs for check in checks)


NOISES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "student": lambda rng, shape: rng.standard_t(2.5, shape),
    "lognormal": lambda rng, shape: rng.lognormal(0, 1.5, shape) - math.exp(1.125),
    "rare": lambda rng, shape: (rng.random(shape) < 0.03) / 0.03 - 1,
    "pareto": lambda rng, shape: rng.pareto(1.5, shape) - 2,
    "wide lognormal": lambda rng, shape: rng.lognormal(0, 2.5, shape) - math.exp(3.125),
}


def false_alarms(noise, size, seeds):
    def check(seed):
        samples = 1 + NOISES[noise](np.random.default_rng(seed), (400, size))
        return judge(samples, np.ones(size), {"w": (size,)}, np.ones(1, bool), 0.25, 1e-7)

    return sum(bool(check(seed).bugs) for seed in range(seeds))


@pytest.mark.parametrize("size", [1, 50])
@pytest.mark.parametrize("noise", NOISES)
def test_false_alarms_are_rare(noise, size):
    assert false_alarms(noise, size, 300) <= (9 if noise in ("pareto", "wide lognormal") else 2)


@pytest.mark.parametrize(
    ("miss", "freedom", "table"), [(0.05, 9, 2.262), (0.001, 30, 3.646), (0.001, 120, 3.373)]
)
def test_students_quantile(miss, freedom, table):
    assert student_quantile(miss, freedom) == pytest.approx(table, rel=0.01)


def test_noise_that_could_hide_a_bug_is_not_fine():
    for check in (
        gaussian("likelihood ratio", batch=1, draws=100),
        linear([0.0, 0.0], [1, 2], noise=50),
        linear([0.0], [0]),
    ):
        assert (check.checked, check.bugs) == (False, [])


def test_a_large_gradient_does_not_vouch_for_a_small_one():
    a, b = (torch.zeros((), requires_grad=True) for _ in range(2))
    check = check_estimator(lambda: 100 * a + 20 * b * torch.randn(()), {"a": a, "b": b}, [100, 1])
    assert not check.checked
    assert "noise in b " in check.summary


def test_the_factor_and_a_small_bias_are_named():
    assert "is 0.5 times" in linear([0.5, 1.0], [1, 2], noise=0).verdict
    assert "w[1] is 2.04" in linear([1.0, 2.04], [1, 2], noise=0).verdict
    assert linear([1.0], [0]).bugs == ["biased"]


def test_without_variance():
    check = linear([1 / 3, 2.0], [0.3333, 2], noise=0)
    assert check.ok
    assert check.z.tolist() == [0, 0]
    assert "Every draw was the same" in linear([3.0, 1.0], [1, 2], noise=0).verdict


def test_many_components_add_up_and_the_table_stays_short():
    exact = torch.ones(50, 100)
    check = linear(0 * exact, exact, noise=20, draws=100)
    assert (np.abs(check.mean - check.exact) < check.margin).all()
    assert check.bugs == ["zero-mean"]
    planted = exact.clone()
    planted[31, 7] = 2
    check = linear(planted, exact, draws=100)
    assert check.bugs == ["biased"]
    assert (len(check.rows), check.rows[0]["component"]) == (12, "w[31, 7]")


def test_a_cut_gradient_and_a_nan():
    a, b = (torch.ones((), requires_grad=True) for _ in range(2))
    named = {"a": a, "b": b}
    cut = check_estimator(lambda: a + b.detach(), named, {"b": 1, "a": 1})
    assert cut.bugs == ["grad-cut"]
    assert "reaches b," in cut.verdict
    assert check_estimator(lambda: (a + b).detach(), named, [1, 1]).bugs == ["grad-cut"]
    assert check_estimator(lambda: a + b.detach(), named, [1, 0]).ok
    for bad in (lambda: a + b * (2 + torch.randn(())).log(), lambda: a + (b - 1).sqrt()):
        check = check_estimator(bad, named, [1, 1])
        assert check.bugs == ["non-finite"]
        assert "gradient of b " in check.verdict
        assert check.plot().png()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_module_is_left_as_it_was(dtype, device):
    net = nn.Linear(2, 1, device=device, dtype=dtype)
    net.bias.grad = torch.full_like(net.bias, 7)

    def loss():
        x = torch.randn(64, 2, device=device, dtype=dtype) + torch.tensor([1, 2], device=device)
        return net(x).mean() * (0.5 + (np.random.rand() + random.random()) / 2)

    def streams():
        return torch.rand(1).item(), torch.rand(1, device=device).item(), np.random.rand()

    def seed():
        torch.manual_seed(1), np.random.seed(1), random.seed(1)

    seed()
    expected = streams(), random.random()
    seed()
    with torch.no_grad():
        check = check_estimator(loss, net, [[[1, 2]], [1]])
    assert (streams(), random.random()) == expected
    assert check.ok
    assert list(check.shown) == ["weight[0, 0]", "weight[0, 1]", "bias"]
    assert (net.weight.grad, net.bias.grad.item()) == (None, 7)
    assert (check_estimator(loss, net.parameters(), [1, 2, 1]).samples == check.samples).all()
    assert (check_estimator(loss, net, [1, 2, 1], seed=1).samples != check.samples).any()


W = torch.ones(2, 3, requires_grad=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"loss": W.sum()}, "must be a function"),
        ({"loss": lambda: W}, "take its .mean"),
        ({"loss": lambda: 1.0}, "must return a tensor"),
        ({"parameters": W.detach()}, "requires_grad"),
        ({"parameters": []}, "no parameters"),
        ({"parameters": 3}, "must be a tensor"),
        ({"exact": [1, 2]}, "give 6"),
        ({"exact": W.T}, "shape"),
        ({"exact": {"v": W}}, "names"),
        ({"exact": "one"}, "must be numbers"),
        ({"exact": W * math.nan}, "NaN"),
        ({"exact": lambda: W.sum().detach()}, "does not depend"),
        ({"exact": lambda: (W * torch.randn(3)).sum()}, "must not sample"),
        ({"draws": 5}, "at least 30"),
        ({"draws": 10**8}, "too many"),
        ({"tolerance": 1}, "between"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(UsageError, match=message):
        check_estimator(**{"loss": W.sum, "parameters": W, "exact": W} | change)


def test_side_by_side():
    checks = {"right": linear([1.0, 2.0], [1, 2]), "$wrong^$": linear([0.0, 0.0], [1, 2])}
    fig = plot_estimators(checks)
    assert fig.png()
    assert "right: fine" in fig.alt
    assert "zero-mean" in fig.alt
    assert [ax.get_xlabel() for ax in fig.axes] == ["gradient of w[0]", "gradient of w[1]"]
    with pytest.raises(UsageError, match="different parameters"):
        plot_estimators(checks | {"other": linear([1.0], [1])})
    with pytest.raises(UsageError, match="by name"):
        plot_estimators(list(checks.values()))
