"""The docs' examples run, and their links lead somewhere."""

import glob
import importlib.util
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path
from unittest import mock

import pytest
import torch

import rlcourse
import run as launcher
from rlcourse import cli, navigation
from rlcourse.cli.arguments import Parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]
SHORT = ["--steps", "2100"]  # what a whole run reaches is for the benchmarks to say


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text("utf-8"))


def each_page(language):
    pages = [page for page in PAGES if blocks(page, language)]
    pages = [page for page in pages if page.name != "project.md"]  # it has a test of its own
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def test_links_and_fragments():
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
        assert [target for target in targets if not (page.parent / target).exists()] == []
        for fragment in blocks(page, "py"):
            compile(fragment, page.name, "exec")


@each_page("python")
def test_python_examples(page):
    for example in blocks(page, "python"):
        exec(compile(example, page.name, "exec"), {})


@each_page("sh")
def test_commands(page, monkeypatch):
    """In the page's order, in one folder."""
    monkeypatch.setattr(sys, "path", sys.path.copy())
    THE_READER_S_FILES.get(page.name, lambda: None)()
    for line in "".join(blocks(page, "sh")).splitlines():
        if not (words := shlex.split(line, comments=True)):
            continue
        match [found for word in words for found in sorted(glob.glob(word)) or [word]]:  # noqa: PTH207
            case ["rlcourse", *args]:
                run_rlcourse(args)
            case ["python", "run.py", *args]:
                check_launcher(args)
            case ["python", "-m", module, *_]:  # these take up to hours, or rewrite the repository
                assert importlib.util.find_spec(module), line
            case ["python", *args]:
                subprocess.run([sys.executable, *args], check=True, capture_output=True)
            case ["pip", "install", what]:
                project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
                assert re.search(r"\[(.+)\]", what)[1] in project["optional-dependencies"]
            case ["pytest", *args]:
                assert all((ROOT / arg).exists() for arg in args if arg.endswith(".py"))
            case _:
                pytest.fail(f"no way to try: {line}")


def run_rlcourse(args):
    if "HOST:6379" in args or ("cuda" in args and not torch.cuda.is_available()):
        return check_flags(args)
    if args[0] in ("train", "sweep"):
        args = args + SHORT
    # A verdict may go either way on such short runs, and the case has not been repaired.
    allowed = (0, 1) if args[0] == "compare" or args[:2] == ["clinic", "check"] else (0,)
    assert cli.main(args) in allowed, args
    return None


def check_flags(args):
    """For a command that needs a cluster or a GPU."""
    read = Parser.read

    def read_and_stop(parser, argv):
        read(parser, argv)
        raise SystemExit("read")

    with mock.patch.object(Parser, "read", read_and_stop), pytest.raises(SystemExit, match="read"):
        cli.main(args)


def check_launcher(args):
    """Up to the program that it would start, which may be these very tests."""
    with (
        mock.patch.object(launcher, "set_up"),
        mock.patch("os.execv"),
        mock.patch("signal.signal"),
        mock.patch("subprocess.call", return_value=0) as call,
    ):
        assert launcher.main(args) == 0
    started = " ".join(call.call_args_list[0].args[0])
    programs = {"test": "pytest", "lint": "ruff", "site": "tools.site", "": "rlcourse start"}
    assert f"-m {programs[''.join(args[:1])]}" in started


def an_env():
    entry = "gymnasium.envs.classic_control:CartPoleEnv"
    Path("my_module.py").write_text(f"import gymnasium\ngymnasium.register('MyEnv-v0', '{entry}')")


def some_runs():
    Path("logs").mkdir()
    Path("my_logs").mkdir()
    for seed in range(3):
        for algo, out in (("ppo", "ppo-"), ("a2c", "a2c-"), ("a2c", "theirs/")):
            rlcourse.train(algo, seed=seed, steps=2100, out=f"runs/{out}{seed}")
        rows = "".join(f"{step},{20 + seed + step / 200}\n" for step in range(500, 50_000, 500))
        Path(f"logs/{seed}.csv").write_text("step,return\n" + rows)
        lengths = [20 + seed + n + n % 3 * 9 for n in range(300)]
        rows = "".join(f"{n},{length},{length}\n" for n, length in enumerate(lengths))
        Path(f"my_logs/{seed}.csv").write_text("episode,steps,score\n" + rows)


def a_script():
    shutil.copy(ROOT / "tests/doctor/patients/flat_ppo.py", "my_ppo.py")


def a_dump():
    navigation.write_scene(navigation.generate_scene(0, size=4), "my_scenes/room.h5")


def an_export(name="submissions.zip"):
    """Canvas's, whose names tell that the work came in time."""
    with zipfile.ZipFile(name, "w") as export:
        export.write(ROOT / "solutions/the_loop.py", "studentsample_0042_1_the_loop.py")


def a_class():
    assert cli.main(["class", "init", "hw1"]) == 0
    an_export("main.zip")
    an_export("late.zip")


THE_READER_S_FILES = {
    "class-results.md": a_class,
    "commands.md": an_env,
    "compare.md": some_runs,
    "doctor.md": a_script,
    "gradescope.md": a_class,
    "navigation.md": a_dump,
    "teaching.md": an_export,
}
