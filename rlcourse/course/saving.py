"""An answer's cell and its file: which of them changed, and so which one to keep.

Whatever is replaced goes to the history first.
"""

import contextlib
from dataclasses import dataclass, replace
from typing import Literal

from rlcourse._system.errors import UsageError
from rlcourse.course.answers import is_attempted
from rlcourse.course.history import History, Version
from rlcourse.course.merging import essence, extract, holds, merge
from rlcourse.course.source import Source, describe_syntax_error, shipped
from rlcourse.course.syllabus import Exercise, Lesson
from rlcourse.course.workspace import Workspace, digest

# What a cell's answer is to the file's. In the last two cases the file is left as it is.
Relation = Literal["same", "newer", "mends", "older", "conflict"]


@dataclass(frozen=True)
class Outcome:
    relation: Relation
    cell: Version
    file: Version | None  # what the file held, if anything
    borrowers: tuple[Exercise, ...] = ()  # other answers, which use a helper that has changed

    @property
    def agreed(self) -> bool:
        """Whether the file now holds the cell's answer."""
        return self.relation not in ("older", "conflict")


class Answer:
    """One exercise, as the workspace holds it now."""

    def __init__(self, workspace: Workspace, exercise: Exercise) -> None:
        self._workspace, self._exercise = workspace, exercise
        self.history = History(workspace, exercise)
        path = workspace.exercise_file(exercise.lesson)
        try:
            self._file = Source.read(path) if path.exists() else shipped(exercise.lesson.starter)
        except SyntaxError as error:
            problem = describe_syntax_error(error, f"exercises/{exercise.lesson.file}")
            raise UsageError(f"{problem}\nMend the file, then try again.") from None

    def in_file(self) -> Version | None:
        """The version that is graded. None while it is not started."""
        file, exercise = self._file, self._exercise
        if not is_attempted(file, exercise):
            return None
        return self.history.keep(extract(file, exercise), "file")

    def compare(self, cell: str, ran_before: str | None = None) -> Outcome:
        """Keeps both sides in the history, and changes neither.

        `ran_before` is the last text saved from the notebook since it was opened. Going back
        from that to an earlier version is an edit. Otherwise the notebook itself may be old.
        """
        exercise, (base, _) = self._exercise, self._last_saved()
        held = self.in_file()
        earlier = {essence(version.text, exercise) for version in self.history.versions()}
        version = self.history.keep(extract(self._merged(cell), exercise), "cell")
        ours = essence(version.text, exercise)
        relation: Relation
        if held is None:
            relation = "newer"
        elif ours == essence(held.text, exercise):
            relation = "same"
        elif base and holds(self._file, base, exercise):
            relation = "older" if ours in earlier and ran_before != base else "newer"
        elif self.has_gone_back():
            relation = "mends"
        else:
            relation = "older" if ours in earlier else "conflict"
        return Outcome(relation, version, held)

    def has_gone_back(self) -> bool:
        """Whether the file holds something that the cell has replaced, as after a stale save."""
        (base, known), exercise = self._last_saved(), self._exercise
        if not known or holds(self._file, base, exercise):
            return False
        replaced = [essence(v.text, exercise) for v in self.history.versions() if v.number <= known]
        return (held := self.in_file()) is None or essence(held.text, exercise) in replaced

    def save(self, cell: str, ran_before: str | None = None, *, force: bool = False) -> Outcome:
        """Put the cell's answer in the file, unless that would undo newer work there."""
        outcome, (base, known) = self.compare(cell, ran_before), self._last_saved()
        if force and not outcome.agreed:
            outcome = replace(outcome, relation="newer")
        if not outcome.agreed:
            if base and holds(self._file, base, self._exercise):
                self._remember(cell, 0)  # so that an edit of this old cell is no newer either
        elif outcome.relation != "same" or cell != base:  # else comments from an editor stay
            before = self._others()
            self._write(cell)
            self.agree_on(cell)
            changed = [other for other, now in self._others().items() if now != before[other]]
            outcome = replace(outcome, borrowers=tuple(changed))
        elif not known:
            self.agree_on(cell)
        return outcome

    def agree_on(self, cell: str) -> None:
        """Note that the cell holds the file's answer, and is newer than every version so far."""
        self._remember(cell, max((v.number for v in self.history.versions()), default=0))

    def restore(self, number: int) -> Version:
        """Put an earlier version back in the file."""
        version, held = self.history.version(number), self.in_file()
        self._write(version.text, previous=held.text if held else "")
        self._remember(self._last_saved()[0], 0)  # it is no stale save, for the cell to mend
        return version

    def _others(self) -> dict[Exercise, frozenset[str]]:
        others = [other for other in self._exercise.lesson.exercises if other != self._exercise]
        return {other: essence(extract(self._file, other), other) for other in others}

    def _merged(self, cell: str, previous: str | None = None) -> Source:
        previous = self._last_saved()[0] if previous is None else previous
        return merge(self._file, cell, self._exercise, previous)

    def _write(self, cell: str, previous: str | None = None) -> None:
        merged = self._merged(cell, previous)
        if merged.text != self._file.text:
            self._workspace.write(self._workspace.exercise_file(self._exercise.lesson), merged.text)
        self._file = merged

    def _last_saved(self) -> tuple[str, int]:
        """What the cell last saved, and how many versions there were then."""
        name = self._exercise.name
        match self._workspace.recall("cells").get(name):
            case {"text": str(text), "versions": int(known)}:
                return text, known
            case dict(hashes) if hashes.get(f"text of {name}") == digest(self._file.text_of(name)):
                return extract(self._file, self._exercise), 0  # format 1 kept only hashes
        return "", 0

    def _remember(self, text: str, versions: int) -> None:
        entry = {"text": text, "versions": versions}
        self._workspace.remember("cells", {self._exercise.name: entry})


def stale_save_warning(workspace: Workspace, lesson: Lesson) -> str:
    """Names the answers that have gone back, if any have."""
    saved, names = workspace.recall("cells"), ""
    with contextlib.suppress(UsageError):  # the file has a syntax error, and its grade says so
        answers = {e.name: Answer(workspace, e) for e in lesson.exercises if e.name in saved}
        names = ", ".join(name for name, answer in answers.items() if answer.has_gone_back())
    return names and (
        f"exercises/{lesson.file} has lost your latest {names}, as after a save from an old editor "
        "tab. Run each of those cells again, and it is mended."
    )
