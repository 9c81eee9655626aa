"""Each recipe, as the page prints it, names a bug that is planted in Stable-Baselines3.

On the library as it is, tests/test_docs.py runs them, and their own assertions want no finding.
"""

import re
from pathlib import Path

import gymnasium as gym
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch
from stable_baselines3.common import buffers, policies, utils, vec_env
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.dqn.policies import DQNPolicy

from rlcourse import UsageError
from rlcourse.debug import KLTrace, TargetAudit, find_aliases

PAGE = (Path(__file__).parents[2] / "docs/recipes.md").read_text("utf-8")


def follow(words, cut=lambda code: code):
    """The names that the one recipe with these words leaves, once its assertion has failed."""
    (code,) = [block for block in re.findall(r"(?s)```python\n(.*?)```", PAGE) if words in block]
    names = {}
    with pytest.raises(AssertionError):
        exec(cut(code), names)
    return names


def afterwards(monkeypatch, owner, name, change):
    original = getattr(owner, name)

    def changed(self, *args, **kwargs):
        result = original(self, *args, **kwargs)
        return change(self, result)

    monkeypatch.setattr(owner, name, changed)


def test_the_trace_names_rows_that_were_shuffled_apart(monkeypatch):
    def shuffle(_, batch):
        return batch._replace(actions=batch.actions.roll(1, 0))

    afterwards(monkeypatch, buffers.RolloutBuffer, "_get_samples", shuffle)
    assert follow("KLTrace")["trace"].report().bugs == ["ratio-not-one"]


def masked():
    env = gym.Wrapper(gym.make("Acrobot-v1"))
    env.action_masks = lambda: [True, False, True]
    return env


@pytest.mark.parametrize(
    ("kind", "policy", "env", "settings"),
    [
        (sb3.PPO, "MlpPolicy", "Pendulum-v1", {"target_kl": 1e-5, "clip_range": 0.1}),
        (sb3_contrib.MaskablePPO, "MlpPolicy", masked(), {}),
        (sb3_contrib.RecurrentPPO, "MlpLstmPolicy", "CartPole-v1", {}),
    ],
)
def test_a_watched_model_trains_and_saves_as_any_other(kind, policy, env, settings):
    def new():
        return kind(policy, env, n_steps=64, batch_size=32, n_epochs=2, seed=0, **settings)

    plain, model = new().learn(128), new()
    with KLTrace().watch(model) as trace:
        model.learn(128, CheckpointCallback(100, "saved"))
    assert trace.report().ok
    assert set(trace.table()["clip"]) == {settings.get("clip_range", 0.2)}
    assert trace.table("update")["update"].tolist() == [0, 1]
    assert (trace.table()["entropy"] > 0.5).all()
    assert all(map(torch.equal, plain.policy.parameters(), model.policy.parameters()))
    assert "evaluate_actions" not in vars(model.policy) and "get" not in vars(model.rollout_buffer)
    kind.load("saved/rl_model_100_steps")


def test_the_trace_says_what_it_can_watch():
    refusal = pytest.raises(UsageError, match=r"not DQN\. In any other loop")
    with refusal, KLTrace().watch(sb3.DQN("MlpPolicy", "CartPole-v1", buffer_size=9)):
        pass


UPDATES = {
    "target-stale": lambda *_: None,
    "target-update-reversed": lambda online, target, tau: utils.polyak_update(target, online, tau),
    "target-partly-updated": lambda a, b, tau: utils.polyak_update(list(a)[:1], list(b)[:1], tau),
}


@pytest.mark.parametrize("algo", ["DQN", "TD3", "SAC"])
@pytest.mark.parametrize("kind", UPDATES)
def test_the_audit_names_a_wrong_update(monkeypatch, algo, kind):
    name = algo.lower()
    monkeypatch.setattr(f"stable_baselines3.{name}.{name}.polyak_update", UPDATES[kind])
    audit = follow(f"{algo}\n\nfrom rlcourse.debug import TargetAudit")["audit"]
    assert audit.report().bugs == [kind]


def test_the_audit_counts_gradient_steps_however_many_a_call_takes():
    small = {"policy_kwargs": {"net_arch": [8]}, "buffer_size": 200, "seed": 0}
    model = sb3.TD3("MlpPolicy", "Pendulum-v1", train_freq=10, gradient_steps=10, **small)
    with TargetAudit(online=model.critic, target=model.critic_target).watch() as audit:
        model.learn(130)
    rows = [(row["period"], row["updates"], row["tau"]) for row in audit.report().rows]
    assert rows == [(2, 15, pytest.approx(0.005, rel=0.01))] * 2  # the twin critics
    assert audit.table()["steps"][0] == 30


def test_a_target_that_shares_its_weights_is_found(monkeypatch):
    def share(policy, _):
        policy.q_net_target.load_state_dict(policy.q_net.state_dict(), assign=True)

    assert find_aliases(sb3.DQN("MlpPolicy", "CartPole-v1", buffer_size=9).policy) == []
    afterwards(monkeypatch, DQNPolicy, "_build", share)
    model = follow("find_aliases")["model"]
    assert len(find_aliases(model.q_net, model.q_net_target)) == 6
    assert len(find_aliases(model.policy)) == 6


def test_a_head_made_after_the_optimizer_is_found(monkeypatch):
    def replace_head(policy, _):
        policy.value_net = torch.nn.Linear(64, 1)

    afterwards(monkeypatch, policies.ActorCriticPolicy, "_build", replace_head)
    assert follow("gradient_flow")["report"].bugs == ["optimizer-wrong-params"]


def test_the_probes_name_a_lost_time_limit(monkeypatch):
    def forget(_, step):
        step[3][0]["TimeLimit.truncated"] = False
        return step

    afterwards(monkeypatch, vec_env.DummyVecEnv, "step_wait", forget)
    assert follow("run_probes")["report"].bugs == ["truncation-as-termination"]


def test_the_value_audit_names_a_critic_that_no_return_can_match(monkeypatch):
    afterwards(monkeypatch, policies.ActorCriticPolicy, "predict_values", lambda _, v: v + 200)
    names = follow("audit_values", lambda code: re.sub(r".*(run_probes\(|report\.ok).*", "", code))
    assert names["audit"].bugs == ["out-of-range"]


def test_compare_sees_a_change_that_flips_the_advantage(monkeypatch):
    train = sb3.A2C.train

    def flipped(model):
        model.rollout_buffer.advantages *= -1 if model.ent_coef else 1
        train(model)

    monkeypatch.setattr(sb3.A2C, "train", flipped)
    result = follow("Monitor")["result"]
    assert (result.outcome, result.side) == ("different", "below")
