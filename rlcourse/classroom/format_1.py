"""The marks in a folder at format 1. It kept no exports, so they are read from its pages."""

import html
import io
import re
import zipfile
from pathlib import Path
from typing import Any

from rlcourse._system.files import write_atomically
from rlcourse._system.text import decode
from rlcourse.classroom.assignment import Assignment
from rlcourse.classroom.copies import FOLDER
from rlcourse.classroom.outputs import State, file_names
from rlcourse.classroom.records import Mark, Record
from rlcourse.classroom.roster import Student
from rlcourse.classroom.times import Lateness
from rlcourse.course.workspace import digest

BACKUP = f"{FOLDER}/earlier-results.zip"
_AGAIN = "Grade the earlier export too, or delete " + BACKUP + "."
_PAGE = re.compile(
    r'</h1>\s*<p>(?P<who>.*?)</p>\s*<p class="total">.*?</p>\s*'
    r"<p>(?P<late>.*?)</p>(?P<notes>.*?)<table>(?P<marks>.*?)</table>(?P<details>.*)",
    re.DOTALL,
)
_MARK = r"<td>([\w-]+)</td><td><span.*?>(.*?)(?:: (.*?))?</span></td><td>([\d.]+) of ([\d.]+)</td>"


def results_in(folder: Path, state: State) -> dict[str, bytes]:
    """What format 1 wrote, with edited files first. One that is gone is empty."""
    if state.format == 1:
        found = {
            x: (folder / x).read_bytes() if (folder / x).is_file() else b"" for x in state.files
        }
        return dict(sorted(found.items(), key=lambda x: digest(x[1]) in state.files[x[0]]))
    if not (folder / BACKUP).exists():
        return {}
    with zipfile.ZipFile(folder / BACKUP) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def back_up(folder: Path, results: dict[str, bytes]) -> None:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in results.items():
            archive.writestr(name, data)
    write_atomically(folder / BACKUP, content.getvalue())


def assignment_in(results: dict[str, bytes]) -> dict[str, Any]:
    """The name and the work of the assignment that was graded."""
    for name, data in reversed(results.items()):
        text = decode(data, name) if name.endswith(".html") else ""
        title = re.search(r"<h1>(.*?)(: class report)?</h1>", text)
        if title and (work := re.findall(r"<tr><td>([\w-]+)</td><td><span", text)):
            return {"name": html.unescape(title[1]), "work": work}
    return {}


def carry_over(
    results: dict[str, bytes], records: list[Record], assignment: Assignment, notes: list[str]
) -> None:
    """Give the earlier marks to those whose work is in no export that the folder keeps."""
    if not results:
        return
    pages = _records(results)
    for record, name in zip(records, file_names(r.student for r in records), strict=True):
        had_page = f"feedback/{name}.html" in results
        if had_page and not (record.submitted or any(_is_of(old, record) for old in pages)):
            record.doubts.append(f"Their earlier page is gone, and any mark with it. {_AGAIN}")

    earlier = [old for old in pages if old.submitted]
    pairs = [(old, next((r for r in records if _is_of(old, r)), None)) for old in earlier]
    # Then this is the earlier export again, and work that is not found now was somebody else's.
    again = sum(bool(now and now.submitted) for _, now in pairs) > len(pairs) / 2
    strangers = [record.points(assignment.worth) for record in records if not record.listed]
    carried = 0
    for old, now in pairs:
        if now is None and again:
            continue
        if now is None:
            records.append(now := Record(_student(old.student.id), listed=not assignment.roster))
            old.doubts += [] if now.listed or old.doubts else ["It is not on the roster."]
        if now.submitted:
            missing = [x for x, mark in now.marks.items() if mark.status == "missing"]
            if kept := {x: old.marks[x] for x in missing if x in old.marks and old.marks[x].share}:
                now.marks |= kept
                now.doubts.append(f"The marks of {', '.join(kept)} are the earlier ones. {_AGAIN}")
            continue
        carried += 1
        now.submitted, now.lateness = True, old.lateness
        now.notes, now.doubts = old.notes, old.doubts
        now.marks = {x: old.marks.get(x, Mark(x, "unmarked")) for x in assignment.worth}
        if not assignment.worth.keys() <= old.marks.keys():
            now.doubts.append(f"Work was added to the assignment since it was marked. {_AGAIN}")
        elif again or now.points(assignment.worth) in strangers:
            now.doubts.append(
                f"The mark is the earlier one, and may be for another's work. {_AGAIN}"
            )
    if carried:
        notes.append(
            f"Students whose marks and lateness are as an earlier rlcourse gave them: {carried}. "
            "To mark them anew, name their export too."
        )


def _records(results: dict[str, bytes]) -> list[Record]:
    """One for each page. A student's id is all that the page calls them: "Ada King (0042)"."""
    texts = {name: decode(data, name) for name, data in results.items() if name.endswith(".html")}
    report = next((x for name, x in reversed(texts.items()) if name.startswith("report") and x), "")
    to_check = report.partition("<h2>To check</h2>")[2].partition("</table>")[0]
    doubts = dict(re.findall(r'<a href="(.*?)">.*?</td><td>.*?</td><td>(.*?)</td>', to_check))
    records = {}
    for name, text in texts.items():
        if found := _PAGE.search(text):
            record = _record(found)
            if name in doubts:
                record.doubts.append(html.unescape(doubts[name]))
            elif not report:
                record.doubts.append(f"The earlier report is gone, and any doubt with it. {_AGAIN}")
            records[record.student] = record
    return list(records.values())


def _student(who: str) -> Student:
    found = re.fullmatch(r"(.*?) \((.*)\)", who)
    return Student(found[2], found[1]) if found else Student(who)


def _is_of(old: Record, now: Record) -> bool:
    who = old.student.id
    return who == str(now.student) or (not old.doubts and who.endswith(f" ({now.student.id})"))


def _record(page: re.Match[str]) -> Record:
    words = html.unescape(page["late"])
    late = re.search(r"(\d+) days? late: ([\d.]+)%", words)
    days = None if "nothing is deducted" in words else int(late[1]) if late else 0
    record = Record(
        Student(html.unescape(page["who"])), submitted=words != "Nothing was handed in."
    )
    record.lateness = Lateness(days, float(late[2]) if late else 0, words)
    record.notes = _texts("li", page["notes"])
    details: dict[str, str] = {}
    for part in page["details"].split("<h2>")[1:]:
        names, _, text = part.partition("</h2>")
        details |= dict.fromkeys(names.split(", "), text)
    for name, status, mistake, points, most in re.findall(_MARK, page["marks"]):
        message, _, case = details.get(name, "").partition("<table>")
        named, answer, *_ = [*_texts("td", case), "", ""]
        record.marks[name] = Mark(
            name,
            status.replace(" ", "_"),
            share=float(points) / float(most) if float(most) else float(status == "passed"),
            message="\n".join(_texts("p|pre", message)),
            mistake=mistake or None,
            evidence="".join(_texts("blockquote", case)),
            named=named,
            answer=answer,
        )
    return record


def _texts(tags: str, markup: str) -> list[str]:
    return [html.unescape(x) for _, x in re.findall(rf"(?s)<({tags})>(.*?)</\1>", markup)]
