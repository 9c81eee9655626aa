"""What the rules have to say, gathered into one verdict for each kind."""

from dataclasses import dataclass, field
from typing import Literal

from rlcourse.course.syllabus import find_lesson
from rlcourse.doctor.catalogue import KINDS
from rlcourse.doctor.probe.places import Place

NOT_LEARNING = "learning had not started"


def distorted_by(kind: str) -> str:
    """The reason for no verdict, where a proven bug of this kind is in the way."""
    return f"{kind} would distort this check, so mend that first"


@dataclass(frozen=True)
class Finding:
    """One thing that the doctor saw. A `bug` is proven; a `note` may be a design choice."""

    kind: str
    severity: Literal["bug", "note"]
    file: str
    line: int
    evidence: str
    fix: str
    lesson: str


@dataclass
class Verdicts:
    """A bug outranks a note, a note outranks "fine", and "fine" outranks a reason for silence."""

    found: dict[str, Finding] = field(default_factory=dict)
    passed: set[str] = field(default_factory=set)
    reasons: dict[str, str] = field(default_factory=dict)

    def bug(self, kind: str, place: Place, evidence: str) -> None:
        if not self.proven(kind):
            self._add(kind, "bug", place, evidence)

    def note(self, kind: str, place: Place, evidence: str) -> None:
        if kind not in self.found:
            self._add(kind, "note", place, evidence)

    def fine(self, kind: str) -> None:
        self.passed.add(kind)

    def unseen(self, kind: str, why: str) -> None:
        self.reasons.setdefault(kind, why)

    def proven(self, kind: str) -> bool:
        return kind in self.found and self.found[kind].severity == "bug"

    def hidden(self) -> dict[str, str]:
        """For each kind whose symptoms a proven bug would cause, that bug."""
        causes: dict[str, str] = {}
        for kind, entry in KINDS.items():
            if self.proven(kind) and kind not in causes:
                causes = dict.fromkeys(entry.explains, kind) | causes
        return causes

    def ranked(self) -> tuple[list[Finding], list[str], dict[str, str]]:
        """The findings, the kinds that are fine, and why each other kind was not checked."""
        findings, fine, unchecked, hidden = [], [], {}, self.hidden()
        for kind in KINDS:
            if kind in hidden and (kind in self.found or kind not in self.passed):
                unchecked[kind] = distorted_by(hidden[kind])
            elif kind in self.found:
                findings.append(self.found[kind])
            elif kind in self.passed:
                fine.append(kind)
            else:
                unchecked[kind] = self.reasons.get(kind, NOT_LEARNING)
        return sorted(findings, key=lambda finding: finding.severity), fine, unchecked

    def _add(self, kind: str, severity: Literal["bug", "note"], at: Place, evidence: str) -> None:
        entry = KINDS[kind]
        lesson = find_lesson(entry.lesson).number
        self.found[kind] = Finding(kind, severity, *at, evidence, entry.fix, lesson)
