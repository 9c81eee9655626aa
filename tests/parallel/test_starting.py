"""A forked worker must find what a spawned one would, however long ago its server started."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from rlcourse.parallel import starting
from rlcourse.parallel.workers import start_workers
from tests.parallel.test_workers import PATIENCE

pytestmark = pytest.mark.skipif(not starting.FORK, reason="only Linux has the fork server")


def found(expression):
    """Its value in each of two new workers."""

    def work(number):
        modules = {name: __import__(name) for name in ("numpy", "os", "random", "torch")}
        yield
        yield eval(expression, modules)

    with start_workers("local", 2, work) as workers:
        for number in range(2):
            workers.ask(number, "now")
        return [workers.answer(PATIENCE)[1] for _ in range(2)]


def test_runs_share_one_server_and_nothing_else():
    (server,) = set(found("setattr(torch, 'tampered', 1) or os.getppid()"))
    assert server != os.getpid()
    assert found("os.getppid(), hasattr(torch, 'tampered')") == [(server, False)] * 2


def test_the_environment_folder_and_standard_error_are_the_present_ones(monkeypatch, capfd):
    found("0")
    monkeypatch.setenv("RLCOURSE_NEW", "yes")
    monkeypatch.delenv("PATH")
    Path("new").mkdir()
    monkeypatch.chdir("new")
    asked = "os.getenv('RLCOURSE_NEW'), os.getenv('PATH'), os.getcwd(), torch.get_num_threads()"
    before = dict(os.environ)
    assert found(f"print('heard') or ({asked})") == [("yes", None, str(Path.cwd()), 1)] * 2
    assert dict(os.environ) == before
    out, errors = capfd.readouterr()
    assert (out, errors.count("heard")) == ("", 2)


def test_unseeded_workers_draw_different_numbers():
    asked = "random.random(), numpy.random.rand(), torch.rand(1, dtype=float).item()"
    for draws in zip(*found(asked), *found(asked), strict=True):
        assert len(set(draws)) == 4


def test_a_server_that_died_is_replaced():
    first = found("os.getppid()")[0]
    os.kill(first, 9)
    os.waitid(os.P_PID, first, os.WEXITED | os.WNOWAIT)
    assert found("os.getppid()")[0] not in (first, os.getpid())


SCRIPT = """
import multiprocessing, os, sys
from rlcourse.parallel.workers import start_workers

def speak():
    print("heard", os.getenv("PYTHONSAFEPATH"), flush=True)

def work(number):
    yield
    yield os.getppid()

if __name__ == "__main__":
    with start_workers("local", 1, work) as workers:
        workers.ask(0, "now")
        print("spawned" if workers.answer()[1] == os.getpid() else "forked")
    if "pool" in sys.argv:
        with multiprocessing.get_context("forkserver").Pool(1) as pool:
            sys.stdout.flush()
            pool.apply(speak)
"""


def script(*words, **variables):
    Path("elsewhere").mkdir()
    Path("elsewhere/script.py").write_text(SCRIPT)
    command = [sys.executable, "elsewhere/script.py", *words]
    environment = os.environ | {"PYTHONPATH": str(Path(starting.__file__).parents[2])} | variables
    done = subprocess.run(command, capture_output=True, timeout=PATIENCE, env=environment)
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout.decode().split()


def test_stray_files_are_not_imported_and_the_callers_own_pool_still_works():
    Path("torch.py").write_text("raise SystemExit('not on the path of the script')")
    assert script("pool") == ["forked", "heard", "None"]


def test_with_no_socket_workers_are_spawned(tmp_path):
    (too_long := tmp_path / ("x" * 120)).mkdir()
    # Later Pythons find a shorter path by themselves.
    allowed = {"spawned"} if sys.version_info < (3, 13) else {"spawned", "forked"}
    assert script(TMPDIR=str(too_long))[0] in allowed


def test_the_server_does_not_ask_for_a_gpu():
    """That would start CUDA's driver, which no fork of the server could use."""
    code = (
        "import torch\n"
        "for module in (torch.cuda, torch.accelerator):\n"
        "    module.is_available = module.device_count = lambda: exit('asked')\n"
        "import rlcourse.parallel.preload\n"
    )
    subprocess.run([sys.executable, "-c", code], timeout=PATIENCE, check=True)


def test_a_workers_first_optimizer_imports_little():
    count = "len(os.sys.modules)"
    asked = f"{count}, torch.optim.Adam([torch.zeros(1)]).zero_grad(), {count}"
    assert all(after - before < 10 for before, _, after in found(asked))
