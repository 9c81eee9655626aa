"""The two marks of a case: is the diagnosis right, and is the script?"""

from dataclasses import dataclass
from pathlib import Path

from rlcourse.clinic.cases import Case
from rlcourse.clinic.catalogue import Family
from rlcourse.clinic.form import FORM, read_form

NO_EVIDENCE = f"Say under evidence, in {FORM}, what you measured and what it showed."


@dataclass(frozen=True)
class Marking:
    """The marks of one case.

    Attributes:
        repaired: Whether the script behaves rightly, as an untouched one does if it has no bug.
        named: What the student said, in lower case. It need not be among the choices.
        evidence: The student's own words. Escape them, and `named` and `message`, in a page.
        message: For the student. It does not give the answer away.
        form_doubt: Why the form, as it cannot be read, may hold a right diagnosis after all.
        script_doubt: Why this computer may be at fault, and not the script.
    """

    diagnosed: bool
    repaired: bool
    named: tuple[str, ...]
    answer: tuple[str, ...]
    evidence: str
    message: str
    form_doubt: str = ""
    script_doubt: str = ""


def mark(case: Case, folder: Path, *, inputs: int = 0) -> Marking:
    """Mark the folder's `train.py` and `diagnosis.toml`, whatever state they are in.

    `inputs` picks the seed that the script is run with, and the updates that are looked at.
    """
    from rlcourse.clinic.repair import objection  # which imports torch

    form = read_form(Path(folder))
    against, doubt = objection(case.family, Path(folder), inputs=inputs)
    diagnosed = case.is_named_by(form.named)
    if form.problem:  # a word on the script would tell a healthy case from a broken one
        lines = [form.problem]
    else:
        lines = [
            f"Diagnosis: {'right.' if diagnosed else _miss(case, form.named)}",
            f"Script: {f'not right. {against}' if against else 'right.'}",
            *([] if form.evidence else [NO_EVIDENCE]),
        ]
    said = (form.named, case.answer, form.evidence, "\n".join(lines))
    return Marking(diagnosed, not against, *said, form.problem if form.unreadable else "", doubt)


def ready_to_hand_in(family: Family, folder: Path) -> tuple[bool, str]:
    """All that can be checked without knowing the answer, or telling it."""
    from rlcourse.clinic.repair import objection

    form, against = read_form(folder), objection(family, folder, referee=False).words
    lacking = form.problem or ("" if form.evidence else NO_EVIDENCE)
    lines = [
        f"Form: {lacking or 'filled in.'}",
        f"Script: {against or 'it runs and updates, with the settings that it came with.'}",
        "This is an assigned case: whether you are right is decided when it is marked.",
    ]
    return not (lacking or against), "\n".join(lines)


def _miss(case: Case, named: tuple[str, ...]) -> str:
    if case.level == 3 and len(named) != 2:
        return "not right. A case of level 3 has two bugs."
    if case.level < 3 and len(named) > 1:
        return f"not right. A case of level {case.level} has no more than one bug."
    return "not right."
