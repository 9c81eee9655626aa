"""Every algorithm that learns from replay passes the probes, and fails the right one with a bug."""

import pytest

import rlcourse
from rlcourse.core.returns import one_step_target
from rlcourse.debug import run_probes
from rlcourse.envs.probes import PROBES, best_action

SMALL = {"steps": 1600, "num_envs": 8, "warmup": 400, "learn_every": 1, "batch_size": 64}
SMALL |= {"hidden": (32,), "normalize_obs": False, "learning_rate": 0.01, "anneal": True}
SMALL |= {"target_every": 1, "tau": 0.3, "value_scale": 1}
# A quick actor would chase the critic's first errors, and settle on the wrong side of a step.
ACTOR = SMALL | {"learning_rate": 0.002, "critic_learning_rate": 0.03}
SOFT = ACTOR | {"temperature": 0.06}  # small, as the entropy bonus is part of the value
SETTINGS = {
    "dqn": SMALL,
    "ddpg": ACTOR | {"noise_std": 0.5},
    "td3": ACTOR | {"noise_std": 0.5, "steps": 3200},
    "sac-v1": SOFT | {"learning_rate": 0.006},
    "sac": SOFT | {"learning_rate": 0.01},
    "iql": SMALL,
    "maddpg": ACTOR | {"noise_std": 0.5, "learning_rate": 0.01, "output_penalty": 0.05},
}
TEAMS, DISCRETE = ("iql", "maddpg"), ("dqn", "iql")


def probe(algo, continuous=None, skip=(), **changes):
    def train(env, gamma, seed):
        return rlcourse.train(algo, env=env, gamma=gamma, seed=seed, **SETTINGS[algo] | changes)

    continuous = algo not in DISCRETE if continuous is None else continuous
    return run_probes(train, continuous=continuous, team=algo in TEAMS, skip=skip)


def all_but(*names):
    return [p.name for p in PROBES if p.name not in names]


@pytest.mark.parametrize(
    ("algo", "changes"),
    [
        *((algo, {}) for algo in SETTINGS),
        ("dqn", {"double": False, "dueling": True}),
        ("dqn", {"n_steps": 3}),
        ("ddpg", {"noise": "ou"}),
        ("sac-v1", {"reparameterize": True}),
        ("maddpg", {"continuous": False}),
    ],
    ids=str,
)
def test_every_algorithm_passes(algo, changes):
    report = probe(algo, **changes)
    assert [row["result"] for row in report.rows] == ["passed"] * 7, report


@pytest.mark.parametrize("algo", SETTINGS)
def test_a_missing_mask_is_named(algo):
    def unmasked(reward, next_value, terminated, gamma):
        return one_step_target(reward, next_value, terminated & False, gamma)

    assert probe(algo, skip=all_but("termination"), targets=unmasked).bugs == ["missing-done-mask"]


@pytest.mark.parametrize("algo", SETTINGS)
def test_no_value_flows_back_through_a_target_that_never_moves(algo):
    assert probe(algo, skip=all_but("truncation"), update_targets=lambda **_: None).bugs


def test_one_wrong_agent_fails_the_team():
    def act(obs):
        return {"first": best_action(obs["first"].argmax(), False), "second": 0}

    assert run_probes(lambda *_: (act, None), team=True).bugs == ["policy-not-learned"]
    with pytest.raises(rlcourse.UsageError, match="a dict by agent"):
        run_probes(lambda *_: (lambda obs: 0, None), team=True)
