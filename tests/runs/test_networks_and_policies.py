"""A user's network, the recurrent agent, a stranger's run, and the policy to take away."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

import rlcourse
from rlcourse import UsageError, cli
from rlcourse.core.recurrent import RecurrentAgent, collect_sequences
from rlcourse.debug import KLTrace
from rlcourse.envs.make import make_envs
from tests.devices.tiny import TINY, pole, train
from tests.runs import own_code
from tests.runs.own_code import Doors, Noisy

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    "algo", [algo for algo in TINY if "env" in TINY[algo] and algo not in ("iql", "maddpg")]
)
def test_your_network_trains_saves_and_loads(algo):
    run = train(algo, "cpu", network=(Noisy, {"width": 5}), hidden=(), out="run")
    obs = np.random.default_rng(0).normal(size=(6, run.agent.obs_dim))
    before = torch.get_rng_state()
    back = rlcourse.load("run")
    assert torch.get_rng_state().equal(before)
    memory = {"memory": {}} if algo == "ppo-lstm" else {}
    np.testing.assert_equal(back.value(obs, **memory), run.value(obs, **memory))
    own = [module for module in back.agent.modules() if isinstance(module, Noisy)]
    assert own and all((module.layers[1].weight != 1).any() for module in own)  # each was trained


def test_dropout_and_batch_norm_leave_the_ratio_at_one_and_a_dict_arrives_as_one():
    trace = KLTrace()
    rlcourse.train("ppo", env=lambda: Doors("observation"), network=Noisy, steps=1, observe=trace)
    assert trace.table()["check"][0] == "one before the step"


@pytest.mark.parametrize("algo", ["trpo", "td3", "sac"])
def test_frozen_layers_and_infinite_buffers_train_and_are_checkpointed(algo):
    train(algo, "cpu", network=own_code.Backbone, out="run")
    run = rlcourse.train(algo, resume="run", env=TINY[algo]["env"], steps=40)
    assert "optimizers" in run.resumes[0]["restored"]


def test_a_network_that_would_load_differently_is_refused():
    with pytest.raises(UsageError, match="register_buffer"):
        rlcourse.train("ppo", network=(own_code.Backbone, {"keeps": False}))


def test_a_network_that_changed_or_went_is_named_and_plot_needs_none(monkeypatch):
    rlcourse.train("a2c", network=Noisy, steps=500, out="run")
    monkeypatch.setattr(Noisy.__init__, "__defaults__", (9,))
    with pytest.raises(UsageError, match=r"Noisy has changed since training: .* is \[.*8"):
        rlcourse.load("run")
    monkeypatch.delattr(own_code, "Noisy")
    with pytest.raises(UsageError, match="Cannot find"):
        rlcourse.load("run")
    assert cli.main(["plot", "run"]) == 0


@pytest.mark.parametrize("what", ["env", "wrappers", "network"])
@pytest.mark.parametrize(
    ("module", "cwd"),
    [
        ("gift.run.theirs", "."),
        ("gift.theirs", "."),
        ("theirs", "gift/run"),
        ("this", "."),
        ("pip.__main__", "."),
    ],
)
def test_no_code_that_came_with_a_run_is_imported(what, module, cwd, monkeypatch, tmp_path):
    shutil.copytree(ROOT / "tests/fixtures/run-1", run := tmp_path / "gift/run")
    for folder in (run, run.parent):
        (folder / "theirs.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    record, name = json.loads((run / "run.json").read_text()), f"{module}:Thing"
    record["config"][what] = [name] if what == "wrappers" else name
    record["agent"] |= {"network": name} if what == "network" else {}
    (run / "run.json").write_text(json.dumps(record))
    monkeypatch.chdir(cwd)
    monkeypatch.setattr(sys, "path", [*sys.path, str(Path.cwd())])
    for line in (
        "eval",
        "play",
        "record",
        "train ppo --steps 99999 --resume",
        "train ppo --init-from",
    ):
        assert cli.main([*line.split(), str(run)]) == 2
    assert not (tmp_path / "ran").exists() and module not in sys.modules


def test_a_run_cannot_name_a_function_or_any_other_class(tmp_path):
    shutil.copytree(ROOT / "tests/fixtures/run-1", "run")
    record = json.loads(Path("run/run.json").read_text())
    for name in ("torch:load", "numpy:DataSource", "torch:os.system"):
        record["config"]["wrappers"] = [name]
        Path("run/run.json").write_text(json.dumps(record))
        with pytest.raises(UsageError, match=r"no subclass|Cannot find"):
            rlcourse.load("run").evaluate()


def test_the_lstm_s_state_starts_anew_with_each_episode_and_a_final_value_keeps_the_old():
    torch.manual_seed(0)
    envs = make_envs(pole, 2, 0)  # episodes of 3 steps, ended by the clock
    agent = RecurrentAgent(envs.observation_space, envs.action_space, (8,), False, 1.0, 4)
    obs, first, rollout, last = collect_sequences(envs, agent, 6, torch.zeros(2, 8))
    assert not last.any()
    lstm = torch.nn.LSTM(4, 4)  # torch's own, over one episode at a time
    lstm.load_state_dict({f"{name}_l0": x for name, x in agent.lstm.state_dict().items()})
    whole = torch.cat([obs[3:], rollout.next_obs[-1:, :, 4:]])
    torch.testing.assert_close(rollout.obs[3:, :, :4], lstm(whole)[0][:3])
    torch.testing.assert_close(rollout.next_obs[-1, :, :4], lstm(whole)[0][3])
    torch.testing.assert_close(agent.unroll(obs, first, rollout.truncated), rollout.obs)


def test_the_trace_names_a_state_that_is_not_reset_in_learning():
    for resets, named in ((None, False), (lambda rollout: rollout.terminated, True)):
        trace, rule = KLTrace(), {"resets": resets} if resets else {}
        train("ppo-lstm", "cpu", steps=200, learning_rate=0.02, observe=trace, **rule)
        assert ("ratio-not-one" in trace.table()["check"]) == named


def test_only_the_agent_with_a_memory_solves_a_task_that_needs_one():
    class Recall(gym.Env):
        observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.t, self.cue = 0, self.np_random.integers(2)
            return np.float32([2 * self.cue - 1]), {}

        def step(self, action):
            self.t += 1
            return (
                np.float32([0]),
                float(self.t == 3 and action == self.cue),
                self.t == 3,
                False,
                {},
            )

    settings = {"env": Recall, "steps": 4000, "num_envs": 16, "rollout_steps": 8, "value_scale": 1}
    assert rlcourse.train("ppo-lstm", **settings).evaluate(100).mean == 1
    assert rlcourse.train("ppo", **settings).evaluate(100).mean < 0.7


def test_act_takes_a_batch_in_each_form_and_samples_from_the_policy():
    run = rlcourse.train("a2c", env="Blackjack-v1", steps=2000)
    each = [(12, 4, 0), (20, 9, 1), (5, 1, 0)]
    singles = [run.act(obs) for obs in each]
    assert list(run.act(each)) == list(run.act(tuple(np.transpose(each)))) == singles
    np.testing.assert_allclose(run.value(each), [run.value(obs) for obs in each], atol=1e-5)
    assert run.policy()(tuple(torch.tensor(each).T)).tolist() == singles
    flat = run.agent.prepare(spaces.flatten(run.agent.observation_space, each[0]))
    torch.manual_seed(0)
    share = run.act(each[:1] * 2000, sample=True).mean()
    assert share == pytest.approx(run.agent.actor(flat).probs[1].item(), abs=0.04) and 0 < share < 1
    with pytest.raises(UsageError, match="nothing to sample"):
        train("dqn", "cpu").act(np.zeros(4), sample=True)
    assert np.ptp(train("sac", "cpu").act(np.zeros((9, 3)), sample=True)) > 0.1
    with pytest.raises(UsageError, match=r"memory = \{\}"):
        train("ppo-lstm", "cpu").act(np.zeros(4))


def as_tensors(obs):
    if isinstance(obs, dict):
        return {name: as_tensors(part) for name, part in obs.items()}
    return torch.tensor(np.array(obs))[None]


@pytest.mark.parametrize("algo", TINY)
def test_the_policy_acts_as_the_run_does(algo):
    run = train(algo, "cpu")
    policy, env = run.policy(), run.make_env(run.env)
    for seed in range(5):
        obs, _ = env.reset(seed=seed)
        if algo == "ppo-lstm":
            action, memory = policy(as_tensors(obs), memory=torch.zeros(1, 64))
            held = {}
            assert action == run.act(obs, memory=held)
            torch.testing.assert_close(memory, held["state"])
        else:
            torch.testing.assert_close(policy(as_tensors(obs)), as_tensors(run.act(obs)))


PLAY = """
import sys
sys.modules["rlcourse"] = None
import gymnasium as gym, numpy as np, onnxruntime, torch
session, module = onnxruntime.InferenceSession("p.onnx"), torch.export.load("p.pt2").module()
by_onnx = lambda x: session.run(["action"], {"obs": x})[0]
for act in (by_onnx, lambda x: module(torch.tensor(x)).numpy()):
    env, total = gym.make("Pendulum-v1"), 0
    obs, _ = env.reset(seed=0)
    for _ in range(50):
        obs, reward, *_ = env.step(act(obs[None])[0])
        total += reward
    assert act(np.zeros((7, 3), np.float32)).shape == (7, 1)
    print(total)
"""


def test_exported_files_play_without_rlcourse_as_the_run_does(capsys):
    run = rlcourse.train("td3", steps=1500, out="run")
    for suffix in ("pt2", "onnx"):
        assert cli.main(["export", "run", "--out", f"p.{suffix}"]) == 0
    for name, words in (("p.pt2", "already exists"), ("p.pt", "must end in .pt2 or .onnx")):
        assert cli.main(["export", "run", "--out", name]) == 2 and words in capsys.readouterr().err
    done = subprocess.run([sys.executable, "-c", PLAY], capture_output=True, text=True)
    env = gym.make("Pendulum-v1", max_episode_steps=50)
    wanted = sum(run.play(env, 0))
    assert list(map(float, done.stdout.split())) == pytest.approx([wanted] * 2, rel=1e-3), (
        done.stderr
    )
    run.agent.normalizer.count = 0  # the control: the bare network
    assert sum(run.play(env, 0)) != pytest.approx(wanted, rel=1e-3)


def test_a_dict_a_mask_a_memory_and_your_network_are_exported():
    import onnxruntime

    run = rlcourse.train("ppo-lstm", env=lambda: Doors("observation"), network=Noisy, steps=1)
    obs = {"observation": torch.ones(4, 1), "action_mask": torch.eye(4, dtype=torch.int8)}
    memory = torch.randn(4, 64)
    wanted = run.policy()(obs, memory=memory)
    assert wanted[0].tolist() == [0, 1, 2, 3]
    module = torch.export.load(run.export("p.pt2")).module()
    torch.testing.assert_close(module(obs, memory=memory), wanted)
    inputs = {f"obs_{key}": x.numpy() for key, x in obs.items()} | {"memory": memory.numpy()}
    session = onnxruntime.InferenceSession(run.export("p.onnx"))
    got = session.run(["action", "next_memory"], inputs)
    torch.testing.assert_close(tuple(map(torch.tensor, got)), wanted)
