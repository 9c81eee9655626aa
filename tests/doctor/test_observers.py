"""Rows are followed in whatever form a script keeps them, and what they show is told truly."""

import inspect
import itertools
from collections import deque

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn
from torch.distributions import Categorical

from rlcourse import doctor
from rlcourse.doctor.probe.observers import tape

ROWS = {"obs-stale", "obs-aliased", "obs-destroyed", "replay-unwritten", "max-for-taken-action"}


def cart(change=None, space=None):
    env = gym.make("CartPole-v1", max_episode_steps=15)
    return gym.wrappers.TransformObservation(env, change, space) if change else env


def drawn(obs):
    """[16, 12, 3] bytes, which are neither alike in their rows nor in their columns."""
    waves = np.sin(np.arange(576) * 0.7 + 40 * np.resize(obs, 576))
    return (127 + 120 * waves).astype(np.uint8).reshape(16, 12, 3)


def pixels():
    return cart(drawn, gym.spaces.Box(0, 255, (16, 12, 3), np.uint8))


class Lazy:
    """As the LazyFrames of old frame stacks: no array, until somebody asks."""

    def __init__(self, frames):
        self.frames = frames

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.frames, dtype)


def mlp(inputs=4):
    return nn.Sequential(nn.Flatten(), nn.Linear(inputs, 8), nn.Tanh(), nn.Linear(8, 2))


def conv(channels=3, size=48):
    return nn.Sequential(nn.Conv2d(channels, 4, 4, 4), nn.Flatten(), nn.Linear(size, 2))


class Around(nn.Module):
    """It does something to its input before its layers get that."""

    def __init__(self, before, layers):
        super().__init__()
        self.before, self.layers = before, layers

    def forward(self, x):
        return self.layers(self.before(x))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.memory, self.head = nn.GRU(4, 8, batch_first=True), nn.Linear(8, 2)

    def forward(self, windows):
        return self.head(self.memory(windows)[0][:, -1])


class Box:
    def __init__(self, rows):
        self.rows = rows


def channels_first(frames):
    return frames[-1].transpose(2, 0, 1) / 255


def dqn(
    env=cart,
    net=mlp,
    see=lambda frames: frames[-1],
    call=lambda net, x: net(x),
    fault="",
    log=lambda q, state, first: None,
    buffer=np.float32,
    pick=lambda q, a: q.gather(1, torch.tensor(a)[:, None])[:, 0],
    explore=0.2,
    warm_up=0,
    steps=90,
):
    """`see` makes the network's input from the last three observations."""
    torch.manual_seed(0)
    env, net, rng = env(), net(), np.random.default_rng(0)
    optimizer = torch.optim.Adam(net.parameters(), 0.001)

    def q(rows):
        return call(net, torch.tensor(np.array(rows), dtype=torch.float32))

    with doctor.watch() as report:
        frames = deque([env.reset(seed=0)[0]] * 3, maxlen=3)
        state = first = np.array(see(frames))
        states, later = (np.zeros((400, *state.shape), buffer) for _ in range(2))
        actions, alive = np.zeros(400, int), np.zeros(400, np.float32)
        for t in range(steps):
            greedy = t >= warm_up and rng.random() >= explore
            action = int(q([state]).argmax()) if greedy else int(rng.integers(2))
            played = int(rng.integers(2)) if greedy and fault == "mismatch" else action
            obs, _, terminated, truncated, _ = env.step(played)
            frames.append(obs)
            states[t], actions[t], later[t], alive[t] = state, action, see(frames), not terminated
            if t >= 24:
                i = rng.integers(400 if fault == "capacity" else t + 1, size=24)
                with torch.no_grad():
                    target = 1 + 0.9 * torch.tensor(alive[i]) * q(later[i]).amax(1)
                optimizer.zero_grad()
                nn.functional.mse_loss(pick(q(states[i]), actions[i]), target).backward()
                optimizer.step()
            log(q, state, first)
            state = state if fault == "stale" else np.array(see(frames))
            if terminated or truncated:
                frames = deque([env.reset()[0]] * 3, maxlen=3)
                state = np.array(see(frames))
    assert not [why for why in report.not_checked.values() if "could not follow" in why]
    return report


def line(report):
    return inspect.getsource(inspect.getmodule(line)).splitlines()[report.findings[0].line - 1]


FORMS = {
    "pixels": {"env": pixels, "net": conv, "see": channels_first},
    "pixels scaled inside": {
        "env": pixels,
        "net": lambda: Around(lambda x: x.permute(0, 3, 1, 2) / 127.5 - 1, conv()),
    },
    "stacked pixels": {
        "env": pixels,
        "net": lambda: conv(9),
        "see": lambda frames: np.concatenate(frames, axis=2).transpose(2, 0, 1) / 255,
    },
    "lazy frames": {
        "env": lambda: cart(lambda obs: Lazy([drawn(obs)[..., i] for i in range(3)])),
        "net": conv,
        "see": lambda frames: np.array(frames[-1]) / 255,
    },
    "a wrapper's stack": {
        "env": lambda: gym.wrappers.FrameStackObservation(cart(), 3),
        "net": lambda: mlp(12),
    },
    "a stack, newest first": {"net": lambda: mlp(12), "see": lambda f: np.ravel(list(f)[::-1])},
    "a stack on the last axis": {"net": lambda: mlp(12), "see": lambda f: np.stack(f, axis=-1)},
    "a dict, joined": {
        "env": lambda: cart(lambda obs: {"goal": np.ones(1), "body": obs}),
        "net": lambda: mlp(5),
        "see": lambda frames: np.concatenate([*frames[-1].values()]),
    },
    "a window for a recurrent network": {"net": Recurrent, "see": np.array},
    "a container": {
        "net": lambda: Around(lambda box: box.rows, mlp()),
        "call": lambda net, x: net(Box(x)),
    },
    "a keyword": {"net": lambda: Around(torch.clone, mlp()), "call": lambda net, x: net(x=x)},
    "forward": {"call": lambda net, x: net.forward(x)},
    "NumPy indices": {"pick": lambda q, a: q[np.arange(len(a)), a]},
    "a range and a list": {"pick": lambda q, a: q[range(len(a)), a.tolist()]},
    "a loop": {"pick": lambda q, a: torch.stack([q[i][a[i]] for i in range(len(a))])},
}


@pytest.mark.parametrize("form", FORMS)
def test_rows_are_followed(form):
    right = dqn(**FORMS[form])
    unchecked = {"replay-unwritten"} if "window" in form else set()  # its frames may be padding
    assert not right.findings and ROWS - set(right.checked) == unchecked, right
    assert dqn(**FORMS[form], fault="mismatch").bugs == ["sample-mismatch"]


@pytest.mark.parametrize("form", ["pixels", "stacked pixels", "a dict, joined", "a container"])
def test_a_stale_observation_is_named_where_it_is_used(form):
    report = dqn(**FORMS[form], fault="stale")
    assert report.bugs == ["obs-stale"] and "q([state])" in line(report), report


def test_frames_that_the_script_redraws_are_known_by_what_the_network_was_shown():
    form = {"env": pixels, "net": lambda: mlp(48), "see": lambda f: f[-1][::2, ::2].mean(2) / 255}
    form |= {"explore": 0, "warm_up": 0}
    assert not dqn(**form).findings
    assert dqn(**form, fault="mismatch").bugs == ["sample-mismatch"]
    assert dqn(**form, fault="stale").bugs == ["obs-stale"]


def test_a_rescaled_window_is_not_stale_for_holding_the_last_observation():
    assert not dqn(net=Recurrent, see=lambda frames: np.array(frames)[1:] / 2).findings


def test_an_inverse_model_learns_the_action_before_its_observation_on_purpose():
    env, net, rows = cart(), mlp(), []
    with doctor.watch() as report:
        env.reset(seed=0)
        for action in np.random.default_rng(0).integers(2, size=100):
            obs, _, terminated, truncated, _ = env.step(action)
            rows.append((torch.tensor(obs), torch.tensor(action)))
            if terminated or truncated:
                env.reset()
        later, actions = map(torch.stack, zip(*rows, strict=True))
        nn.functional.cross_entropy(net(later), actions).backward()
    assert not report.findings


@pytest.mark.parametrize("explore", [0.2, 0.8])
@pytest.mark.parametrize(
    "log",
    [
        lambda q, state, first: q([state]).max().item(),
        lambda q, state, first: q([first]).detach().numpy(),
        lambda q, state, first: q([state]).argmax().item(),
    ],
)
def test_calls_for_a_log_are_no_stale_observations(log, explore):
    assert not dqn(log=log, explore=explore).findings


@pytest.mark.parametrize("every", [3, 15])
def test_a_log_that_is_kept_now_and_then(every):
    calls = itertools.count()

    def log(q, state, first):
        return next(calls) % every or q([first]).max().item()

    assert not dqn(log=log, explore=0.7, steps=200).findings


def test_a_log_of_the_warm_up_alone_is_no_stale_observation():
    assert not dqn(log=lambda q, state, first: q([state]).max().item(), warm_up=999).bugs


def test_nothing_about_actions_is_fine_from_a_warm_up():
    assert "sample-mismatch" in dqn(steps=400).checked
    report = dqn(fault="mismatch", warm_up=999)
    assert "warm-up" in report.not_checked["sample-mismatch"] and "obs-stale" in report.not_checked


@pytest.mark.parametrize(
    "form",
    [
        {"env": lambda: cart(lambda obs: obs.astype(np.int32))},
        {"see": lambda frames: frames[-1].astype(np.int8)},
        {"buffer": np.int8},
        {"net": lambda: Around(lambda x: x.long().float(), mlp())},
        {"see": lambda frames: frames[-1] / np.float32([4.8, 3e30, 0.4, 3e30])},
        FORMS["pixels"] | {"net": lambda: Around(lambda x: x / 255, conv())},
        FORMS["pixels"] | {"see": lambda frames: channels_first(frames).astype(np.uint8)},
        FORMS["pixels"] | {"buffer": np.uint8},
    ],
)
def test_flattened_observations(form):
    assert dqn(**form).bugs == ["obs-destroyed"]


@pytest.mark.parametrize(
    "see",
    [
        lambda frames: frames[-1] * np.float32([1, 0, 1, 0]),  # velocities are hidden
        lambda frames: np.sign(frames[-1]),
        lambda frames: np.rint(frames[-1] * 100),
        lambda frames: frames[-1] / 10,
    ],
)
def test_coarse_features_on_purpose_are_no_bug(see):
    assert not dqn(see=see).bugs


@pytest.mark.parametrize("form", ["forward", "pixels"])
def test_rows_that_were_never_written(form):
    assert dqn(**FORMS[form], fault="capacity").bugs == ["replay-unwritten"]


def policy_gradient(
    rows_for=lambda rows: rows[-30:], padding=0, weigh=lambda advantages: advantages
):
    torch.manual_seed(0)
    env, net, rows = cart(), mlp(), []
    optimizer = torch.optim.SGD(net.parameters(), 0.05)
    with doctor.watch() as report:
        obs, _ = env.reset(seed=0)
        for _ in range(7):
            for _ in range(30):
                with torch.no_grad():
                    action = Categorical(logits=net(torch.tensor(obs)[None])[0]).sample()
                rows.append((torch.tensor(obs), action, torch.randn(())))
                obs, _, terminated, truncated, _ = env.step(int(action))
                obs = env.reset()[0] if terminated or truncated else obs
            blank = [(torch.zeros(4), torch.tensor(0), torch.zeros(()))] * padding
            states, actions, weights = map(torch.stack, zip(*rows_for(rows), *blank, strict=True))
            optimizer.zero_grad()
            (-Categorical(logits=net(states)).log_prob(actions) * weigh(weights)).mean().backward()
            optimizer.step()
    return report


def test_old_rollouts():
    assert "stale-rollout" in policy_gradient().checked
    assert policy_gradient(lambda rows: rows).bugs == ["stale-rollout"]
    assert policy_gradient(lambda rows: rows[:30]).bugs == ["stale-rollout"]
    replay = policy_gradient(lambda rows: rows[:: len(rows) // 15])
    assert [(f.kind, f.severity) for f in replay.findings] == [("stale-rollout", "note")]


def test_a_fixed_data_set_with_positive_weights_is_offline_learning():
    assert not policy_gradient(lambda rows: rows[:30], weigh=torch.exp).bugs


def test_a_lag_of_one_rollout_may_be_meant():
    assert not policy_gradient(lambda rows: rows[-60:][:30]).bugs


def test_padding_that_is_masked_is_no_unwritten_row():
    assert not policy_gradient(padding=10).findings


@pytest.mark.parametrize(
    ("fault", "kind"),
    [("", None), ("pile", "grad-not-cleared"), ("leak", "target-grad-leak")],
)
def test_errors_summed_over_a_rollout_that_is_longer_than_the_tape(fault, kind, monkeypatch):
    monkeypatch.setattr(tape, "MAX_NODES", 400)
    torch.manual_seed(0)
    env, net = cart(), mlp()
    optimizer = torch.optim.SGD(net.parameters(), 0.001)
    with doctor.watch() as report:
        obs, _ = env.reset(seed=0)
        for _ in range(3):
            total = 0
            for step in range(80):
                values, action = net(torch.tensor(obs)[None])[0], step % 2
                obs, reward, terminated, truncated, _ = env.step(action)
                later = net(torch.tensor(obs)[None]).max()
                later = later if fault == "leak" else later.detach()
                total += (reward + 0.9 * (not terminated) * later - values[action]) ** 2
                obs = env.reset()[0] if terminated or truncated else obs
            if fault != "pile":
                optimizer.zero_grad()
            total.backward()
            optimizer.step()
    assert report.bugs == [kind] * bool(kind)
    assert kind or {"grad-not-cleared", "target-grad-leak"} <= set(report.checked), report
