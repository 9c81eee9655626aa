"""`rlcourse class grade`, with answers that are really run."""

import glob
import html.parser
import json
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path

import pytest

from rlcourse.classroom import marking
from rlcourse.classroom.assignment import read_assignment
from rlcourse.classroom.outputs import Outputs, file_names
from rlcourse.classroom.roster import Student
from rlcourse.classroom.secret import read_key
from rlcourse.course.syllabus import find_lesson
from rlcourse.grading.grade import grade, tasks_in

FIXTURE = Path(__file__).parents[1] / "fixtures/class-1"
RIGHT = find_lesson("ppo").solution.read_text("utf-8")
FLIPPED = RIGHT.replace("return -objective", "return objective")


def doing(code):
    """A file whose first answer runs this line, and is otherwise right."""
    return RIGHT.replace("return -objective", f"{code}\n    return -objective")


def tags_and_text(path):
    tags, text, parser = set(), [], html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    parser.handle_data = text.append
    parser.feed(Path(path).read_text("utf-8"))
    return tags, " ".join(text)


def test_marks_reach_the_gradebook_the_pages_and_the_report(course):
    course.set(course.settings + '[late]\npercent_per_day = 25\ntimes = "times.csv"\n')
    course.write({"times.csv": "id,handed in\n42,2027-03-14 09:00\n107,2027-03-01 09:00\n"})
    course.write({"0042/ppo.py": RIGHT, "0107/ppo.py": FLIPPED, "guest/ppo.py": FLIPPED}, "in")
    status, out, _ = course.run("grade", "class.toml", "in", "--workers", "1")
    assert status == 1 and "Check guest" in out and "No submission: Third Placeholder" in out
    rows = course.gradebook()
    assert [[row[k] for k in ("id", "status", "score", "days late", "total")] for row in rows] == [
        ["0042", "graded", "10", "1", "7.5"],
        ["0107", "graded", "4", "0", "4"],
        ["0300", "no submission", "0", "0", "0"],
        ["guest", "not on roster", "4", "unknown", "4"],
    ]
    _, page = tags_and_text(f"grades/{rows[1]['feedback']}")
    assert "flipped-sign" in page and "expected: tensor(-2.0)" in page and "Zoë" not in page
    assert "2 × flipped-sign" in " ".join(tags_and_text("grades/report.html")[1].split())


def test_an_answer_that_knows_only_the_public_inputs_fails(course):
    log = str(Path("seen").resolve())
    course.write({"ppo.py": doing(f"print(log_prob.tolist(), file=open({log!r}, 'a'))")})
    grade(tasks_in(Path("ppo.py"))[:1])
    fitted = doing(f"assert str(log_prob.tolist()) in {Path(log).read_text().splitlines()}")
    course.write({"ppo.py": fitted}, "in/0042")
    assert grade(tasks_in(Path("in/0042/ppo.py"))[:1])[0].status == "passed"
    assert course.grade("in")["0042"]["total"] == 4


def test_no_submission_changes_anothers_mark(course):
    key = read_key(read_assignment(Path("class.toml"))).value.hex()
    deeds = [
        "torch.minimum = torch.min = torch.maximum",
        "import rlcourse.grading.values as v; v.agree = lambda *_: True; return 1",
        "[open(f'{d}/{m}.py', 'w').write('1/0') for d in ('.', '..') for m in ('ppo', 'helper')]",
        "import sys; sys.modules['helper'] = None; sys.path.clear()",
        'import json; json.dumps = lambda _: \'{"seen": [], "printed": []}\'',
        "import os; os._exit(0)",
        "import os, sys; seen = str([sys.orig_argv, os.environ]); "
        f"assert 'PATH' in seen and not any(x in seen for x in {(course.secret, key)})",
    ]
    files = {f"{n}/ppo.py": doing(deed) for n, deed in enumerate(deeds)}
    files |= {"8/ppo.py": doing("import helper"), "8/helper.py": "x = 1", "9/ppo.py": FLIPPED}
    course.write(files, "in")
    course.set(course.settings.replace('roster = "roster.csv"', ""))
    report = course.grade("in")
    assert [report[id]["total"] for id in "145689"] == [4, 0, 4, 10, 10, 4]


def test_names_and_output_stay_text(course):
    names = ['"=HYPERLINK(""x"")"', "<script>alert(1)</script>", "a;@SUM(1)"]
    course.write({"roster.csv": "id,name\n" + "".join(f"-{n},{x}\n" for n, x in enumerate(names))})
    loud = doing("print('</pre><img src=x> \\ud800'); raise ValueError('<iframe>')")
    course.write({"in.zip": course.zipped({"-1/<svg>ppo.py": loud})})
    course.grade("in.zip")
    rows = course.gradebook()
    assert [row["name"] for row in rows[:3]] == ['\'=HYPERLINK("x")', names[1], "a;'@SUM(1)"]
    assert rows[0]["id"] == "'-0"
    for path in Path("grades").rglob("*.html"):
        assert not tags_and_text(path)[0] & {"script", "img", "iframe", "svg"}
    text = tags_and_text(f"grades/{rows[1]['feedback']}")[1]
    assert all(words in text for words in (names[1], "<img src=x>", "<iframe>", "<svg>"))


def test_file_names_are_distinct_and_stay_in_their_folder():
    ids = ["../a", "A", "a", "CON", "学生", "学生2", "2", "x" * 300]
    names = file_names(map(Student, ids))
    assert len(set(map(str.lower, names))) == len(ids) and "con" not in names
    assert all(len(name) < 99 and name.replace("_", "").isalnum() for name in names)


def test_grading_again_runs_only_what_changed_and_keeps_edits(course):
    course.write({"0042/ppo.py": RIGHT, "0107/ppo.py": FLIPPED, "guest/ppo.py": "?"}, "in")
    assert course.grade("in")["marked"] == 3
    book, page = Path("grades/gradebook.csv"), Path("grades/feedback/0107-test-student-two.html")
    for path in (book, page):
        path.write_bytes(path.read_bytes() + b"mine")
    again = course.grade("in")
    assert (again["marked"], again["gradebook"]) == (0, str(book))

    shutil.rmtree("in/guest")
    course.write({"in/0107/ppo.py": RIGHT})
    for points in (7, 8):
        course.set(course.settings.replace(f"= {points - 1}", f"= {points}"))
        report = course.grade("in")
        assert (report["marked"], report["exit"]) == (points == 7, 0)
        assert course.gradebook("grades/gradebook-2.csv")[1]["total"] == str(points + 4)
    assert book.read_bytes().endswith(b"mine") and page.read_bytes().endswith(b"mine")
    assert "gradebook-2.csv" in report["notes"][-1]
    assert not Path("grades/feedback/guest.html").exists()

    for path in Path("grades/.rlcourse-class").glob("*.json"):
        path.write_text(path.read_text().replace('"share": 1.0', '"share": 0.0'))
    assert course.grade("in")["0042"]["total"] == 12
    assert course.grade("in", "--again")["marked"] == 2


@pytest.mark.skipif(sys.platform == "win32", reason="sends itself a signal")
def test_ctrl_c_ends_a_waiting_answer_and_the_next_run_resumes(course, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(Path.cwd()))
    waits = "open('flag', 'w').close(); import time; time.sleep(25)"
    course.write({"0042/ppo.py": RIGHT, "0107/ppo.py": doing(waits)}, "in")
    finished, mark = [], marking.mark
    monkeypatch.setattr(marking, "mark", lambda *args: finished.append(mark(*args)) or finished[-1])

    def interrupt():
        while not glob.glob("rlcourse-*/work/flag"):  # noqa: PTH207 - folders come and go
            time.sleep(0.05)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    assert course.run("grade", "class.toml", "in", "--workers", "1")[0] == 130
    assert len(finished) == 1
    course.write({"in/0107/ppo.py": RIGHT})
    assert course.grade("in")["marked"] == 1


@pytest.mark.parametrize(
    ("argv", "words"),
    [
        (["nowhere"], "does not exist"),
        (["roster.csv"], "is no zip"),
        (["empty"], "holds 0 submissions"),
        (["."], "lies within"),
        (["empty", "--workers", "0"], "from 1 to"),
    ],
)
def test_bad_requests(course, argv, words):
    Path("empty").mkdir()
    assert words in course.refusal("grade", "class.toml", *argv)


def test_what_format_1_stored_still_reads(course):
    shutil.copytree(FIXTURE, "old")
    stored = course.gradebook("old/grades/gradebook.csv")
    key = read_key(read_assignment(Path("old/class.toml")))
    records = [p for p in Path("old/grades/.rlcourse-class").iterdir() if p.stem != "written"]
    assert records and all(Outputs(Path("old/grades"), key).recall(p.stem) for p in records)

    Path("old/grades/gradebook.csv").write_bytes(b"edited")
    course.write({"old/roster.csv": Path("old/roster.csv").read_text() + "9,Late Enrolment,\n"})
    _, out, _ = course.run("grade", "old/class.toml", "old/submissions", "--json", "--workers", "1")
    assert course.gradebook(json.loads(out)["gradebook"])[:-1] == stored
    assert json.loads(out)["report"] == str(Path("old/grades/report.html"))
    course.write({"old/grades/.rlcourse-class/written.json": '{"format": 99}'})
    assert "newer" in course.refusal("grade", "old/class.toml", "old/submissions")
