"""What twin runs find: where a reward goes, whether actions follow it, and far time limits."""

import numpy as np
import pytest

from rlcourse import doctor
from rlcourse.bugs.kinds import ENDINGS
from rlcourse.doctor import inquiries
from rlcourse.doctor.inquiries import credit
from rlcourse.doctor.inquiries.reward_flow import flows
from rlcourse.doctor.probe.experiments.credit import Batch, Pulls

Q_LEARNING = """
import random
import gymnasium as gym, torch
torch.set_num_threads(1)
env = gym.make("CartPole-v1", max_episode_steps=120)
net = torch.nn.Linear(4, 2)
optimizer = torch.optim.SGD(net.parameters(), lr=0.01)
(obs, _), age, log = env.reset(), 0, []
for step in range(2300):
    best = int(net(torch.tensor(obs)).argmax())
    action = random.randrange(2) if random.random() < {epsilon} else best
    after, reward, fell, late, _ = env.step(action)
    age += 1
    log.append((obs.tolist(), action, reward, after.tolist(), float({stop})))
    obs, age = (env.reset()[0], 0) if fell or late else (after, age)
    if step > 100 and step % 10 == 0:
        s, a, r, s2, stop = map(torch.tensor, zip(*random.sample(log, 64)))
        goal = r + 0.9 * (1 - stop) * net(s2).amax(1).detach()
        optimizer.zero_grad()
        (net(s).gather(1, a[:, None])[:, 0] - goal).square().mean().backward()
        optimizer.step()
"""
ACTOR_CRITIC = """
import itertools
import gymnasium as gym, numpy as np, torch, torch.multiprocessing as mp
torch.set_num_threads(1)

def learn(shared):
    net, env = torch.nn.Linear(4, 3), gym.make("CartPole-v1", max_episode_steps={limit})
    optimizer = torch.optim.SGD(shared.parameters(), lr=1e-3)
    obs, _ = env.reset()
    for _ in range({rounds}):
        net.load_state_dict(shared.state_dict())
        log = []
        for _ in range(60):
            action = int(torch.multinomial(net(torch.tensor(obs))[:2].softmax(0).detach(), 1))
            after, reward, fell, late, _ = env.step(action)
            log.append((obs, action, reward, after, float({stop}), float(fell or late)))
            obs = env.reset()[0] if fell or late else after
        s, a, r, s2, stop, over = map(np.array, zip(*log))
        out = net(torch.tensor(s))
        goal = r + 0.9 * (1 - stop) * net(torch.tensor(s2))[:, 2].detach().numpy()
        error, carried, advantages = goal - out[:, 2].detach().numpy(), 0, np.zeros(60)
        for t in reversed(range(60)):
            advantages[t] = carried = {carry}
        chosen = out[:, :2].log_softmax(1).gather(1, torch.tensor(a)[:, None])[:, 0]
        fit = (out[:, 2] - torch.tensor(goal).float()).square().mean()
        net.zero_grad()
        (fit - (chosen * torch.tensor(advantages).float()).mean()).backward()
        for theirs, mine in zip(shared.parameters(), net.parameters()):
            theirs.grad = mine.grad
        optimizer.step()

if __name__ == "__main__":
    shared = torch.nn.Linear(4, 3).share_memory()
    {start}
"""
RIGHT = {
    "limit": 50,
    "rounds": 20,
    "stop": "fell",
    "carry": "error[t] + 0.8 * (1 - over[t]) * carried",
    "start": "learn(shared)",
}
IN_WORKERS = """crew = [mp.Process(target=learn, args=(shared,)) for _ in range(2)]
    [worker.start() for worker in crew], [worker.join() for worker in crew]"""


def only(monkeypatch, kinds):
    monkeypatch.setattr(inquiries, "_INQUIRIES", {kinds: inquiries._INQUIRIES[kinds]})


def examined(folder, text):
    (script := folder / "train.py").write_text(text, encoding="utf-8")
    report = doctor.examine(script, seconds=600, yes=True)
    lines = text.splitlines()
    return report, {f.kind: lines[f.line - 1] for f in report.findings if f.severity == "bug"}


def test_a_stuck_epsilon_and_a_time_limit_that_no_episode_reaches(tmp_path):
    _, bugs = examined(tmp_path, Q_LEARNING.format(epsilon=1.0, stop="fell or late"))
    assert bugs.keys() == {"policy-never-acts", "truncation-as-termination"}
    assert "random.random()" in bugs["policy-never-acts"]
    assert "goal = " in bugs["truncation-as-termination"]


def test_a_slow_schedule_and_counting_steps_to_the_limit_are_no_bugs(tmp_path):
    text = Q_LEARNING.format(epsilon="1 - step / 20_000", stop="(fell or late) and age < 120")
    report, bugs = examined(tmp_path, text)
    assert bugs == {} and {"truncation-as-termination", credit.CREDIT} <= set(report.checked)


def test_one_worker_stands_for_all_and_a_sum_in_numpy_is_found(tmp_path, monkeypatch):
    only(monkeypatch, ENDINGS)
    changes = {"start": IN_WORKERS, "carry": "error[t] + 0.8 * carried"}
    report, bugs = examined(tmp_path, ACTOR_CRITIC.format(**RIGHT | changes))
    assert bugs.keys() == {"missing-done-mask"} and "carried = " in bugs["missing-done-mask"]
    assert "truncation-as-termination" in report.checked


def test_a_far_time_limit_is_shortened_and_gives_only_a_note(tmp_path, monkeypatch):
    only(monkeypatch, ENDINGS)
    changes = {"limit": 10_000, "stop": "fell or late"}
    report, bugs = examined(tmp_path, ACTOR_CRITIC.format(**RIGHT | changes))
    (note,) = (f for f in report.findings if f.kind in ENDINGS)
    assert bugs == {} and note.kind == "truncation-as-termination" and "shortened" in note.symptom


def test_a_replay_after_a_long_warm_up_whose_robust_loss_is_at_its_limit(tmp_path, monkeypatch):
    only(monkeypatch, (credit.CREDIT,))
    text = Q_LEARNING.format(epsilon=0.5, stop="fell").replace("step > 100", "step > 1500")
    text = text.replace("goal = r +", "goal = r - 9 +").replace("square()", "abs()")
    assert credit.CREDIT in examined(tmp_path, text)[0].checked


def to_go(rewards):
    return np.array(
        [0.95 ** np.arange(len(rewards) - t) @ rewards[t:] for t in range(len(rewards))]
    )


def standardised(x):
    return (x - x.mean()) / x.std()


def reading(weigh, own):
    """Two episodes of 20 steps in one batch, before and after the reward at `own` is changed."""
    rewards, runs = np.random.default_rng(0).uniform(0.5, 1, 40), []
    for paid in (rewards, np.where(np.arange(40) == own, -1e6, rewards)):
        slopes = {"0 log": dict(enumerate(weigh(paid).tolist()))}
        runs.append(Pulls(batches=[Batch(1, 0, 1, "policy", 0, slopes)]))
    ((flow,),) = flows(*runs).values()
    return flow


def each_episode(weigh):
    return lambda rewards: np.concatenate([weigh(rewards[:20]), weigh(rewards[20:])])


@pytest.mark.parametrize("finish", [lambda x: x, standardised, lambda x: x - x.mean()])
@pytest.mark.parametrize(
    ("weigh", "verdicts"),
    [
        (to_go, {"right"}),
        (lambda r: standardised(to_go(r)), {"right"}),
        (lambda r: to_go(r)[::-1], {"later", "not own"}),
        (lambda r: to_go(r[::-1])[::-1], {"later", "not own"}),
        (lambda r: to_go(np.roll(r, 1)), {"later", "not own"}),
    ],
)
def test_credit_is_read_through_standardising(weigh, verdicts, finish):
    flow = reading(lambda rewards: finish(each_episode(weigh)(rewards)), own=23)
    assert credit._reach(flow, 23, list(range(20, 40))) in verdicts


@pytest.mark.parametrize("finish", [lambda x: x, standardised])
@pytest.mark.parametrize(("weigh", "verdict"), [(each_episode(to_go), "right"), (to_go, "crossed")])
def test_a_flow_across_an_ending_is_read_through_standardising(weigh, verdict, finish):
    flow = reading(lambda rewards: finish(weigh(rewards)), own=20)
    assert credit._crossing(flow, 20, 19, list(range(20, 40))) == verdict
