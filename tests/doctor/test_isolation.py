"""A part of the doctor that fails takes no verdict with it but its own."""

import gymnasium as gym
import pytest
import torch
from torch import nn

from rlcourse.doctor.probe.hooks import Hooks
from rlcourse.doctor.probe.observers.gradients import Gradients
from rlcourse.doctor.probe.observers.ledger import Ledger
from rlcourse.doctor.probe.observers.network_inputs import NetworkInputs
from rlcourse.doctor.probe.observers.pulse import Pulse
from rlcourse.doctor.probe.observers.tape import Tape
from rlcourse.doctor.probe.rules import RULES
from rlcourse.doctor.probe.watcher import Watcher

EVENTS = ("computed", "acted", "loss", "applying", "conclude")


def fail(*_):
    raise KeyError("odd")


def leaking():
    """Its target is not detached, which takes the tape and the gradients together to prove."""
    torch.manual_seed(0)
    env, net = gym.make("CartPole-v1", max_episode_steps=6), nn.Linear(4, 2)
    optimizer, (obs, _) = torch.optim.SGD(net.parameters(), 0.01), env.reset(seed=0)
    for step in range(40):
        value = net(torch.tensor(obs))[step % 2]
        obs, reward, _, truncated, _ = env.step(step % 2)
        optimizer.zero_grad()
        ((reward + 0.9 * net(torch.tensor(obs)).max() - value) ** 2).backward()
        optimizer.step()
        obs = env.reset()[0] if truncated else obs


def verdicts():
    """Each rule's own, and the joint one."""
    watcher = Watcher()
    hooks = Hooks(watcher)
    hooks.install()
    try:
        leaking()
    finally:
        hooks.remove()
    say = watcher.conclude(finished=True)
    return {type(rule): rule.say for rule in watcher.all_rules}, say


@pytest.fixture(scope="module")
def healthy():
    own, say = verdicts()
    assert say.proven("target-grad-leak") and {"obs-stale", "grad-not-cleared"} <= say.passed
    return own


@pytest.mark.parametrize("broken", RULES, ids=lambda rule: rule.__name__)
def test_a_rule_that_fails_changes_no_others_verdict(broken, healthy, monkeypatch):
    for event in EVENTS:
        monkeypatch.setattr(broken, event, fail)
    own, say = verdicts()
    assert all("could not follow" in say.gaps[kind] for kind in broken.KINDS)
    assert [rule for rule in RULES if rule is not broken and own[rule] != healthy[rule]] == []


@pytest.mark.parametrize(
    ("observer", "owner", "method"),
    [
        ("rows", Ledger, "record"),
        ("rows", NetworkInputs, "acting"),
        ("tape", Tape, "_record"),
        ("gradients", Gradients, "stepping"),
        ("pulse", Pulse, "played"),
    ],
)
def test_an_observer_that_fails_silences_only_the_rules_that_need_it(
    observer, owner, method, healthy, monkeypatch
):
    monkeypatch.setattr(owner, method, fail)
    own, say = verdicts()
    for rule in (rule for rule in RULES if rule.KINDS):
        if observer in rule.NEEDS:
            assert not own[rule].passed and set(say.gaps) >= set(rule.KINDS)
        else:
            assert (own[rule].passed, own[rule].found) == (
                healthy[rule].passed,
                healthy[rule].found,
            )
