"""Which of a student's files is their answer to a lesson, or to a case."""

import functools
import importlib.util
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rlcourse.classroom.archives import Entry, Refused
from rlcourse.classroom.cases import ticket_in
from rlcourse.classroom.notebooks import code_cells, exercise_file
from rlcourse.classroom.records import Files
from rlcourse.course.answers import is_attempted
from rlcourse.course.source import MAX_BYTES, Source
from rlcourse.course.syllabus import Exercise, Lesson, lessons

MAX_NOTEBOOK_BYTES = 50 * 10**6
MAX_CANDIDATES = 10  # for one lesson, since each is parsed
MAX_HELPERS = 20
# Folders of a workspace or a clone in which a lesson's name is not the student's latest answer.
_ASIDE = ("backups", "solutions", "algos", "checks", "other_answers")
_SCRIPTS = (".py", ".py.txt")


class _Candidate(NamedTuple):
    entry: Entry
    content: bytes
    answers: float  # how many exercises it attempts
    notes: list[str]


class Picker:
    """Each guess is added to `notes`, and each file that cannot be read to `problems`."""

    def __init__(self, files: list[Entry], notes: list[str], problems: list[str]) -> None:
        self._files, self._notes, self._problems = files, notes, problems
        self._read = functools.cache(self._read_once)

    def lesson(self, lesson: Lesson, exercises: Sequence[Exercise]) -> Files | None:
        """The exercise file, with any modules beside it that it imports."""
        names = "|".join(exercise.name for exercise in exercises)
        defines = re.compile(rf"(def|class) +({names})\b".encode())

        def best(suffixes: tuple[str, ...]) -> list[_Candidate]:
            fitting = [
                entry
                for entry in self._ending(suffixes)
                if _names(entry, lesson)
                or (not _is_a_lesson(entry) and defines.search(self._read(entry)))
            ]
            fitting.sort(key=lambda e: (not _is_aside(e), _names(e, lesson), e.order), reverse=True)
            found = [self._candidate(e, lesson, exercises) for e in fitting[:MAX_CANDIDATES]]
            return sorted(filter(None, found), key=lambda c: _rank(c, lesson), reverse=True)

        scripts, notebooks = best(_SCRIPTS), best((".ipynb",))
        if not (scripts or notebooks):
            return None
        chosen = max(scripts[:1] + notebooks[:1], key=lambda c: (*_rank(c, lesson)[:3], c.answers))
        rivals = [
            c.entry
            for c in (notebooks if chosen in notebooks else []) + scripts
            if c.answers and c.content != chosen.content and not _is_aside(c.entry)
        ]
        self._tell(chosen.entry, lesson.file, rivals)
        self._notes += chosen.notes
        return self._helpers(chosen) | {lesson.file: chosen.content}

    def case(self, name: str, tickets: dict[str, str]) -> Files | None:
        """The script and the diagnosis of case `name`. `tickets` are this student's, by case."""
        files = {}
        for wanted, suffixes in (
            ("train.py", _SCRIPTS),
            ("diagnosis.toml", (".toml", ".toml.txt")),
        ):
            fit = functools.partial(self._fit, name, wanted, tickets)
            if found := self._likeliest(self._ending(suffixes), fit):
                files[wanted] = self._read(found[0])
                rivals = [entry for entry in found if self._read(entry) != files[wanted]]
                self._tell(found[0], f"{name}/{wanted}", rivals)
        return files or None

    def _fit(self, name: str, wanted: str, tickets: dict[str, str], entry: Entry) -> int:
        """2 with this case's ticket, 1 if only its name and place suggest the case, else 0."""
        slot, ticket = ticket_in(self._read(entry))
        if ticket in tickets.values():
            return 2 * (ticket == tickets[name])
        place = re.findall(r"case\W?_?(\d+)", slot or str(entry).lower())
        placed = f"case-{place[-1]}" == name if place else len(tickets) == 1
        return int(placed and bool(slot or wanted.partition(".")[0] in entry.name.lower()))

    def _likeliest(self, entries: list[Entry], fit: Callable[[Entry], int]) -> list[Entry]:
        def rank(e: Entry) -> tuple[object, ...]:
            usual = _stem(e) in ("train", "diagnosis")
            return not _is_aside(e), e.order[0], fit(e), usual, e.order, _copy(e), -len(e.parts)

        return sorted(filter(fit, entries), key=rank, reverse=True)

    def _candidate(
        self, entry: Entry, lesson: Lesson, exercises: Sequence[Exercise]
    ) -> _Candidate | None:
        content, notes = self._read(entry), list[str]()
        if not content:
            return None
        try:
            if entry.name.lower().endswith(".ipynb"):
                content = exercise_file(code_cells(content, str(entry)), lesson, notes)
            source = Source(importlib.util.decode_source(content), lesson.file)
        except Refused as error:
            self._problems.append(str(error))
            return None
        except (SyntaxError, UnicodeError, LookupError):  # it is work, and the grade will say why
            return _Candidate(entry, content, 0.5, notes)
        tried = [e for e in exercises if is_attempted(source, e)]
        return _Candidate(entry, content, len(tried), notes)

    def _helpers(self, chosen: _Candidate) -> Files:
        folder = chosen.entry.parts[:-1]
        beside = {e.name: e for e in self._ending((".py",)) if e.parts[:-1] == folder}
        files, texts = dict[str, bytes](), [chosen.content]
        for text in texts:
            lines = b" ".join(re.findall(rb"(?m)^[ \t]*(?:import|from)[ \t].*", text))
            for name in (f"{word.decode()}.py" for word in re.findall(rb"\w+", lines)):
                if name in beside and name not in files and len(files) < MAX_HELPERS:
                    files[name] = self._read(beside[name])
                    texts.append(files[name])
        return files

    def _tell(self, chosen: Entry, wanted: str, rivals: list[Entry]) -> None:
        if rivals:
            others = ", ".join(map(str, rivals[:5]))
            self._notes.append(f"{chosen} was graded as {wanted}, and not {others}.")
        elif chosen.name.lower() != wanted.rpartition("/")[2] or _is_aside(chosen):
            self._notes.append(f"{chosen} was graded as {wanted}.")

    def _ending(self, suffixes: tuple[str, ...]) -> list[Entry]:
        found = (entry for entry in self._files if entry.name.lower().endswith(suffixes))
        return sorted(found, key=lambda entry: entry.order)

    def _read_once(self, entry: Entry) -> bytes:
        limit = MAX_NOTEBOOK_BYTES if entry.name.lower().endswith(".ipynb") else MAX_BYTES
        try:
            if entry.size > limit:
                raise Refused(f"{entry} is over {limit // 1000:,} kB, and was not read.")
            return entry.read()
        except Refused as error:
            self._problems.append(str(error))
            return b""


def _rank(candidate: _Candidate, lesson: Lesson) -> tuple[object, ...]:
    entry = candidate.entry
    first = (not _is_aside(entry), candidate.answers > 0, entry.order[0], _names(entry, lesson))
    return (*first, entry.order, candidate.answers, _copy(entry), -len(entry.parts))


def _stem(entry: Entry) -> str:
    """In lower case, without the number that a browser or Canvas gives a second copy."""
    stem = re.sub(r"(\.\w+?)?(\.txt)?$", "", entry.name.lower(), count=1)
    return re.sub(r"[ _-]+", "_", re.sub(r"( ?\(\d+\)|[ -]\d+)+$", "", stem))


def _copy(entry: Entry) -> list[int]:
    return [int(number) for number in re.findall(r"(?:\(|[ -])(\d{1,4})(?=[)./])", str(entry))]


def _names(entry: Entry, lesson: Lesson) -> bool:
    return f"_{lesson.name}_" in f"_{_stem(entry)}_"


def _is_a_lesson(entry: Entry) -> bool:
    return any(_stem(entry) in (x.name, f"{x.number}_{x.name}") for x in lessons())


def _is_aside(entry: Entry) -> bool:
    is_version = entry.parts[-3:-2] == ("history",) and entry.name.removesuffix(".py").isdecimal()
    return is_version or (len(entry.parts) > 1 and entry.parts[-2].lower() in _ASIDE)
