"""What the checks have to say, as plain data. The doctor ranks it, in `doctor.ranking`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from rlcourse.doctor.probe.places import Place

NOT_LEARNING = "learning had not started"
_WEIGHT = {"note": 0, "symptom": 1, "bug": 2}


def distorted_by(kind: str) -> str:
    """The reason for no verdict, where a proven bug of this kind is in the way."""
    return f"{kind} would distort this check, so mend that first"


@dataclass(frozen=True)
class Sighting:
    """One thing that a check saw. A symptom says `what` in a phrase, and lists `others`."""

    strength: Literal["bug", "symptom", "note"]
    file: str
    line: int
    evidence: str
    what: str = ""
    others: tuple[str, ...] = ()


@dataclass
class Verdicts:
    """For each kind, the first of these attributes that holds it decides.

    Attributes:
        found: What was seen. A bug outranks a symptom, and a symptom a note.
        gaps: Why a check that began was not made in whole.
        passed: The kinds that are fine.
        absent: Why a kind cannot apply to this script.
        reasons: Why a kind was not checked.
        blind: If no env or no training was seen, the words for that.
        trained: Whether a loss was followed. Without one, a blind watch clears no kind.
        vitals: Measurements for the head of the report.
    """

    found: dict[str, Sighting] = field(default_factory=dict)
    gaps: dict[str, str] = field(default_factory=dict)
    passed: set[str] = field(default_factory=set)
    absent: dict[str, str] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    blind: str = ""
    trained: bool = False
    vitals: dict[str, Any] = field(default_factory=dict)

    def bug(self, kind: str, place: Place, evidence: str) -> None:
        """The behaviour is wrong, and nothing but `kind` gives it."""
        self._add(kind, Sighting("bug", *place, evidence))

    def bug_or(
        self, kind: str, place: Place, what: str, evidence: str, others: Iterable[str]
    ) -> None:
        """The behaviour is wrong whether `kind` or one of `others` gives it.

        It is a bug that names the symptom, and lists those that are not ruled out.
        """
        self._add(kind, Sighting("bug", *place, evidence, what, tuple(others)))

    def symptom(
        self, kind: str, place: Place, what: str, evidence: str, others: Iterable[str]
    ) -> None:
        """`kind` gives this behaviour, and so do `others`: kinds, or causes in plain words.

        It becomes a bug if other checks rule out all of them, and else a note that lists the rest.
        """
        self._add(kind, Sighting("symptom", *place, evidence, what, tuple(others)))

    def note(self, kind: str, place: Place, evidence: str) -> None:
        """The behaviour may be a design choice."""
        self._add(kind, Sighting("note", *place, evidence))

    def incomplete(self, kind: str, why: str) -> None:
        """A part could not be checked, so no other part makes the kind fine."""
        self.gaps.setdefault(kind, why)

    def fine(self, kind: str) -> None:
        self.passed.add(kind)

    def cannot_apply(self, kind: str, why: str) -> None:
        """The script was seen to have no part in which this bug could be."""
        self.absent.setdefault(kind, why)

    def unseen(self, kind: str, why: str) -> None:
        self.reasons.setdefault(kind, why)

    def proven(self, kind: str) -> bool:
        return kind in self.found and self.found[kind].strength == "bug"

    def merge(self, other: Verdicts) -> None:
        """Take in what another process saw. On a tie, this one's words stay."""
        for kind, sighting in other.found.items():
            self._add(kind, sighting)
        self.gaps = other.gaps | self.gaps
        self.passed |= other.passed
        self.absent = other.absent | self.absent
        # A process that saw no training knows no better reason than that.
        mine, theirs = self.reasons, other.reasons
        self.reasons = mine | theirs if self.blind else theirs | mine
        self.blind = other.blind and self.blind
        self.trained = other.trained or self.trained
        self.vitals = other.vitals | self.vitals

    def _add(self, kind: str, sighting: Sighting) -> None:
        known = self.found.get(kind)
        if known is None or _WEIGHT[sighting.strength] > _WEIGHT[known.strength]:
            self.found[kind] = sighting
