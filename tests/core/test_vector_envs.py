"""An env's native vector form spends a step on each reset. Nothing may learn from that step."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.envs.classic_control.cartpole import CartPoleEnv, CartPoleVectorEnv

import rlcourse
from rlcourse.algos import a2c
from rlcourse.core.env_batch import EnvList, VectorEnvBatch
from rlcourse.core.networks import ActorCritic
from rlcourse.core.replay import Replay
from rlcourse.core.returns import advantages_and_targets, gae
from rlcourse.core.rollouts import collect_steps
from rlcourse.envs.make import make_envs


@pytest.fixture
def register():
    def registered(**options):
        usual = {"vector_entry_point": CartPoleVectorEnv, "max_episode_steps": 12}
        gym.register("Pole-v0", CartPoleEnv, **usual | options)
        return "Pole-v0"

    yield registered
    del gym.registry["Pole-v0"]


def follows_the_physics(obs, action, next_obs):
    """By the ordinary env, which shares no code with the vector form."""
    env = CartPoleEnv()
    env.reset(seed=0)
    env.state = obs.double().numpy()
    return np.allclose(env.step(int(action))[0], next_obs, atol=1e-5)


@pytest.mark.parametrize("limit", [3, 12])  # at 3, all copies end together
def test_a_flat_rollout_holds_every_real_transition_and_no_other(register, limit):
    torch.manual_seed(0)
    envs = make_envs(register(max_episode_steps=limit), 8, 0, vectorize=True)
    assert isinstance(envs, VectorEnvBatch)
    agent = ActorCritic(envs.observation_space, envs.action_space, normalize_obs=False)
    rollouts = [collect_steps(envs, agent, steps) for steps in (1, 11, 1, 1, 30)]
    batches = [rollout.flatten() for rollout in rollouts]
    assert all(len(batch.obs) for batch in batches)
    assert sum(len(batch.obs) for batch in batches) == envs.steps
    assert (envs.steps < 44 * 8) == (limit == 12)
    for batch in batches:
        assert all(map(follows_the_physics, batch.obs, batch.action, batch.next_obs))
    assert all(0 < total == length <= limit for _, total, length in envs.episodes)
    assert len(envs.episodes) == sum((b.terminated | b.truncated).sum() for b in batches)

    last = rollouts[-1]
    poisoned = last._replace(reward=last.reward.masked_fill(~last.valid, 1e6))
    clean, dirty = (
        advantages_and_targets(r, agent.critic, gae, 0.9, 0.9) for r in (last, poisoned)
    )
    torch.testing.assert_close(clean, dirty)


@pytest.mark.parametrize("n_steps", [1, 4])
def test_dqn_stores_no_reset_step(register, n_steps):
    kept = Replay(10_000)
    settings = {"steps": 800, "warmup": 800, "n_steps": n_steps, "gamma": 1}
    run = rlcourse.train("dqn", env=register(), make_replay=lambda _: kept, **settings)
    rows = kept.select(torch.arange(len(kept)))
    assert 0 <= run.steps - len(kept) <= 8 * (n_steps - 1)
    assert set(rows.reward.tolist()) == set(range(1, n_steps + 1))
    assert (rows.obs[:, 2].abs() < 0.2095).all()  # the pole has not yet fallen


@pytest.mark.parametrize("algo", ["a2c", "trpo", "ppo", "dqn"])
def test_the_native_form_is_used_unless_a_rule_of_yours_would_see_its_resets(algo, monkeypatch):
    used, step = [], CartPoleVectorEnv.step
    monkeypatch.setattr(CartPoleVectorEnv, "step", lambda *args: used.append(1) or step(*args))
    usual = rlcourse.algos.module_of(algo).train.__kwdefaults__["collect"]
    rlcourse.train(algo, steps=1, collect=lambda *args: usual(*args))
    if algo != "dqn":
        rlcourse.train(algo, steps=1, advantages=lambda *args: gae(*args))
    assert not used
    rlcourse.train(algo, steps=1)
    assert used


def test_a_loss_sees_as_many_rows_as_the_run_has_steps(register):
    sizes = []

    def loss(log_prob, *rest):
        sizes.append(len(log_prob))
        return a2c.actor_loss(log_prob, *rest)

    run = rlcourse.train("a2c", env=register(), steps=600, policy_loss=loss)
    assert sum(sizes) == run.steps and min(sizes) < 8 * 16


def preprocessed(**options):
    return gym.wrappers.vector.DtypeObservation(CartPoleVectorEnv(**options), np.float64)


@pytest.mark.parametrize(
    "options",
    [
        {"vector_entry_point": preprocessed},
        {"vector_entry_point": None},
        {"max_episode_steps": None},
        {"additional_wrappers": (gym.wrappers.ClipReward.wrapper_spec(min_reward=0),)},
    ],
)
def test_a_vector_form_that_may_be_another_task_is_not_used(register, options):
    assert isinstance(make_envs(register(**options), 8, 0, vectorize=True), EnvList)
