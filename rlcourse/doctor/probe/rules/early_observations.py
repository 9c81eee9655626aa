"""A step that holds the observation after it, which obs-stale and obs-aliased both give."""

from __future__ import annotations

from rlcourse.doctor.probe.places import Place
from rlcourse.doctor.probe.rules.rule import Rule


def accuse(rule: Rule, place: Place, what: str, evidence: str, *others: str) -> None:
    """Only the env's arrays are watched, so one of the script's own is never ruled out."""
    if overwritten := rule.ledger.overwritten:
        changed = "An array that this call returned was overwritten later."
        rule.say.bug("obs-aliased", overwritten, f"{evidence} {changed}")
    else:
        own = "obs-aliased, if one array of the script's holds both observations"
        rule.say.bug_or("obs-stale", place, what, evidence, [own, *others])
        rule.say.incomplete("obs-aliased", "it is one of the causes of what was found")
