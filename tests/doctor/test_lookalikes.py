"""Scripts that look alike to the doctor: it tells them apart, or says that it cannot."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn
from torch.distributions import Beta, Categorical, Normal

from rlcourse import doctor


def mlp(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 8), nn.Tanh(), nn.Linear(8, outputs))


def dqn(fault="", munchausen=False):
    torch.manual_seed(0)
    env, rng = gym.make("CartPole-v1"), np.random.default_rng(0)
    q, slow, steps = mlp(4, 2), mlp(4, 2), []
    slow.load_state_dict(q.state_dict())
    optimizer = torch.optim.Adam(q.parameters())
    with doctor.watch() as report:
        obs = env.reset(seed=0)[0].copy()
        for t in range(90):
            best = int(q(torch.tensor(obs)).argmax())
            action = best if rng.random() < 0.3 else int(rng.integers(2))
            after, _, done, _, _ = env.step(action)
            if fault == "rebound early":
                obs = after
            elif fault == "one array":
                obs[:] = after
            steps.append((obs.copy(), action, after, 1.0 - done))
            obs = (env.reset()[0] if done else after).copy()
            if t >= 24:
                drawn = [steps[i] for i in rng.integers(t + 1, size=24)]
                s, a, later, alive = (torch.tensor(np.array(x)) for x in zip(*drawn, strict=True))
                target = 1 + 0.9 * alive.float() * slow(s if fault == "passed" else later).amax(1)
                if munchausen:
                    target = target + slow(s).gather(1, a[:, None])[:, 0]
                optimizer.zero_grad()
                nn.functional.mse_loss(q(s).gather(1, a[:, None])[:, 0], target).backward()
                optimizer.step()
                if fault == "own update":
                    for weight in q.parameters():
                        weight.data.copy_(0.99 * weight.data + 0.01 * weight.data)
    return report


@pytest.mark.parametrize("fault", ["rebound early", "one array", "passed"])
def test_a_next_observation_that_is_the_observation_is_named_with_its_causes(fault):
    report = dqn(fault)
    (finding,) = report.findings
    assert finding.severity == "bug" and "same as the observation" in finding.symptom
    assert len(finding.causes) == 2 and "Not ruled out: obs-aliased" in repr(report)
    assert "obs-aliased" in report.not_checked


def test_a_network_that_is_updated_from_itself_leaves_its_target_stale():
    assert dqn("own update").bugs == ["target-stale"]


def test_a_target_may_look_at_both_observations():
    assert not dqn(munchausen=True).findings


def test_a_target_that_collects_gradients_is_not_counted_among_the_weights_that_learn():
    vitals = dqn().vitals
    assert (vitals.tensors, vitals.still) == (4, "")


@pytest.mark.parametrize("scale", [1, 2])
def test_the_scale_is_that_of_the_draw_and_not_of_a_squashed_mean(scale):
    torch.manual_seed(0)
    env, policy = gym.make("Pendulum-v1"), mlp(3, 1)
    optimizer = torch.optim.Adam(policy.parameters())
    with doctor.watch() as report:
        obs = env.reset(seed=0)[0]
        for _ in range(80):
            mean = policy(torch.tensor(obs))
            draw = Normal(mean, 1.0).rsample()
            action, _ = draw.tanh() * scale, mean.tanh() * scale
            obs, reward, *_ = env.step(action.detach().numpy())
            optimizer.zero_grad()
            (-float(reward) * (mean - draw.detach()).square()).sum().backward()
            optimizer.step()
    assert "action-scale" in (report.checked if scale == 2 else report.bugs), report


def test_a_return_that_is_a_python_number_makes_a_policy_gradient():
    torch.manual_seed(0)
    env, policy = gym.make("CartPole-v1", max_episode_steps=8), mlp(4, 2)
    optimizer = torch.optim.Adam(policy.parameters())
    with doctor.watch() as report:
        for episode in range(8):
            obs, terms = env.reset(seed=episode)[0], []
            for to_go in range(8, 0, -1):
                probs = policy(torch.tensor(obs)).softmax(-1)
                action = int(probs.multinomial(1))
                obs = env.step(action)[0]
                terms.append(-probs[action].log() * float(to_go))
            optimizer.zero_grad()
            sum(terms).backward()
            optimizer.step()
    assert "stale-rollout" in report.checked, report


@pytest.mark.parametrize("fault", ["", "sample-mismatch"])
def test_the_actions_of_a_beta_policy_are_followed(fault):
    torch.manual_seed(0)
    env, net = gym.make("Pendulum-v1"), mlp(3, 2)
    optimizer = torch.optim.Adam(net.parameters())

    def policy(obs):
        return Beta(*(1 + net(obs).exp()).chunk(2, -1))

    with doctor.watch() as report:
        obs = env.reset(seed=0)[0]
        for _ in range(3):
            steps = []
            for _ in range(32):
                state = torch.tensor(obs)
                action = policy(state).sample()
                played = policy(state).sample() if fault else action
                obs, reward, *_ = env.step(4 * played.numpy() - 2)
                steps.append((state, action, torch.tensor([float(reward)])))
            states, actions, rewards = map(torch.stack, zip(*steps, strict=True))
            optimizer.zero_grad()
            (-policy(states).log_prob(actions) * rewards).mean().backward()
            optimizer.step()
    assert (
        report.bugs == [fault]
        if fault
        else {"sample-mismatch", "stale-rollout"} <= {*report.checked}
    )


@pytest.mark.parametrize("evaluates", [False, True])
def test_training_on_envs_that_are_not_seen_is_neither_accused_nor_cleared(evaluates, monkeypatch):
    monkeypatch.setattr("multiprocessing.active_children", lambda: ["a worker with the envs"])
    torch.manual_seed(0)
    env, policy = gym.make("CartPole-v1"), mlp(4, 2)
    optimizer = torch.optim.Adam(policy.parameters())
    with doctor.watch() as report:
        for _ in range(8):
            actions = Categorical(logits=policy(torch.randn(16, 4)))
            optimizer.zero_grad()
            (-actions.log_prob(actions.sample()) * torch.randn(16)).mean().backward()
            optimizer.step()
            obs = env.reset(seed=0)[0]
            for _ in range(6 * evaluates):
                obs = env.step(int(policy(torch.tensor(obs)).argmax()))[0]
    assert not report.findings and "probs-as-logits" in report.checked
    assert ("worker processes" if evaluates else "no env") in report.not_checked["obs-stale"]
