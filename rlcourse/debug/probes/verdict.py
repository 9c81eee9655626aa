"""From a trained agent's answers in a probe to the kind of bug that they point to."""

import numpy as np

from rlcourse.debug.report import Finding
from rlcourse.envs.probes import GOOD, Probe, quality

TOLERANCE = 0.15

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
    "from the final observation, and let nothing flow in from the next episode. With a vector "
    "env, leave out the autoreset step after a truncation too.",
    "policy-flipped": "The policy learns the worst action. The sign of its loss, or of the "
    "advantage, is flipped.",
    "policy-not-learned": "The policy does not find the best actions. Check that its loss reaches "
    "it and an optimizer steps it. A policy gradient must pair each advantage with its own "
    "action's log-probability, and Q-learning must fit the stored action's value.",
    "short-sighted": "The policy learns from the reward of the same step, but not from a later "
    "one. Check that advantages or returns look ahead, and reach the policy's loss.",
}


def diagnose(probe: Probe, got: tuple[float, ...], continuous: bool) -> str | None:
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


def explain(
    kind: str, probe: Probe, expected: tuple[float, ...], got: tuple[float, ...]
) -> Finding:
    what = "values" if probe.values else "greedy actions"
    return Finding(
        kind,
        f"In the {probe.name} probe, {probe.task}. With gamma {probe.gamma}, the {what} should be "
        f"{as_text(expected)}, and are {as_text(got)}. {_MEANINGS[kind]}",
    )


def as_text(numbers: tuple[float, ...]) -> str:
    return f"[{', '.join(f'{round(x, 2) + 0.0:g}' for x in numbers)}]"
