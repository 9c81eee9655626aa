"""The autograder, held to the rules in the docs of Gradescope's `autograder_samples` repository.

specs.md gives the folders and results.json, submission_metadata.md the metadata, and
best_practices.md the other user and the early results. They do not list a user's own
"assignment", from which public autograders read extensions.
"""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from pathlib import Path

import jsonschema
import pytest
import torch

from rlcourse.classroom import autograder
from rlcourse.classroom.records import Mark
from rlcourse.grading import isolation
from tests.classroom.test_grading import RIGHT, doing

BASH = pytest.mark.skipif(sys.platform == "win32", reason="Gradescope runs bash")
AS_ROOT = sys.platform == "linux" and os.geteuid() == 0
LATE = '[late]\npercent_per_day = 10\n[extensions]\n"0107" = 2027-03-20\n'
DUE = "2027-03-13T20:59:00.000000-08:00"  # the same moment as the TOML file's
EARLIER, LATER = "2027-03-10T23:59:00.000000-08:00", "2027-03-18T23:59:00.000000-07:00"

NUMBER, TEXT = {"type": "number"}, {"type": "string"}
VISIBILITY = {"enum": ["hidden", "after_due_date", "after_published", "visible"]}
FORMAT = {"enum": ["text", "html", "simple_format", "md", "ansi"]}
EITHER = {"score": NUMBER, "output": TEXT, "output_format": FORMAT, "visibility": VISIBILITY}
EITHER |= {"extra_data": {"type": "object"}}
TEST = EITHER | {"max_score": NUMBER, "status": {"enum": ["passed", "failed"]}, "name": TEXT}
TEST |= {"name_format": FORMAT, "number": TEXT, "tags": {"type": "array", "items": TEXT}}
TOP = EITHER | {"execution_time": NUMBER, "stdout_visibility": VISIBILITY}
TOP |= {"test_output_format": FORMAT, "test_name_format": FORMAT}
TOP |= {"tests": {"type": "array", "items": {"properties": TEST, "additionalProperties": False}}}
SCHEMA = {"properties": TOP, "additionalProperties": False, "required": ["score"]}


@pytest.fixture(autouse=True)
def own_memory_limit(monkeypatch):
    """The autograder lowers it for its whole process."""
    monkeypatch.setattr(isolation, "MAX_EXTRA_MEMORY", isolation.MAX_EXTRA_MEMORY)


@pytest.fixture
def all_right(monkeypatch):
    """For tests of who and when, in which no answer need be run."""
    monkeypatch.setattr(autograder, "mark", lambda task, *_: [Mark(task.what[0].name, "passed", 1)])


def user(login, due=None, **more):
    own = {"assignment": {"due_date": due, "late_due_date": None}} if due else {}
    return {"email": f"{login}@example.com", "id": 300, "name": "Student User"} | own | more


def lay_out(course, files, *users, due=DUE, root=None):
    """It is handed in 23 and a half hours after the TOML file's due date."""
    root = root or Path("autograder").resolve()
    if not (root / "source").exists():
        assert course.run("gradescope", "class.toml")[0] == 0
        with zipfile.ZipFile("autograder.zip") as archive:
            archive.extractall(root / "source")
    metadata = {
        "id": 123456,
        "created_at": "2027-03-14T21:30:00.123456-07:00",
        "assignment": {"due_date": due, "late_due_date": None, "group_submission": True},
        "submission_method": "upload",
        "users": users or [user("zoe")],
        "previous_submissions": [],
    }
    course.write({"submission_metadata.json": json.dumps(metadata)}, root)
    course.write(files, root / "submission")
    return root


def results(root):
    found = json.loads((root / "results/results.json").read_text())
    jsonschema.validate(found, SCHEMA)
    found |= {test["name"]: test for test in found["tests"]}
    assert found["extra_data"]["status"] == ("check" if "check" in found else "graded")
    return found


def run_autograder(root):
    environment = {"AUTOGRADER_ROOT": str(root), "PATH": os.environ["PATH"], "A_TOKEN": "x"}
    return subprocess.run(["bash", "source/run_autograder"], cwd=root, env=environment).returncode


def python_for_anybody():
    """As root, the student's code runs as another user, who may not enter root's home."""

    def is_open(path):
        return not AS_ROOT or all(x.stat().st_mode & 1 for x in (path, *path.resolve().parents))

    system = Path("/usr/bin/python{}.{}".format(*sys.version_info))
    pythons = [x for x in (Path(sys.executable), system) if x.exists() and is_open(x)]
    if not (pythons and is_open(Path(sysconfig.get_path("purelib")))):
        pytest.skip("only root can read this Python")
    return pythons[0]


@pytest.fixture
def installed(course):
    """In place of setup.sh: the libraries from here, and rlcourse from the zip."""
    course.set(course.settings + LATE)
    python = python_for_anybody()
    with tempfile.TemporaryDirectory() as folder:  # only their owner may enter pytest's own
        root = lay_out(course, {}, root=Path(folder).resolve())
        root.chmod(0o755)
        subprocess.run([python, "-m", "venv", "--without-pip", root / "venv"], check=True)
        (site,) = root.glob("venv/lib/*/site-packages")
        (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
        shutil.copytree(root / "source/package/rlcourse", site / "rlcourse")
        yield root


def test_the_zip_is_as_specified_and_holds_no_secret(course):
    course.run("gradescope", "class.toml")
    with zipfile.ZipFile("autograder.zip") as archive:
        for name in ("setup.sh", "run_autograder"):
            assert archive.getinfo(name).external_attr >> 16 & 0o111
            assert archive.read(name).startswith(b"#!") and b"\r" not in archive.read(name)
        pins = dict(x.split("==") for x in archive.read("requirements.txt").decode().split())
        assert pins["torch"] == f"{torch.__version__.split('+')[0]}+cpu"
        assert {"scipy", "pettingzoo", "pygame-ce"} <= pins.keys() and "pytest" not in pins
        assert not any(course.secret.encode() in archive.read(x) for x in archive.namelist())
    assert "exists" in course.refusal("gradescope", "class.toml", "--out", "autograder.zip")


@BASH
def test_run_autograder_with_only_the_shipped_package(course, installed):
    wrong = doing("import scipy.signal").replace("k1 = -log_ratio", "k1 = log_ratio")
    root = lay_out(course, {"hw/ppo (1).py": wrong}, user("ZOE"), root=installed)
    subprocess.run(["bash", "-n", root / "source/setup.sh"], check=True)
    assert run_autograder(root) == 0
    found = results(root)
    assert (found["clipped_loss"]["score"], found["kl_estimates"]["score"]) == (6, 0)
    assert found["score"] == 6 * 0.9 and "1 day late" in found["Files received"]["output"]
    assert [test["visibility"] for test in found["tests"]] == ["visible", *["after_due_date"] * 2]
    assert "ppo (1).py was graded" in found["Files received"]["output"]

    # From this installed layout too, the zip holds the whole package.
    (site,) = root.glob("venv/lib/*/site-packages")
    needs = ["torch>=2", "mpe2>=1; extra == 'course'", "pytest; extra == 'tests'"]
    metadata = "Name: rlcourse\n" + "".join(f"Requires-Dist: {x}\n" for x in needs)
    course.write({"rlcourse-0.dist-info/METADATA": metadata}, site)
    command = [root / "venv/bin/python", "-m", "rlcourse", "class", "gradescope", "class.toml"]
    subprocess.run(command, env={"PATH": os.environ["PATH"]}, check=True)
    with zipfile.ZipFile("autograder.zip") as first, zipfile.ZipFile("autograder-2.zip") as second:
        assert first.namelist() == second.namelist()
        names = [x.partition(b"==")[0] for x in second.read("requirements.txt").split()]
        assert names == [b"mpe2", b"torch", b"scipy", b"tzdata"]


@pytest.mark.skipif(not AS_ROOT, reason="only root can run code as another user")
def test_a_submission_cannot_read_the_roster_the_key_or_the_results(course, installed):
    private = ["source/class.json", "source/class.toml", "submission_metadata.json"]
    paths = [str(installed / name) for name in [*private, "results/results.json"]]
    looks = f"""import os
    assert os.getuid() and os.getgid() and not os.getgroups() and "A_TOKEN" not in os.environ
    assert not any(os.access(x, os.R_OK) for x in {paths} + [f"/proc/{{os.getppid()}}/environ"])
    open(__file__ + ".log", "w").close()"""
    # The grader shows a stopped answer's prints and lines, which it reads from the child's folders.
    links = f"""import os
    for link in ("../prints.txt", helper := os.path.dirname(__file__) + "/helper.py"):
        os.symlink({paths[0]!r}, link + "~"), os.replace(link + "~", link)"""
    for end, words in [
        ("exec(compile('1/0', helper, 'exec'))", "helper.py"),
        ("os._exit(0)", "down"),
    ]:
        answer = doing(looks).replace("k1 = -log_ratio", f"{links}\n    {end}\n    k1 = 0")
        assert run_autograder(lay_out(course, {"ppo.py": answer}, root=installed)) == 0
        found = results(installed)
        assert found["clipped_loss"]["score"] == 6 and words in found["kl_estimates"]["output"]
        assert json.loads(Path(paths[0]).read_text())["key"] not in json.dumps(found)


@BASH
def test_there_are_results_even_if_python_does_not_start(course):
    assert run_autograder(root := lay_out(course, {"ppo.py": RIGHT})) != 0
    assert results(root)["check"]["visibility"] == "visible"


def test_who_handed_in_and_when(course, all_right, capsys):
    course.set(course.settings + LATE)
    namesake = user("guest", name="Test Student-Two")
    for users, due, score, doubt in [
        ([user("zoe")], DUE, 9, ""),
        ([user("zoe", DUE)], DUE, 9, ""),
        ([user("zoe")], None, 9, ""),
        ([user("zoe")], LATER, 10, ""),  # the date was moved on Gradescope
        ([user("zoe", LATER)], DUE, 10, ""),  # an extension there
        ([user("two", DUE)], DUE, 10, ""),  # one in the TOML file
        ([user("zoe")], EARLIER, 9, "later by Gradescope's due date"),
        ([user("zoe", name="Test Student-Two")], DUE, 9, ""),
        ([user("guest", sid="0107")], DUE, 10, ""),
        ([namesake], DUE, 10, "Only the name"),
        ([user("guest")], DUE, 9, "not on the roster"),  # whose number on Gradescope is an id here
        ([user("guest"), user("zoe"), user("third")], DUE, 9, ""),
        ([user("zoe", LATER), user("two")], DUE, 10, ""),
        ([user("zoe"), user("third", LATER)], DUE, 10, "some of the group"),
    ]:
        autograder.main(root := lay_out(course, {"ppo.py": RIGHT}, *users, due=due))
        found, told = results(root), capsys.readouterr().out
        assert (found["score"], "check" in found, doubt in told) == (score, bool(doubt), True), (
            users
        )
        assert "Student-Two" not in json.dumps(found)


def test_an_answer_that_needs_more_memory_than_the_container_spares_is_flagged(course):
    greedy = RIGHT.replace("k1 = -log_ratio", "x = b'x' * 300_000_000\n    while True: pass")
    autograder.main(root := lay_out(course, {"ppo.py": greedy}))
    found = results(root)
    assert found["score"] == 6 and "check" in found
    assert f"{autograder.MAX_EXTRA_MB} MB of memory" in found["kl_estimates"]["output"]


def test_what_is_left_when_time_runs_out_is_flagged(course, monkeypatch, capsys):
    monkeypatch.setattr(autograder, "MAX_SECONDS", 0)
    autograder.main(root := lay_out(course, {"ppo.py": RIGHT}))
    found = results(root)
    assert "check" in found and "used up" in found["kl_estimates"]["output"]
    assert "check: Mark clipped_loss, kl_estimates by hand" in capsys.readouterr().out


def test_the_marks_so_far_outlast_the_autograder(course, all_right, monkeypatch):
    def fails_on_the_second(task, *rest, mark=autograder.mark):
        if task.what[0].name == "clipped_loss":
            return mark(task, *rest)
        raise OSError("No space left on device")

    monkeypatch.setattr(autograder, "mark", fails_on_the_second)
    with pytest.raises(OSError, match="No space"):
        autograder.main(root := lay_out(course, {"ppo.py": RIGHT}))
    assert results(root)["score"] == 6 and "check" in results(root)
