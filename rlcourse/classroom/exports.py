"""Sorting an export's files by who handed them in, as far as their names tell."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from rlcourse.classroom.archives import Entry, Refused, inside
from rlcourse.classroom.matching import Directory, Match, starts_with_short_number
from rlcourse.classroom.paths import UNOPENED, is_course_name, without_course_name
from rlcourse.course.syllabus import lessons

# kingada_LATE_123_456_ppo.py, with the user's number and the file's; kingada_123_text.html.
# Canvas writes names in lower case and numbers without leading zeros. People mostly do not.
_CANVAS = re.compile(
    r"(?P<name>[a-z0-9_\x80-\U0010ffff]*?)(?:_?(?P<late>LATE)|_(?P<old>late))?"
    r"(?:_(?P<user>[1-9]\d*)|_?anon_(?P<anonymous>[A-Za-z0-9]{5}))_"
    r"(?:(?P<file>[1-9]\d*)_(?P<rest>.+)|(?P<page>(?:text|link)\.html))"
)
# Ada King_123_assignsubmission_file, as a folder, or with the file's name after it
_MOODLE = re.compile(r"(?P<name>.*?)(?:_(?P<user>\d+))?_assignsubmission_[a-z]*_?(?P<rest>.*)")
_WORK = (".py", ".py.txt", ".ipynb", ".toml", ".toml.txt", ".zip", *UNOPENED)
MAX_DEPTH = 8  # of folders above a student's own


@dataclass
class Upload:
    """What one person handed in. `user` and `late` are the platform's, where it gives them."""

    label: str
    match: Match
    files: list[Entry]
    user: tuple[str, str] | None = None
    name: str = ""
    late: bool | None = None


def sort_uploads(entries: list[Entry], directory: Directory, notes: list[str]) -> list[Upload]:
    uploads: dict[object, Upload] = {}
    strays: list[Entry] = []
    for upload in _Sorter(directory, strays).uploads(entries, ()):
        first = uploads.setdefault((upload.label, upload.user, upload.late), upload)
        if first is not upload:
            first.files += upload.files
    if strays:
        names = ", ".join(map(str, strays[:20]))
        notes.append(f"These bear nobody's name, and were not graded: {names}.")
    return list(uploads.values())


@dataclass
class _Sorter:
    directory: Directory
    strays: list[Entry]

    def uploads(self, entries: list[Entry], above: tuple[str, ...]) -> Iterator[Upload]:
        """Those in one folder of the export. `above` is its path."""
        children = _children(entries)
        kept = [x for x, own in children.items() if _below(own) or _is_work(x) or _exported(x)]
        groups = {}
        for name in kept if len(above) < MAX_DEPTH else []:
            if not _exported(name):
                inner = _below(children[name]) or self._in_zip(children[name][0], above)
                if inner and self._is_group(name, inner, is_alone=not kept[1:]):
                    groups[name] = inner
        has_sections = any(map(starts_with_short_number, groups))
        for name in kept:
            own = children[name]
            if found := _exported(name):
                yield self._from_platform(found, own)
            elif name in groups:
                yield from self._from_group(name, groups[name], above)
            elif is_course_name(name) and not self.directory.named_in(_stem(name)):
                self.strays += [entry for entry in own if _is_work(entry.name)]
            elif _below(own):
                yield self._from_folder(name, own, above, has_sections)
            else:
                yield self._from_file(name, own)

    def _in_zip(self, entry: Entry, above: tuple[str, ...]) -> list[Entry]:
        """The files of a zip that may hold a section, or a whole export."""
        label = _stem(entry.name)
        unsure = starts_with_short_number(label) or not self.directory.find_in(label).certain
        if entry.is_zip and unsure and not any(x.lower().endswith(".zip") for x in above):
            with contextlib.suppress(Refused):  # which is said when its work is looked for
                return _below(inside(entry))
        return []

    def _is_group(self, name: str, inner: list[Entry], is_alone: bool) -> bool:
        """Whether a folder holds students, as a section or the whole class does, and is none."""
        name = name.removesuffix(".zip")
        student, has_work = self.directory.find_in(name).certain, _has_work(inner)
        labels = _labels(inner)
        if any(map(_exported, labels)) and not (student and has_work):
            return True
        if student and not starts_with_short_number(name):
            return False
        weak = not student or self.directory.needs_zeros(name)
        if has_work and not weak:
            return False
        for label in labels:
            other = self.directory.find_in(label).certain
            if other not in (None, student) and (
                (weak and not has_work) or not self.directory.needs_zeros(label)
            ):
                return True
        is_nobodys = not self.directory.find_in(name).student
        return is_alone and is_nobodys and not has_work and not self.directory.named_in(name)

    def _from_group(
        self, name: str, inner: list[Entry], above: tuple[str, ...]
    ) -> Iterator[Upload]:
        label = name.removesuffix(".zip")
        owner = None if self.directory.needs_zeros(label) else self.directory.find_in(label).certain
        for upload in self.uploads(inner, (*above, name)):
            if owner and upload.match.certain not in (None, owner):
                doubt = f"It lies in {name}, which is a section, or else the folder of {owner}."
                upload.match = upload.match._replace(doubt=doubt, others=frozenset([owner]))
            yield upload

    def _from_platform(self, found: re.Match[str], own: list[Entry]) -> Upload:
        name, number, rest = found["name"], found["user"] or "", found["rest"]
        if found.re is _MOODLE:
            platform, late, order = "Moodle", None, 0
        else:
            platform, late = "Canvas", bool(found["late"] or found["old"])
            order, rest = int(found["file"] or 0), rest or found["page"]
            if "_" in name and not late:  # more likely typed, and then no sign of being on time
                late = None
            if found["anonymous"]:
                name, number = "", f"anon_{found['anonymous']}"
        label = "_".join(filter(None, (name, number))) or found[0]
        name = "" if name == "Participant" else name
        top = (rest,) if rest else ()
        files = [replace(e, parts=top + e.parts[1:] or e.parts, order=(0, order)) for e in own]
        match = self.directory.find_user(platform, number, name)
        return Upload(label, match, files, (platform, number or name), name, late)

    def _from_folder(
        self, name: str, own: list[Entry], above: tuple[str, ...], has_sections: bool
    ) -> Upload:
        match, inner = self.directory.find_in(name), _below(own)
        if match.student and starts_with_short_number(name) and not _has_work(inner):
            # It may be a section, of students who are not on the roster.
            labels = _labels(inner)
            is_named = any(match.student in self.directory.named_in(x) for x in {name, *labels})
            is_numbered = any(label[:1].isdecimal() for label in labels)
            if not is_named and (has_sections or is_numbered or self.directory.needs_zeros(name)):
                doubt = f"It could be {match.student}, or a section."
                anybody = frozenset(self.directory.students)
                match = Match(None, doubt, others=frozenset([match.student]), similar=anybody)
        # Two sections may each have a folder of this name. Without a roster, the name is the id.
        return Upload("/".join((*above, name)) if self.directory.students else name, match, own)

    def _from_file(self, name: str, own: list[Entry]) -> Upload:
        """A zip for each student, or loose files such as 0042_ppo.py."""
        label = without_course_name(_stem(name))
        match = self.directory.find_in(_stem(name))
        if not match.certain and (shorter := self.directory.find_in(label)).certain:
            match = shorter if self.directory.named_in(_stem(name)) <= {shorter.student} else match
        return Upload(label, match, own)


def _exported(name: str) -> re.Match[str] | None:
    found = _MOODLE.fullmatch(name) or _CANVAS.fullmatch(name)
    # In king_1042_10_sac.ipynb, 10 is the lesson's number and not the file's.
    numbered = tuple(f"_{x.number}_{x.name}" for x in lessons())
    if found and found.re is _CANVAS and found["file"]:
        is_typed = "_" in found["name"] and not PurePosixPath(name).suffix  # deep_rl_2027_1_hw/
        if is_typed or f"_{found['file']}_{found['rest']}".startswith(numbered):
            return None
    return found


def _children(entries: list[Entry]) -> dict[str, list[Entry]]:
    children = defaultdict(list)
    for entry in entries:
        children[entry.parts[0]].append(entry)
    return children


def _below(entries: list[Entry]) -> list[Entry]:
    return [replace(entry, parts=entry.parts[1:]) for entry in entries if entry.parts[1:]]


def _labels(entries: list[Entry]) -> set[str]:
    """The names on the way to each piece of work, down to the first that the course gave."""
    labels = set()
    for entry in entries:
        if _is_work(entry.name):
            for depth, part in enumerate(entry.parts[:MAX_DEPTH], start=1):
                if is_course_name(part):
                    break
                is_file = depth == len(entry.parts) and not _exported(part)
                labels.add(without_course_name(_stem(part)) if is_file else part)
    return labels


def _has_work(entries: list[Entry]) -> bool:
    return any(map(is_course_name, _children(entries)))


def _is_work(name: str) -> bool:
    return name.lower().endswith(_WORK)


def _stem(name: str) -> str:
    return PurePosixPath(name.removesuffix(".txt")).stem if _is_work(name) else name
