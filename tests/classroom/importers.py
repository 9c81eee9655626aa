"""What Canvas and Moodle make of an uploaded file, written from their sources.

Canvas: lib/gradebook_importer.rb, and `title_and_id` of its assignments.
Moodle: mod/assign/feedback/offline/importgradeslib.php and locallib.php, lib/csvlib.class.php,
and `unformat_float` in lib/moodlelib.php.
"""

import csv
import io
import re
from datetime import datetime


def canvas_import(data, course):
    """`course` has an assignment's `points` and its `scores` by user, under the assignment's id.

    Returns the titles that Canvas would ask about, with their points and scores.
    """
    text = data.decode()
    widths = {}
    for mark in ";,":
        found = {len(next(csv.reader([x], delimiter=mark))) for x in text.splitlines()[:3]}
        widths[mark] = found.pop() if len(found) == 1 else 0
    reader = csv.reader(io.StringIO(text), delimiter=";" if widths[";"] > widths[","] else ",")
    header, *rows = ([_canvas_number(x) for x in row] for row in reader)

    names = 2 if header[:2] == ["LastName", "FirstName"] else 1
    assert len(header) > names + 2 and "ID" in header[names]
    assert names == 2 or "Student" in header[0]
    at = names + 1
    if header[at : at + 2] == ["SIS User ID", "SIS Login ID"]:
        at += 2 + (header[at + 2] == "Integration ID")
        at += header[at] == "Root Account"
    else:
        at += header[at] == "SIS Login ID"
    assert "Section" in header[at], "Invalid header row"

    asked = {}
    for column, title in list(enumerate(header))[at + 1 :]:
        if re.search("(Current|Final) (Score|Points|Grade)|Override (Score|Grade)", title):
            continue
        id = re.fullmatch(r".*\s\((\d+)\)", title)
        assignment = id and course.get(int(id[1]))
        assignment = assignment or asked.setdefault(title, {"points": None, "scores": {}})
        for row in rows:
            if "Points Possible" in row[0]:
                assignment["points"] = float(row[column]) if row[column] else assignment["points"]
            elif not all(re.fullmatch(r"\s*(Muted|Manual Posting.*)?\s*", x) for x in row):
                grade = row[column].strip()  # an empty one is a change too
                assignment["scores"][int(row[names])] = float(grade) if grade else None
    return asked


def _canvas_number(text):
    if not re.fullmatch(r"-?[0-9.,]+%?", text):
        return text
    *whole, last = re.split("[,.]", text)
    return f"{''.join(whole)}.{last}" if whole else last


def moodle_import(data, grades, maximum, decimal_mark="."):
    """With the form's defaults. `grades` has each person's `grade`, `comment` and `changed`."""
    header, *rows = csv.reader(io.StringIO(data.decode("utf-8-sig").strip()))
    assert all(len(row) == len(header) for row in rows), "csvweirdcolumns"
    assert {"Identifier", "Grade", "Last modified (grade)"} <= set(header), "invalidgradeimport"
    for row in (dict(zip(header, cells, strict=True)) for cells in rows):
        now = grades[int(row["Identifier"][len("Participant ") :])]
        try:
            seen = datetime.strptime(row["Last modified (grade)"], "%A, %d %B %Y, %I:%M %p")
        except ValueError:
            seen = datetime(1970, 1, 1)
        if now.get("changed") and (now["changed"] - seen).total_seconds() > 60:
            continue
        text = row["Grade"].replace(" ", "").replace(decimal_mark, ".")
        grade = float(re.match(r"[\d.]*", text)[0] or 0)  # PHP stops at what is no number
        if text and grade <= maximum:
            now["grade"] = grade
        if "Feedback comments" in row:
            now["comment"] = row["Feedback comments"]
