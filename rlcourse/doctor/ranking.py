"""From what the checks said to one verdict for each kind, with causes before symptoms."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from rlcourse.course.syllabus import find_lesson
from rlcourse.doctor.catalogue import KINDS
from rlcourse.doctor.probe.verdicts import Verdicts, distorted_by


@dataclass(frozen=True)
class Finding:
    """One thing that the doctor saw. A `bug` is proven; a `note` may be a design choice.

    Attributes:
        symptom: What was seen, where more than one cause gives it. Otherwise empty.
        causes: The causes of that symptom that were not ruled out, besides `kind`.
        cell: In a notebook, the cell in which `line` counts.
    """

    kind: str
    severity: Literal["bug", "note"]
    file: str
    line: int
    evidence: str
    fix: str
    lesson: str
    symptom: str = ""
    causes: tuple[str, ...] = ()
    cell: int | None = None


class Ranked(NamedTuple):
    findings: list[Finding]
    fine: list[str]
    not_checked: dict[str, str]
    cannot_apply: dict[str, str]


def hidden(say: Verdicts) -> dict[str, str]:
    """For each kind whose symptoms a proven bug would cause, that bug."""
    causes: dict[str, str] = {}
    for kind, seen in say.found.items():
        if cause := next(filter(say.proven, seen.others), None):
            causes[kind] = cause
    for kind, entry in KINDS.items():
        if kind in say.found and kind not in causes and _finding(say, kind).severity == "bug":
            causes = dict.fromkeys(entry.explains, kind) | causes
    return causes


def ranked(say: Verdicts) -> Ranked:
    result, causes = Ranked([], [], {}, {}), hidden(say)
    for kind in KINDS:
        if kind in say.found and kind not in causes:
            result.findings.append(_finding(say, kind))
        elif _ruled_out(say, kind) and kind in say.passed:
            result.fine.append(kind)
        elif _ruled_out(say, kind):
            result.cannot_apply[kind] = say.absent[kind]
        elif kind in causes:
            result.not_checked[kind] = distorted_by(causes[kind])
        else:
            why = say.blind or say.gaps.get(kind) or say.reasons.get(kind, "its check did not run")
            result.not_checked[kind] = why
    result.findings.sort(key=lambda finding: finding.severity)
    return result


def _ruled_out(say: Verdicts, kind: str) -> bool:
    in_doubt = (say.blind and not say.trained) or kind in say.found or kind in say.gaps
    return not in_doubt and (kind in say.passed or kind in say.absent)


def _finding(say: Verdicts, kind: str) -> Finding:
    seen, entry = say.found[kind], KINDS[kind]
    causes = tuple(cause for cause in seen.others if not _ruled_out(say, cause))
    return Finding(
        kind,
        "bug" if seen.strength == "bug" or (seen.strength == "symptom" and not causes) else "note",
        seen.file,
        seen.line,
        seen.evidence,
        entry.fix,
        find_lesson(entry.lesson).number,
        seen.what if causes else "",
        causes,
    )
