"""A3C's three modes, against the gradient of one batch, torch's RMSprop, and each other."""

import itertools
import math

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.envs.classic_control import CartPoleEnv
from torch.nn.utils import parameters_to_vector

import rlcourse
from rlcourse.algos import a3c
from rlcourse.core.events import Applied, Received
from rlcourse.core.returns import gae
from rlcourse.core.rollouts import collect_steps
from rlcourse.core.targets import frozen_copy
from rlcourse.debug import find_aliases, run_probes, snapshot
from rlcourse.parallel.gradients import load_weights, named_gradients, named_weights

MODES = ("data", "gradients", "hogwild")
each_mode = pytest.mark.parametrize("mode", MODES)


def brief(mode, **settings):
    usual = {"backend": "threads", "steps": 640, "num_envs": 2, "rollout_steps": 8}
    return rlcourse.train("a3c", mode=mode, **usual | settings)


def test_gradients_weighted_by_size_equal_the_joined_batchs(tmp_path):
    def collect(envs, agent, steps):
        """Rollouts of unequal lengths, which the test gets to see too."""
        steps = 3 + int(torch.randint(1000, ()))
        rollout = collect_steps(envs, agent, steps)
        torch.save(list(rollout), tmp_path / f"{2 * steps}.pt")
        return rollout

    sizes, seen = [], {}

    def observe(event):
        if isinstance(event, Received):
            sizes.append(event.size)
        if isinstance(event, Applied):
            seen.update(agent=frozen_copy(event.agent), grads=named_gradients(event.agent))

    run = brief(
        "gradients", backend="local", steps=1, apply_every=3, collect=collect, observe=observe
    )
    assert len(set(sizes)) > 1 and run.steps == sum(sizes)

    agent, rows = seen["agent"].requires_grad_(), []
    for size in sizes:
        obs, action, _, reward, next_obs, *endings, _ = torch.load(tmp_path / f"{size}.pt")
        with torch.no_grad():
            value = agent.critic(obs)
            advantage = gae(reward, value, agent.critic(next_obs), *endings, 0.99, 0.95)
        rows.append([x.flatten(0, 1) for x in (obs, action, advantage, advantage + value)])
    obs, action, advantage, target = map(torch.cat, zip(*rows, strict=True))
    dist = agent.actor(obs)
    loss = (agent.critic(obs) - target) ** 2 - dist.log_prob(action) * advantage
    agent.zero_grad()
    (loss - 0.01 * dist.entropy()).mean().backward()
    for name, expected in named_gradients(agent).items():
        scale = np.abs(expected).max()
        np.testing.assert_allclose(seen["grads"][name], expected, atol=1e-3 * scale)


def test_no_message_aliases_a_live_gradient():
    models, found = [], []

    def send(model):
        models.append(model)
        return named_gradients(model)

    def observe(event):
        if isinstance(event, Received):
            live = [p.grad for p in models[-1].parameters()]
            assert all(grad is not None for grad in live)
            found.append(find_aliases(event.gradients, live))

    brief("gradients", workers=1, steps=64, send=send, observe=observe)
    assert found == [[]] * 4


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_with_one_worker_the_three_modes_are_one_algorithm(env, device):
    settings = {"env": env, "workers": 1, "steps": 320, "device": device, "learning_rate": 1e-3}
    first, *others = (brief(mode, **settings) for mode in MODES)
    assert first.device.startswith(device)
    for run in others:
        torch.testing.assert_close(
            run.agent.state_dict(), first.agent.state_dict(), atol=2e-4, rtol=0
        )
        assert run.tables["staleness"]["staleness"].max() == 0
    assert snapshot(first.agent).changed(brief("data", **settings | {"steps": 1}).agent)


def test_the_modes_agree_where_a_vector_env_makes_rollouts_of_unequal_size():
    settings = {"workers": 1, "num_envs": 16, "rollout_steps": 16, "steps": 1500}
    first, *others = (parameters_to_vector(brief(m, **settings).agent.parameters()) for m in MODES)
    assert all((other - first).abs().mean() < 1e-6 for other in others)


def test_in_data_mode_several_workers_play_on_during_an_update():
    staleness = brief("data", workers=2, apply_every=1).tables["staleness"]["staleness"]
    assert staleness[0] == 0 and staleness[1:].min() >= 1


@each_mode
def test_one_worker_gives_the_same_run_in_a_process_and_on_a_thread(mode):
    thread, process = (brief(mode, workers=1, backend=b) for b in ("threads", "local"))
    assert snapshot(thread.agent).changed(process.agent) == []
    np.testing.assert_equal(thread.tables, process.tables)


@pytest.mark.parametrize("seed", range(3))
def test_rmsprop_is_torchs(seed):
    generator = torch.Generator().manual_seed(seed)
    start, *grads = torch.randn(21, 5, generator=generator) * 10.0 ** torch.arange(-5, 0)
    theirs, ours, square_avg = start.clone(), start.clone(), torch.zeros(5)
    optimizer = torch.optim.RMSprop([theirs], lr=0.01, alpha=0.99, eps=1e-5)
    for theirs.grad in grads:
        optimizer.step()
        a3c.rmsprop_step(ours, theirs.grad, square_avg, 0.01)
    torch.testing.assert_close(ours, theirs)


def test_hogwilds_processes_share_weights_statistics_and_the_global_step():
    def count(weight, grad, square_avg, learning_rate):
        square_avg += 1
        weight.copy_(square_avg * 1e-3)

    run = brief("hogwild", backend="local", steps=6400, rmsprop=count, learning_rate=1)
    by_worker = np.bincount(run.tables["staleness"]["worker"])
    assert len(by_worker) == 2 and by_worker.min() > 20 and by_worker.sum() == 200
    # With no lock, a rare count is lost. Private statistics would stop at one worker's count.
    assert run.agent.actor.net[0].bias[0] * 1e3 > by_worker.max() + 10
    updates = run.tables["updates"]
    lag = updates["learning_rate"] - (1 - updates["step"] / 6400)
    assert np.abs(np.median(lag)) < 0.03 and updates["learning_rate"].min() < 0.03


@pytest.mark.parametrize("mode", MODES[:2])
def test_staleness_counts_the_updates_since_a_worker_read_the_weights(mode):
    """The weights carry their own version, and the rollout carries it back in its length."""

    def stamp(weight, grad, square_avg, learning_rate):
        weight += weight.numel() == 1  # the critic's last bias, which starts at 0

    def collect(envs, agent, steps):
        return collect_steps(envs, agent, 1 + int(agent.critic.net[-1].bias))

    events = []
    settings = {"workers": 3, "apply_every": 1, "num_envs": 1, "observe": events.append}
    run = brief(mode, steps=200, rmsprop=stamp, collect=collect, **settings)
    read = np.array([event.size - 1 for event in events if isinstance(event, Received)])
    assert run.tables["staleness"]["staleness"].tolist() == (np.arange(len(read)) - read).tolist()
    assert run.tables["staleness"]["staleness"].max() >= 1


def test_hogwild_counts_an_update_that_came_in_between():
    reads = itertools.count()

    def sync(model, weights):
        load_weights(model, weights)
        next(reads)

    table = brief("hogwild", workers=3, steps=3200, sync=sync).tables["staleness"]
    # Each update makes at most the two other workers' gradients stale, and two may be unreported.
    assert 0 < table["staleness"].sum() <= 2 * next(reads)


@each_mode
def test_the_record_holds_every_workers_steps_episodes_and_observations(mode, tmp_path):
    run = brief(mode, workers=3, out=tmp_path / "run")
    assert run.steps == run.agent.normalizer.count == 640
    episodes = run.tables["episodes"]
    assert 640 - 6 * 100 < episodes["length"].sum() <= 640 and all(np.diff(episodes["step"]) >= 0)
    np.testing.assert_equal(rlcourse.load(tmp_path / "run").tables, run.tables)


def test_workers_play_different_episodes():
    firsts = []

    class Seen(CartPoleEnv):
        def reset(self, *, seed=None, options=None):
            firsts.extend([] if seed is None else [seed])
            return super().reset(seed=seed, options=options)

    brief("data", env=Seen, workers=3, steps=1)
    assert len(firsts) == len(set(firsts)) == 8


class Breaks(gym.Wrapper):
    def __init__(self):
        super().__init__(gym.make("CartPole-v1"))
        self.count = 0

    def step(self, action):
        self.count += 1
        if self.count == 100:
            raise OSError("the simulator is gone")
        return super().step(action)


@each_mode
def test_a_worker_that_raises_gives_its_error_and_the_run_so_far(mode, tmp_path):
    backend = "local" if mode == "gradients" else "threads"
    with pytest.raises(
        rlcourse.WorkerError, match="raised OSError: the simulator is gone"
    ) as caught:
        brief(mode, env=Breaks, steps=10**9, backend=backend, out=tmp_path / "run")
    assert "in step" in caught.value.__notes__[0]
    saved = rlcourse.load(tmp_path / "run")
    assert saved.stopped == "failed" and saved.steps == caught.value.run.steps >= 192


@each_mode
def test_a_nan_is_named_and_a_rule_may_answer_in_float64(mode):
    with pytest.raises(rlcourse.NonFiniteError, match="value_loss is nan"):
        brief(mode, value_loss=lambda value, target: value.mean() * math.nan)
    doubles = {
        "send": lambda model: {k: g.astype(float) for k, g in named_gradients(model).items()},
        "advantages": lambda *args: gae(*args).double(),
    }
    assert np.isfinite(named_weights(brief(mode, **doubles).agent)["actor.net.0.bias"]).all()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"mode": "hogwild", "backend": "ray"}, "On Ray, use mode gradients"),
        ({"mode": "data", "address": "head:6379"}, "Choose backend ray"),
        ({"mode": "weights"}, "'data' or 'gradients' or 'hogwild'"),
        ({"mode": "data", "workers": 1000}, "at most 64"),
    ],
)
def test_bad_settings_are_refused(settings, words):
    with pytest.raises(rlcourse.UsageError, match=words):
        brief(**settings)


@each_mode
def test_it_passes_the_probes(mode):
    settings = {"steps": 6000, "num_envs": 16, "hidden": (16,), "normalize_obs": False}
    settings |= {"rollout_steps": 2, "learning_rate": 0.02, "critic_learning_rate": 0.02}
    report = run_probes(
        lambda env, gamma, seed: brief(mode, env=env, gamma=gamma, seed=seed, **settings)
    )
    assert report.ok, report


@each_mode
def test_it_learns_cartpole_in_most_seeds(mode):
    goal = {"mode": mode, "backend": "threads", "until": 150}
    runs = (rlcourse.train("a3c", seed=seed, **goal) for seed in range(4))
    reached = (run for run in runs if run.stopped == "until" and run.steps < 60_000)
    assert len(list(itertools.islice(reached, 2))) == 2
