"""Train on tasks with known answers, and name the first part that fails.

Probe tasks, as a way to debug RL, are due to Andy Jones.
"""

import functools
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from rlcourse.core.errors import UsageError, unknown
from rlcourse.debug.agents import act_and_value, one_number
from rlcourse.debug.report import Finding, Report
from rlcourse.envs.games import SideBySide
from rlcourse.envs.probes import GOOD, PROBES, Probe, ProbeEnv, best_action, observation, quality

TOLERANCE = 0.15
TEAM = ("first", "second")
Trainer = Callable[[Callable[[], Any], float, int], Any]

# What a failure means, given that the earlier probes passed.
_MEANINGS = {
    "value-not-learned": "The critic cannot learn a constant. Check the value loss and its sign, "
    "that an optimizer holds the critic and steps it, and that training is long enough.",
    "observation-ignored": "The critic learns a constant, but does not tell rooms apart. Look for "
    "a [B, 1] value against a [B] target, gradients that are never zeroed, or observations that "
    "are stale, aliased or shuffled apart from their targets.",
    "missing-done-mask": "Value flows past the end of a terminated episode. Nothing follows a "
    "terminal state: mask the bootstrap and the return with `terminated`.",
    "wrong-discount": "Reward does not reach the step before it with the weight gamma. Check that "
    "gamma is applied once a step, to the value of the next observation, and that `obs` moves on "
    "after each step.",
    "truncation-as-termination": "A time limit is treated as the end of the task. After a "
    "truncation, bootstrap from the final observation.",
    "autoreset-transition": "The bootstrap after a time limit uses the first observation of the "
    "next episode. Keep the final observation from before the reset.",
    "wrong-truncation": "The values are wrong only where a time limit ends episodes. Bootstrap "
    "from the final observation, and let nothing flow in from the next episode.",
    "policy-flipped": "The policy learns the worst action. The sign of its loss, or of the "
    "advantage, is flipped.",
    "policy-not-learned": "The policy does not find the best actions. Check that its loss reaches "
    "it and an optimizer steps it. A policy gradient must pair each advantage with its own "
    "action's log-probability, and Q-learning must fit the stored action's value.",
    "short-sighted": "The policy learns from the reward of the same step, but not from a later "
    "one. Check that advantages or returns look ahead, and reach the policy's loss.",
}


def run_probes(
    train: Trainer,
    *,
    continuous: bool = False,
    team: bool = False,
    skip: Collection[str] = (),
    seed: int = 0,
) -> Report:
    """Run the probes in order, up to the first that fails with two seeds.

    Args:
        train: `train(make_env, gamma, seed)` trains a new agent for a few thousand steps. It
            returns the pair `(act, value)`, or an object with those methods, as a `Run` is. Each
            takes one NumPy observation; `act` is greedy, and `value` may be None.
        continuous: Give the tasks a Box action instead of a Discrete one.
        team: Make each task a PettingZoo parallel env, in which two agents play a copy each.
            `act` and `value` then take and give dicts by agent, and both agents must be right.
        skip: Probes that do not apply, such as "truncation" for returns that never bootstrap.
    """
    names, skip = [probe.name for probe in PROBES], [skip] if isinstance(skip, str) else skip
    for name in skip:
        if name not in names:
            raise unknown("probe", name, names)
    rows: list[dict[str, object]] = []
    findings: list[Finding] = []
    has_critic = True
    for probe in PROBES:
        expected = probe.values or tuple(best_action(room, continuous) for room in probe.starts)
        got, result = None, "skipped" if probe.name in skip else "not reached"
        if probe.name not in skip and not findings:
            for attempt in (seed, seed + 1):
                if has_critic or not probe.values:
                    got = _answer(probe, train, continuous, team, attempt)
                    has_critic = has_critic and got is not None
                kind = None if got is None else _diagnose(probe, got, continuous)
                if kind is None:
                    break
            result = "no critic" if got is None else "FAILED" if kind else "passed"
            if kind and got is not None:
                findings.append(Finding(kind, _evidence(probe, expected, got) + _MEANINGS[kind]))
        row = {"probe": probe.name, "asks for": "values" if probe.values else "actions"}
        rows.append(
            row | {"expected": _text(expected), "got": got and _text(got), "result": result}
        )

    passed = [row for row in rows if row["result"] == "passed"]
    summary = f"{len(passed)} of {len(rows) - len(set(skip))} probes passed."
    if skip:
        summary += f" Skipped: {', '.join(skip)}."
    if not has_critic:
        summary += " With no value function, only the policy was probed."
    return Report(summary, tuple(findings), tuple(rows), checked=bool(passed or findings))


def _answer(
    probe: Probe, train: Trainer, continuous: bool, team: bool, seed: int
) -> tuple[float, ...] | None:
    """The trained agent's values or actions. None if values are asked of one with no critic."""
    make: Callable[[], Any] = functools.partial(ProbeEnv, probe, continuous)
    if team:
        make = functools.partial(SideBySide, **dict.fromkeys(TEAM, make))
    agent = train(make, probe.gamma, seed)
    act, value = act_and_value(agent)
    if not callable(act) or not (value is None or callable(value)):
        raise UsageError(
            "The training function must return two functions (act, value), or an object with "
            f"those methods, not {type(agent).__name__}."
        )
    ask, rooms = (value, range(len(probe.values))) if probe.values else (act, probe.starts)
    if ask is None:
        return None
    if not team:
        return tuple(_number(ask(observation(room))) for room in rooms)
    said = [ask({name: observation(room) for name in TEAM}) for room in rooms]
    if not all(isinstance(answer, Mapping) and answer.keys() >= set(TEAM) for answer in said):
        raise UsageError(f"A team's act and value must give a dict by agent, not {said[0]!r:.80}.")
    answers = [tuple(_number(answer[name]) for answer in said) for name in TEAM]
    return next((got for got in answers if _diagnose(probe, got, continuous)), answers[0])


def _number(answer: Any) -> float:
    return one_number(answer, "act and value must each give one number here")


def _diagnose(probe: Probe, got: tuple[float, ...], continuous: bool) -> str | None:
    """The kind of bug that this answer points to, or None if it is right."""

    def near(*values: float) -> bool:
        return all(abs(a - b) <= TOLERANCE * max(1, b) for a, b in zip(got, values, strict=True))

    if not probe.values:
        if not np.isfinite(got).all():
            return "policy-not-learned"
        qualities = [quality(r, a, continuous) for r, a in zip(probe.starts, got, strict=True)]
        if min(qualities) > GOOD:
            return None
        if probe.name == "credit":
            return "short-sighted"
        return "policy-flipped" if np.mean(qualities) < 0.2 else "policy-not-learned"
    if near(*probe.values):
        return None
    if probe.name == "truncation":
        if near(1, 0):
            return "truncation-as-termination"
        return "autoreset-transition" if near(1.5, 0.5) else "wrong-truncation"
    return {
        "value": "value-not-learned",
        "observation": "observation-ignored",
        "termination": "missing-done-mask",
        "discount": "wrong-discount",
    }[probe.name]


def _evidence(probe: Probe, expected: tuple[float, ...], got: tuple[float, ...]) -> str:
    what = "values" if probe.values else "greedy actions"
    return (
        f"In the {probe.name} probe, {probe.task}. With gamma {probe.gamma}, the {what} should be "
        f"{_text(expected)}, and are {_text(got)}. "
    )


def _text(numbers: tuple[float, ...]) -> str:
    return f"[{', '.join(f'{round(x, 2) + 0.0:g}' for x in numbers)}]"
