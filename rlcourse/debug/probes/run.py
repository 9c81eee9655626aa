"""Train on tasks with known answers, and name the first part that fails.

Probe tasks, as a way to debug RL, are due to Andy Jones.
"""

import functools
from collections.abc import Callable, Collection, Mapping
from typing import Any

from rlcourse._system.errors import UsageError, unknown
from rlcourse.debug.agents import act_and_value, one_number
from rlcourse.debug.probes.autoreset import blame_the_ending
from rlcourse.debug.probes.verdict import as_text, diagnose, explain
from rlcourse.debug.report import Finding, Report
from rlcourse.envs.probes import PROBES, Probe, ProbeEnv, best_action, observation

TEAM = ("first", "second")
Trainer = Callable[[Callable[[], Any], float, int], Any]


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
    answer = functools.partial(_answer, train, continuous, team)
    for probe in PROBES:
        expected = probe.values or tuple(best_action(room, continuous) for room in probe.starts)
        got, result = None, "skipped" if probe.name in skip else "not reached"
        if probe.name not in skip and not findings:
            for attempt in (seed, seed + 1):
                if has_critic or not probe.values:
                    got = answer(probe, attempt)
                    has_critic = has_critic and got is not None
                kind = None if got is None else diagnose(probe, got, continuous)
                if kind is None:
                    break
            result = "no critic" if got is None else "FAILED" if kind else "passed"
            if kind and got is not None:
                cause = None
                if probe.name == "value":
                    cause = blame_the_ending(probe, got[0], answer, seed)
                findings.append(cause or explain(kind, probe, expected, got))
        row = {"probe": probe.name, "asks for": "values" if probe.values else "actions"}
        rows.append(
            row | {"expected": as_text(expected), "got": got and as_text(got), "result": result}
        )

    passed = [row for row in rows if row["result"] == "passed"]
    summary = f"{len(passed)} of {len(rows) - len(set(skip))} probes passed."
    if skip:
        summary += f" Skipped: {', '.join(skip)}."
    if not has_critic:
        summary += " With no value function, only the policy was probed."
    checked = findings[0].severity == "bug" if findings else bool(passed)
    return Report(summary, tuple(findings), tuple(rows), checked=checked)


def _answer(
    train: Trainer, continuous: bool, team: bool, probe: Probe, seed: int
) -> tuple[float, ...] | None:
    """The trained agent's values or actions. None if values are asked of one with no critic."""
    make: Callable[[], Any] = functools.partial(ProbeEnv, probe, continuous)
    if team:
        from rlcourse.envs.games import SideBySide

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
    return next((got for got in answers if diagnose(probe, got, continuous)), answers[0])


def _number(answer: Any) -> float:
    return one_number(answer, "act and value must each give one number here")
