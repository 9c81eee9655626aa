"""Hints in steps, and the debrief."""

import ast
import difflib
import textwrap

from rlcourse.clinic.cases import Case
from rlcourse.clinic.catalogue import Family
from rlcourse.clinic.disguise import disguised
from rlcourse.clinic.kinds import CHOICES, NOTHING
from rlcourse.course.syllabus import find_lesson

SEEDS = "Run the script on four more seeds. Then check each sentence of the sheet against the code."
LUCK = (
    "The sheet's run was the worst of four seeds, and the reference was the other three. One run "
    "in four is the worst of four, with no bug at all."
)
KL = (
    "The KL before a TRPO step is 0 because the new policy is still the old one. The step comes "
    "from the KL's curvature, which is not 0."
)


def first_hint(family: Family) -> str:
    """The same for every case of a script, so an assigned case may have it too."""
    return family.question


def hints(case: Case) -> list[str]:
    """A question, an experiment, and the place."""
    if not case.faults:
        return [first_hint(case.family), SEEDS, f'"{NOTHING}" is one of the choices.']
    experiments = " And then: ".join(fault.measure for fault in case.faults)
    places = " and ".join(sorted(f"{name}()" for name in _changed(case)))
    return [first_hint(case.family), experiments, f"One repair changes only {places}."]


def debrief(case: Case) -> str:
    parts = []
    for fault in case.faults:
        parts.append(_wrapped(f"{fault.kind}: {CHOICES[fault.kind]}. {fault.why}"))
        parts.append(_wrapped(f"To catch it: {fault.measure} {see(fault.lesson)}"))
        alone = disguised(case.family.broken([fault.name]), case.family, case.seed)
        lines = difflib.unified_diff(alone.split("\n"), case.repaired.split("\n"), n=0, lineterm="")
        changes = [line for line in list(lines)[2:] if not line.startswith("@@")]
        parts.append(
            "\n".join(["One repair, with - for what goes and + for what comes:", *changes])
        )
    if not case.faults:
        parts.append(_wrapped(f"{NOTHING}: {CHOICES[NOTHING]}. {LUCK} {see('seeds')}"))
    if not case.faults and case.name == "trpo":
        parts.append(_wrapped(f"{KL} {see('trpo')}"))
    return "\n\n".join(parts)


def see(*lessons: str) -> str:
    numbers = ", ".join(sorted(find_lesson(name).number for name in lessons))
    return f"See lessons {numbers}." if len(lessons) > 1 else f"See lesson {numbers}."


def _changed(case: Case) -> set[str]:
    broken, repaired = (
        {node.name: ast.dump(node) for node in ast.parse(text).body if hasattr(node, "name")}
        for text in (case.script, case.repaired)
    )
    return {name for name in broken if broken[name] != repaired[name]}


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 100, break_on_hyphens=False)
