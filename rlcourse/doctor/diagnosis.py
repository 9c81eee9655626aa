"""The doctor's answer, for people and for programs."""

import dataclasses
import html
import linecache
import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlcourse._system.words import printable
from rlcourse.doctor.catalogue import KINDS
from rlcourse.doctor.probe.verdicts import Verdicts
from rlcourse.doctor.ranking import Finding, ranked


@dataclass(repr=False)
class Diagnosis:
    """Each kind of bug stands in exactly one of the first three attributes.

    Attributes:
        findings: Bugs first, and causes before symptoms.
        checked: The kinds that were checked and are fine.
        not_checked: For each other kind, the reason.
        summary: What was watched, in a sentence.
        stopped: "finished", "crashed", "enough" (the doctor had seen enough), "time" or
            "refused" (it refused a write). A `watch` can also be "interrupted".
        crash: The script's traceback, if it crashed.
        output: The last megabyte that the script printed.
    """

    findings: list[Finding] = field(default_factory=list)
    checked: list[str] = field(default_factory=list)
    not_checked: dict[str, str] = field(default_factory=dict)
    summary: str = ""
    stopped: str = ""
    crash: str | None = None
    output: str = ""
    cannot_apply: dict[str, str] = field(default_factory=dict)
    vitals: dict[str, Any] = field(default_factory=dict)
    blind: str = ""

    def take(self, say: Verdicts) -> None:
        """Fill in the verdicts and the vitals."""
        self.findings, self.checked, self.not_checked, self.cannot_apply = ranked(say)
        self.vitals, self.blind = say.vitals, say.blind

    @property
    def bugs(self) -> list[str]:
        """The kinds of the proven bugs."""
        return [finding.kind for finding in self.findings if finding.severity == "bug"]

    @property
    def ok(self) -> bool:
        """True if something could be checked, and there was neither a bug nor a crash."""
        return bool(self.checked) and not self.bugs and self.crash is None

    def as_json(self) -> dict[str, Any]:
        return {
            "findings": [dataclasses.asdict(finding) for finding in self.findings],
            "checked": self.checked,
            "not_checked": [{"kind": kind, "why": why} for kind, why in self.not_checked.items()],
            "summary": self.summary,
            "stopped": self.stopped,
            "crash": self.crash,
        }

    def __bool__(self) -> bool:
        # Otherwise `assert report` would be a check that cannot fail.
        raise TypeError("A Diagnosis is neither true nor false: use report.ok or report.bugs.")

    def __repr__(self) -> str:
        parts = [_wrapped(self.summary)]
        if self.crash is not None:
            parts.append(
                f"The script crashed. The findings below are from before that.\n{self.crash}"
            )
        parts += map(_told, self.findings)
        if self.checked:
            lead = "" if self.bugs else "No bug found. "
            parts.append(_wrapped(f"{lead}Checked and fine: {', '.join(self.checked)}."))
        reasons: dict[str, list[str]] = {}
        for kind, why in self.not_checked.items():
            reasons.setdefault(why, []).append(kind)
        if len(self.not_checked) == len(KINDS) and len(reasons) == 1:
            parts.append(_wrapped(f"Nothing was checked: {next(iter(reasons))}."))
        elif reasons:
            lines = (_wrapped(f"  {', '.join(kinds)}: {why}.", 4) for why, kinds in reasons.items())
            parts.append("\n".join(["Not checked:", *lines]))
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        # The two classes keep MathJax away from dollar signs in the user's code.
        return f'<pre class="tex2jax_ignore mathjax_ignore">{html.escape(repr(self))}</pre>'


def _told(finding: Finding) -> str:
    where = f"{Path(finding.file).name}, line {finding.line}: " if finding.file else ""
    code = printable(linecache.getline(finding.file, finding.line).strip())
    title = KINDS[finding.kind].title if finding.severity == "bug" else "perhaps on purpose"
    fix = "Fix" if finding.severity == "bug" else "If it is not"
    lines = [
        _wrapped(f"{finding.severity} [{finding.kind}] {where}{title}."),
        *([f"    {textwrap.shorten(code, 96, placeholder=' ...')}"] if code else []),
        _wrapped(f"  Evidence: {finding.evidence}"),
        _wrapped(f"  {fix}: {finding.fix} Lesson {finding.lesson}."),
    ]
    return "\n".join(lines)


def _wrapped(text: str, indent: int = 2) -> str:
    return textwrap.fill(text, 100, subsequent_indent=" " * indent, break_on_hyphens=False)
