"""In the shadow a program sees what it would really see, and the real files stay as they were."""

import shutil
import subprocess
import sys

import pytest

ENTER = """
import pathlib, sys
from rlcourse.doctor.probe import child, copies, programs, shadow
copies.MAX_ENTRIES, copies.MAX_BYTES, copies.SMALL_BYTES = {limits}
copy, covered = copies.Copy(pathlib.Path(sys.argv[2], "files"), {links}), shadow.Shadow()
covered.install()
child._move_into(copy, programs.Program(str(pathlib.Path("train.py").resolve()), []))
covered.copy = copy
"""
# A random walk over file operations, by relative and by absolute paths.
PROGRAM = """
import glob, os, pathlib, random, shutil, sys
top, rng = pathlib.Path(sys.argv[1]), random.Random(SEED)
def name():
    path = rng.choice(["a", "b", "d", "e", "d/a", "d/b", "e/a", "../x", "../y", "../z/a"])
    return path if rng.random() < 0.5 else os.path.normpath(top / "work" / path)
def write(mode):
    with open(name(), mode) as file:
        file.write(str(rng.random()))
moves = [
    lambda: write(rng.choice(["w", "a", "x", "r+"])),
    lambda: pathlib.Path(name()).read_text(),
    lambda: pathlib.Path(name()).touch(),
    lambda: os.remove(name()),
    lambda: os.rmdir(name()),
    lambda: os.makedirs(name(), exist_ok=rng.random() < 0.5),
    lambda: shutil.rmtree(name()),
    lambda: os.replace(name(), name()),
    lambda: bool(shutil.copy2(name(), name())),
    lambda: sorted(os.listdir(name())),
    lambda: sorted(glob.glob("*/*")),
    lambda: os.path.isfile(name()),
    lambda: os.path.islink(name()),
]
for _ in range(300):
    number = rng.randrange(len(moves))
    try:
        print(number, moves[number]())
    except OSError:
        print(number, "refused")
"""


def contents(folder):
    return {path: path.is_dir() or path.read_text() for path in folder.rglob("*")}


@pytest.mark.parametrize("links", [False] if sys.platform == "win32" else [False, True])
@pytest.mark.parametrize("limits", [(2000, 1000, 1000), (2000, 0, 0), (3, 0, 0)])
@pytest.mark.parametrize("seed", range(2))
def test_random_file_operations(tmp_path, seed, limits, links):
    """Nothing is refused here, so a call that missed the copy would change a real file."""
    top = tmp_path / "top"
    (top / "work" / "d").mkdir(parents=True)
    (top / "z").mkdir()
    (tmp_path / "scratch").mkdir()
    for name in ("work/a", "work/train.py", "work/d/a", "x", "z/a"):
        (top / name).write_text(f"# {name}")
    shutil.copytree(top, tmp_path / "twin")
    before = contents(top)

    def transcript(folder, start):
        program = start + PROGRAM.replace("SEED", str(seed))
        command = [sys.executable, "-B", "-c", program, str(folder), str(tmp_path / "scratch")]
        return subprocess.check_output(command, cwd=folder / "work", text=True).splitlines()

    enter = ENTER.format(limits=limits, links=links)
    assert transcript(top, enter) == transcript(tmp_path / "twin", "")
    assert contents(top) == before
