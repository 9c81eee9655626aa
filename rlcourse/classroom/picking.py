"""Which of a student's files is their answer to a lesson, or to a case."""

import ast
import functools
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rlcourse._system.errors import UsageError
from rlcourse._system.text import decode
from rlcourse.classroom.archives import Entry, Problems, Refused
from rlcourse.classroom.cases import ticket_in
from rlcourse.classroom.notebooks import code_cells, exercise_file
from rlcourse.classroom.paths import is_backup, own_files, stem
from rlcourse.classroom.records import Files
from rlcourse.course.answers import is_attempted
from rlcourse.course.source import MAX_BYTES, Source
from rlcourse.course.syllabus import Exercise, Lesson, lessons

MAX_NOTEBOOK_BYTES = 50 * 10**6
MAX_CANDIDATES = 20  # for one lesson, since each is parsed
MAX_HELPERS = 20


class Candidate(NamedTuple):
    entry: Entry
    files: Files  # as they would be graded, with the modules that it imports
    work: dict[str, str]  # what it adds to the starter: by exercise, or by file where unknown
    exact: bool  # it has the name that was handed out
    backup: bool
    broken: tuple[str, ...] = ()  # the exercises whose cells do not parse

    @property
    def attempt(self) -> int:
        return self.entry.order[0]

    @property
    def is_notebook(self) -> bool:
        return _is_notebook(self.entry)


class Choice(NamedTuple):
    """`rivals` hold other work. `unsure` are those that the student may have meant instead."""

    wanted: str
    chosen: Candidate
    rivals: list[Entry]
    unsure: list[Entry]


class Picker:
    """Each file that cannot be read is put in `problems`."""

    def __init__(self, files: list[Entry], problems: Problems) -> None:
        self.files, self._starters = own_files(sorted(files, key=lambda entry: entry.order))
        self._problems = problems
        self._read = functools.cache(self._read_once)

    def lesson(self, lesson: Lesson, exercises: Sequence[Exercise]) -> Choice | None:
        names = "|".join(exercise.name for exercise in exercises)
        defines = re.compile(rf"(def|class) +({names})\b".encode())
        fitting = [
            entry
            for entry in self._ending(".py", ".py.txt", ".ipynb")
            if f"_{lesson.name}_" in f"_{stem(entry.name)}_"
            or (
                not any(_is_named(entry, x) for x in lessons())
                and defines.search(self._read(entry))
            )
        ]
        fitting.sort(key=lambda e: (self._is_backup(e), not _is_named(e, lesson), -e.order[0]))
        found = [self._for_lesson(e, lesson, exercises, defines) for e in fitting[:MAX_CANDIDATES]]
        return _choose(lesson.file, list(filter(None, found)))

    def case_file(
        self, case: str, wanted: str, starter: str, tickets: Mapping[str, str]
    ) -> Choice | None:
        """The script or the diagnosis of a case. `tickets` are this student's, by case."""
        word, suffix = wanted.split(".")
        placed, named = list[Candidate](), list[Candidate]()
        for entry in self._ending(f".{suffix}", f".{suffix}.txt"):
            slot, ticket = ticket_in(content := self._read(entry))
            place = re.findall(r"case\W?_?(\d+)", slot or str(entry).lower())
            if ticket in tickets.values():
                fits = ticket == tickets[case]
            elif content and (slot or word in entry.name.lower()):
                fits = f"case-{place[-1]}" == case if place else len(tickets) == 1
            else:
                continue
            if fits:
                code = _without_comments(content.decode())
                work = {wanted: code} if code != _without_comments(starter) else {}
                exact, backup = _is_called(entry, word), self._is_backup(entry)
                candidate = Candidate(entry, {wanted: content}, work, exact, backup)
                (placed if place else named).append(candidate)
        # A file that neither its ticket nor its place ties to the case may be a practice case.
        if any(candidate.work for candidate in placed):
            named = [c for c in named if c.attempt > max(x.attempt for x in placed)]
        elif placed:
            named = [candidate._replace(backup=True) for candidate in named]
        return _choose(f"{case}/{wanted}", placed + named)

    def _for_lesson(
        self,
        entry: Entry,
        lesson: Lesson,
        exercises: Sequence[Exercise],
        defines: re.Pattern[bytes],
    ) -> Candidate | None:
        content, exact, cells = self._read(entry), _is_named(entry, lesson), list[str]()
        if not content:
            return None
        try:
            if _is_notebook(entry):
                content = exercise_file(code_cells(content), lesson, cells)
            source = Source(re.sub(r"\r\n?", "\n", content.decode()), lesson.file)
            tried = [e.name for e in exercises if is_attempted(source, e)]
            work = {name: "".join(map(ast.dump, source.needed(name))) for name in tried}
        except Refused as error:
            self._problems[entry] = error.reason
            return None
        except (SyntaxError, RecursionError):  # it is work, and the grade will say why
            work = {lesson.file: content.decode()} if exact or defines.search(content) else {}
        helpers = self._helpers(entry, content)
        if work:
            work |= {name: _without_comments(x.decode()) for name, x in helpers.items()}
        broken = {x[2].decode() for cell in cells for x in defines.finditer(cell.encode())}
        files, backup = helpers | {lesson.file: content}, self._is_backup(entry)
        return Candidate(entry, files, work, exact, backup, tuple(sorted(broken)))

    def _helpers(self, entry: Entry, content: bytes) -> Files:
        beside = {e.name: e for e in self._ending(".py") if e.parts[:-1] == entry.parts[:-1]}
        beside.pop(entry.name, None)
        files, texts = dict[str, bytes](), [content]
        for text in texts:
            lines = b" ".join(re.findall(rb"(?m)^[ \t]*(?:import|from)[ \t].*", text))
            for name in (f"{word.decode()}.py" for word in re.findall(rb"\w+", lines)):
                if name in beside and name not in files and len(files) < MAX_HELPERS:
                    files[name] = self._read(beside[name])
                    texts.append(files[name])
        return files

    def _is_backup(self, entry: Entry) -> bool:
        return is_backup(entry) or entry in self._starters

    def _ending(self, *suffixes: str) -> list[Entry]:
        return [entry for entry in self.files if entry.name.lower().endswith(suffixes)]

    def _read_once(self, entry: Entry) -> bytes:
        """In UTF-8, however it was saved."""
        limit = MAX_NOTEBOOK_BYTES if _is_notebook(entry) else MAX_BYTES
        try:
            if entry.size > limit:
                raise Refused(f"is over {limit // 1000:,} kB, and was not read.")
            return decode(entry.read(), entry).encode()
        except Refused as error:
            self._problems[entry] = error.reason
        except UsageError:
            self._problems[entry] = "cannot be read as text. Save it as UTF-8."
        return b""


def _choose(wanted: str, candidates: list[Candidate]) -> Choice | None:
    """The latest attempt's work, and in it the file with the right name, and no copy."""
    if not candidates:
        return None

    def standing(c: Candidate) -> tuple[object, ...]:
        return bool(c.work), c.attempt, not c.backup

    def rank(c: Candidate) -> tuple[object, ...]:
        copy = [int(n) for n in re.findall(r"(?:\(|[ -])(\d{1,4})(?=[)./])", str(c.entry))]
        return *standing(c), c.exact, c.entry.order, len(_answered(c)), copy, -len(c.entry.parts)

    ranked = sorted(candidates, key=rank, reverse=True)
    finalists = [c for c in ranked if not c.is_notebook][:1] + [c for c in ranked if c.is_notebook][
        :1
    ]
    chosen = max(finalists, key=lambda c: (*standing(c), len(_answered(c))))

    def may_be_meant(rival: Candidate) -> bool:
        if rival.attempt < chosen.attempt and rival.backup:
            return False
        if _answered(rival) - _answered(chosen):
            return True
        # Running a notebook's cell writes the exercise file, so the file is never the older.
        is_written = rival.is_notebook and chosen.exact and not chosen.is_notebook
        return standing(rival) == standing(chosen) and not is_written

    imported = chosen.files.keys() - {wanted.rpartition("/")[2]}
    others = [c for c in ranked if c is not chosen and c.entry.name not in imported]
    rivals = [c for c in others if not c.work.items() <= chosen.work.items()]
    unsure = list(filter(may_be_meant, rivals))
    if chosen.backup and chosen.work:  # and the real one is blank, or of an earlier attempt
        unsure += [c for c in ranked if not c.backup and c.is_notebook == chosen.is_notebook]
    return Choice(wanted, chosen, [c.entry for c in rivals], [c.entry for c in unsure])


def _answered(candidate: Candidate) -> set[str]:
    return {name for name in candidate.work if "." not in name}


def _without_comments(text: str) -> str:
    lines = (line.rstrip() for line in text.splitlines())
    return "\n".join(line for line in lines if line and not line.lstrip().startswith("#"))


def _is_notebook(entry: Entry) -> bool:
    return entry.name.lower().endswith(".ipynb")


def _is_named(entry: Entry, lesson: Lesson) -> bool:
    return _is_called(entry, lesson.name) or _is_called(entry, f"{lesson.number}_{lesson.name}")


def _is_called(entry: Entry, name: str) -> bool:
    """Canvas adds a number to a name that the student has uploaded before."""
    from_canvas = entry.order[1] and len(entry.parts) == 1
    return stem(re.sub(r"-\d+(?=\.)", "", entry.name) if from_canvas else entry.name) == name
