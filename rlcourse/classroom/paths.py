"""What the path of a file says about it, and how much of the path a student may be shown."""

import functools
import re
from collections import Counter

from rlcourse.classroom.archives import Entry
from rlcourse.classroom.roster import Student, fold
from rlcourse.course.syllabus import lessons

UNOPENED = (".rar", ".7z", ".tar", ".gz", ".tgz")
_COURSE = ("exercises", "notebooks", "workspace", "case", "train", "diagnosis")
_BACKUP = (
    "copy copie copia kopie backup backups bak old older orig original draft previous prev "
    "checkpoint solutions"
)
_HARMLESS = (
    "homework hw lesson my of new final fixed untitled work submission readme notes report "
    "solution answers text py ipynb toml txt md zip rar tar gz pdf docx html csv png jpg svg"
)
# Two folders, one in the other, that only a clone of the course has.
_CLONE = {("rlcourse", "algos"), ("rlcourse", "grading"), ("tests", "fixtures")}
_SOURCE = ("rlcourse", "solutions", "tests", "tools", "benchmarks", "docs")


def stem(name: str) -> str:
    """In lower case, and with an underscore between its words."""
    return re.sub(r"[ _-]+", "_", re.sub(r"(\.\w+?)?(\.txt)?$", "", name.lower(), count=1))


def is_course_name(name: str) -> bool:
    """Whether the course gives this name to something inside one student's work."""
    return bool(re.fullmatch(_course_name(), stem(name)))


def without_course_name(label: str) -> str:
    """Of "0042_07_ppo (1)", "0042"."""
    return re.sub(rf"(?i)(?<=.)[ _-]+{_course_name()}$", "", label)


def is_backup(entry: Entry) -> bool:
    words = re.findall(r"[^\W\d_]+", str(entry).lower())
    return any(word in _BACKUP.split() for word in words)


def own_files(entries: list[Entry]) -> tuple[list[Entry], set[Entry]]:
    """The files that can be a student's work, and those of them that are a clone's starters.

    The course's source is none, and nor are the versions that a workspace keeps of each answer.
    """
    clones = {
        entry.parts[:depth]
        for entry in entries
        for depth in range(len(entry.parts))
        if entry.parts[depth : depth + 2] in _CLONE
    }
    solved = Counter(e.parts[:-2] for e in entries if e.parts[-2:-1] == ("solutions",))
    clones |= {top for top, files in solved.items() if files >= len(lessons()) / 2}
    depths, own, starters = {len(clone) for clone in clones}, [], set()
    for entry in entries:
        tops = {entry.parts[n] for n in depths if entry.parts[n:] and entry.parts[:n] in clones}
        is_version = entry.parts[-3:-2] == ("history",) and stem(entry.name).isdecimal()
        if not (is_version or tops.intersection(_SOURCE)):
            own.append(entry)
            if tops.intersection(("exercises", "notebooks")):
                starters.add(entry)
    return own, starters


def shown(entry: Entry, student: Student) -> str:
    """The path without any word that could be somebody else's name or id."""
    own = (student.id, student.name, *student.aliases)
    known = [*_COURSE, _BACKUP, _HARMLESS, *(x.name for x in lessons()), *own]
    allowed = set(map(fold, re.split(r"[\W_]+", " ".join(known))))

    def word(found: re.Match[str]) -> str:
        is_count = re.fullmatch(r"(?i)(v|version|attempt|try)?\d{1,2}", found[0])
        return found[0] if is_count or fold(found[0]) in allowed else "…"

    return re.sub(r"…(?:[ _-]+…)+", "…", re.sub(r"[^\W_]+", word, str(entry)))


@functools.cache
def _course_name() -> str:
    names = [f"(?:{x.number}[ _-])?{x.name.replace('_', '[ _-]')}" for x in lessons()]
    return rf"(?:{'|'.join([*names, *_COURSE])})(?:[ _-]*\(?\d{{1,2}}\)?)?"
