"""Which student on the roster a submission, or a row of hand-in times, belongs to."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from rlcourse.classroom.roster import Student, fold, loose

_SHORT_NUMBER = re.compile(r"\d{1,3}")  # as likely a section, a lesson or an attempt as an id


class Match(NamedTuple):
    """`doubt` says why there is no student, or why this one is not certain."""

    student: Student | None
    doubt: str = ""
    by_name: bool = False
    others: frozenset[Student] = frozenset()  # whose it could well be instead
    similar: frozenset[Student] = frozenset()  # whose it might be, if they have no other

    @property
    def certain(self) -> Student | None:
        return None if self.doubt else self.student


class Directory:
    def __init__(self, students: Iterable[Student]) -> None:
        self.students = list(students)
        self._exact: dict[str, set[Student]] = defaultdict(set)
        self._loose: dict[str, set[Student]] = defaultdict(set)
        self._names: dict[str, set[Student]] = defaultdict(set)
        self._users: dict[tuple[str, str], set[Student]] = defaultdict(set)
        self._parts: dict[str, set[Student]] = defaultdict(set)  # by each word of their name
        self._everybody = frozenset(self.students)
        self._unnamed = frozenset(student for student in self.students if not student.name)
        for student in self.students:
            for word in _words(student.name.replace("-", " ")):
                if word[1:] or not word.isascii():  # no initials
                    self._parts[word].add(student)
            for key in (student.id, *student.aliases):
                self._exact[key.casefold()].add(student)
                self._loose[loose(key)].add(student)
                self._loose[loose(key.partition("@")[0])].add(student)
            for user in _numbers(student).items():
                self._users[user].add(student)
            # "Ada Byron King" is also "kingadabyron" and "byronkingada".
            words = _words(student.name)
            for turn in range(len(words)):
                self._names["".join(words[turn:] + words[:turn])].add(student)

    def find(self, ids: Iterable[str], name: str) -> Match:
        """By ids and email addresses, which must not be a platform's numbers, or else by name."""
        ids = list(ids)
        by_id, by_name = set[Student]().union(*map(self._with_id, ids)), self._with_name(name)
        fitting = by_id & by_name or by_id | by_name
        if len(fitting) != 1:
            return no_one(fitting)
        (student,) = fitting
        by_email = any(self._with_id(id) for id in ids if "@" in id)
        if name and student.name and not (by_name or by_email or student in self._alike(name)):
            return Match(student, f"It was matched by its id, but bears the name {name!r}.")
        return Match(student, by_name=not by_id)

    def find_user(self, platform: str, number: str, name: str) -> Match:
        """A user of Canvas or Moodle. Their number counts only where the roster has that kind."""
        by_number, by_name = self._users.get((platform, number), set()), self._with_name(name)
        fitting = by_number & by_name or by_number | by_name
        if not fitting:
            way_out = f"If it is a student's, give them {number} in a column Identifier."
            stranger = self._stranger(name)
            return stranger._replace(doubt=f"{stranger.doubt} {way_out}") if number else stranger
        if len(fitting) > 1:
            return no_one(fitting)
        (student,) = fitting
        if not by_number and (known := _numbers(student).get(platform)):
            doubt = f"It bears their name, but their number on {platform} is {known}, not {number}."
            return Match(student, doubt, by_name=True)
        if name and student.name and not by_name:
            doubt = f"It bears their number on {platform}, but the name {name!r}."
            return Match(student, doubt, similar=self._stranger(name).similar)
        return Match(student, by_name=not by_number)

    def find_row(self, row: Student) -> Match:
        """For a row of another file, such as Moodle's worksheet."""
        users = [user for user in _numbers(row).items() if user in self._users]
        if users and not any(map(self._with_id, row.aliases)):
            return self.find_user(*users[0], row.name)
        return self.find(row.aliases, row.name)

    def find_in(self, label: str) -> Match:
        """For a name that a person gave a file or folder: "0042", "hw3_0042", "Ada King ppo"."""
        if whole := self._with_id(label) | self._with_name(label):
            return Match(next(iter(whole))) if len(whole) == 1 else no_one(whole)
        by_id, by_name = self._within(label)
        leading = self._exact.get(_pieces(label)[0].casefold(), set())
        by_id |= leading
        # Of two namesakes, the id says which. The name of anybody else stays a rival.
        agreed = {fold(student.name) for student in by_id & by_name}
        fitting = by_id | {student for student in by_name if fold(student.name) not in agreed}
        if len(fitting) != 1:
            return no_one(fitting) if fitting else self._stranger(label)
        (student,) = fitting
        if agreed or leading:
            return Match(student)
        return Match(student, f"It was matched by a part of the name {label!r}.")

    def named_in(self, label: str) -> set[Student]:
        """Everybody whose full name or id is a part of this name."""
        return set[Student]().union(*self._within(label))

    def needs_zeros(self, label: str) -> bool:
        """Whether this is a short number that is an id only with other zeros before it."""
        return bool(_SHORT_NUMBER.fullmatch(label)) and label not in self._exact

    def _within(self, label: str) -> tuple[set[Student], set[Student]]:
        pieces = _pieces(label)
        runs = ["".join(pieces[a:b]) for b in range(len(pieces) + 1) for a in range(b)]
        ids = [piece.casefold() for piece in pieces if not _SHORT_NUMBER.fullmatch(piece)]
        by_id = set[Student]().union(*(self._exact.get(id, ()) for id in ids))
        return by_id, set[Student]().union(*map(self._with_name, runs))

    def _stranger(self, name: str) -> Match:
        """Nobody fits. Where no names can be compared it could be anybody, else anybody similar."""
        has_name = any(map(str.isalpha, name))
        similar = self._unnamed | self._alike(name) if has_name else self._everybody
        return Match(None, "It is not on the roster.", similar=similar)

    def _alike(self, name: str) -> set[Student]:
        """Those who share a word with it. Canvas writes a name without its spaces."""
        text = fold(name)[:100]
        ends = [text[:1], text[:2], text[-1:], text[-2:]]  # a shorter word could be anywhere
        within = [text[a:b] for b in range(len(text) + 1) for a in range(b - 2)]
        return set[Student]().union(*(self._parts.get(word, ()) for word in ends + within))

    def _with_id(self, id: str) -> set[Student]:
        return self._exact.get(id.casefold()) or self._loose.get(loose(id), set()) if id else set()

    def _with_name(self, name: str) -> set[Student]:
        return self._names.get(fold(name), set())


def no_one(fitting: set[Student]) -> Match:
    names = " or ".join(sorted(map(str, fitting)))
    doubt = f"It could be {names}." if fitting else "It is not on the roster."
    return Match(None, doubt, others=frozenset(fitting))


def starts_with_short_number(label: str) -> bool:
    return bool(_SHORT_NUMBER.fullmatch(_pieces(label)[0]))


def _numbers(student: Student) -> dict[str, str]:
    numbers = {"Canvas": student.canvas, "Moodle": student.moodle}
    return {platform: number for platform, number in numbers.items() if number}


def _words(name: str) -> list[str]:
    return [word for word in map(fold, re.split(r"[\s,]+", name)) if word]


def _pieces(label: str) -> list[str]:
    return re.split(r"[\s_,-]+", re.sub(r"\(\d+\)", "", label).strip())[:12]
