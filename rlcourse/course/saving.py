"""An answer's cell and its file: which of them changed, and so which one to keep.

Whatever is replaced goes to the history first.
"""

from dataclasses import dataclass
from typing import Literal

from rlcourse.core.errors import UsageError
from rlcourse.course.answers import is_untouched
from rlcourse.course.history import History, Version
from rlcourse.course.merging import essence, extract, holds, merge
from rlcourse.course.source import Source, describe_syntax_error, shipped
from rlcourse.course.syllabus import Exercise
from rlcourse.course.workspace import Workspace, digest

# What a cell's answer is to the file's. In the last two cases the file is left as it is.
Relation = Literal["same", "newer", "mends", "older", "conflict"]


@dataclass(frozen=True)
class Outcome:
    relation: Relation
    cell: Version
    file: Version | None  # what the file held, if anything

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
        if not file.definition(exercise.name) or is_untouched(file, exercise):
            return None
        return self.history.keep(extract(file, exercise), "file")

    def compare(self, cell: str, ran_before: str | None = None) -> Outcome:
        """Keeps both sides in the history, and changes neither.

        `ran_before` is the last text that the same kernel saved for this exercise. Going back
        from that to an earlier version is an edit. Otherwise the notebook itself may be old.
        """
        exercise, (base, known) = self._exercise, self._last_saved()
        held = self.in_file()
        earlier = {v.number: essence(v.text, exercise) for v in self.history.versions()}
        version = self.history.keep(extract(self._merged(cell), exercise), "cell")
        ours = essence(version.text, exercise)
        relation: Relation
        if held is None:
            relation = "newer"
        elif ours == (theirs := essence(held.text, exercise)):
            relation = "same"
        elif base and holds(self._file, base, exercise):
            relation = "older" if ours in earlier.values() and ran_before != base else "newer"
        elif any(number <= known and theirs == old for number, old in earlier.items()):
            relation = "mends"  # the file has gone back to something that the cell replaced
        else:
            relation = "older" if ours in earlier.values() else "conflict"
        return Outcome(relation, version, held)

    def save(self, cell: str, ran_before: str | None = None, *, force: bool = False) -> Outcome:
        """Put the cell's answer in the file, unless that would undo newer work there."""
        outcome, (base, known) = self.compare(cell, ran_before), self._last_saved()
        if force and not outcome.agreed:
            outcome = Outcome("newer", outcome.cell, outcome.file)
        if not outcome.agreed:
            if base and holds(self._file, base, self._exercise):
                self._remember(cell, 0)  # so that an edit of this old cell is no newer either
        elif outcome.relation != "same" or cell != base:  # else comments from an editor stay
            self._write(cell)
            self.agree_on(cell)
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
