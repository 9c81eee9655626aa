import csv
import io
import json
import zipfile
from pathlib import Path

import pytest

from rlcourse.classroom.assignment import read_assignment
from rlcourse.classroom.intake import collect
from rlcourse.classroom.secret import read_key
from rlcourse.cli import main

SECRET = "a-secret-for-the-tests-only"
ROSTER = """\
id,name,email
0042,Zoë Sample,zoe@example.com
0107,Test Student-Two,two@example.com
0300,Third Placeholder,third@example.com
"""
SETTINGS = """\
name = "Homework"
roster = "roster.csv"
due = 2027-03-13T23:59:00
timezone = "America/New_York"
[exercises]
clipped_loss = 6
kl_estimates = 4
"""


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


class Course:
    """An instructor's folder, which is the current one."""

    zipped = staticmethod(zipped)

    def __init__(self, capsys):
        self._capsys, self.secret = capsys, SECRET
        self.set(SETTINGS)
        self.write({"roster.csv": ROSTER, "class.secret": SECRET})

    def set(self, text):
        self.settings = text
        self.write({"class.toml": text})

    def write(self, files, folder="."):
        for name, data in files.items():
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data.encode() if isinstance(data, str) else data)

    def run(self, *argv):
        status = main(["class", *argv])
        return status, *self._capsys.readouterr()

    def refusal(self, *argv):
        status, out, err = self.run(*argv)
        assert (status, out, err.count("\n")) == (2, "", 1)
        return err

    def grade(self, *argv):
        """The JSON document, with the students by id, and the exit status."""
        status, out, err = self.run("grade", "class.toml", *argv, "--json", "--workers", "1")
        assert status < 2, err
        report = json.loads(out)
        return report | {"exit": status} | {x["id"]: x for x in report["students"]}

    def received(self, *exports):
        """The records by id, before any answer is run, and the notes on the class."""
        assignment, notes = read_assignment(Path("class.toml")), []
        records = collect(assignment, read_key(assignment), list(map(Path, exports)), notes)
        return {record.student.id: record for record in records} | {"notes": " ".join(notes)}

    def gradebook(self, name="grades/gradebook.csv"):
        return list(csv.DictReader(io.StringIO(Path(name).read_text("utf-8-sig"))))


@pytest.fixture
def course(away_from_real_workspaces, capsys):
    return Course(capsys)
