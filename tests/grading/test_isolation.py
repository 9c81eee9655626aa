"""Calls in a child process, through the fork server and through a new interpreter."""

import contextlib
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from rlcourse._system import launcher
from rlcourse._system.errors import UsageError
from rlcourse.grading import isolation
from rlcourse.grading.isolation import Worker, call_isolated

LINUX = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the fork server")
GUEST = """
import os, signal, subprocess, sys, tempfile, time

def run(code):
    names = dict(globals())
    exec(code, names)
    return names.get("reply", {})

def sleeper(**how):
    command = [sys.executable, "-c", "import time; time.sleep(100)"]
    return subprocess.Popen(command, start_new_session=True, **how).pid
"""


@pytest.fixture(autouse=True)
def guest(tmp_path, monkeypatch):
    (tmp_path / "guest.py").write_text(GUEST)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.fixture(
    params=[pytest.param(True, marks=LINUX, id="fork"), pytest.param(False, id="spawn")]
)
def either_way(request, monkeypatch):
    monkeypatch.setattr(launcher, "FORK", request.param)


def run(code, seconds=20):
    with Worker() as child:
        return child.call("guest:run", {"code": code}, seconds)


def is_gone(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        for _ in range(500):
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                break
            time.sleep(0.02)
        else:
            return False
    return True


def test_a_call_leaves_nothing_behind(either_way):
    orphan = "import guest; print(guest.sleeper(stdout=-3))"
    code = f"""
import torch
print("noise" * 100_000)
found = os.listdir()
for name in ("here", "../above"):
    open(name, "w").close()
torch.tampered = True
search = os.environ | {{"PYTHONPATH": os.path.dirname(__file__)}}
orphan = int(subprocess.check_output([sys.executable, "-c", {orphan!r}], env=search))
reply = dict(found=found, places=[os.getcwd(), tempfile.mkdtemp()], text="naïve" * 50_000)
reply |= dict(ids=[os.getpid(), sleeper(), orphan], preloaded="torch._dynamo" in sys.modules)
"""
    reply = call_isolated("guest:run", {"code": code + "#" * 200_000}, 20)
    assert (reply["found"], reply["text"], reply["preloaded"]) == ([], "naïve" * 50_000, True)
    assert not any(Path(place).parent.exists() for place in reply["places"])
    assert all(map(is_gone, reply["ids"]))
    assert run("import torch; reply = {'seen': hasattr(torch, 'tampered')}") == {"seen": False}


def test_a_stopped_call_costs_the_next_nothing(either_way, monkeypatch):
    monkeypatch.setattr(isolation, "MAX_EXTRA_MEMORY", 100_000_000)
    with Worker() as child:

        def call(code, seconds=20):
            return child.call("guest:run", {"code": code}, seconds)

        assert call("while True: print('x' * 1000)", 0.3) == {"stopped": "time"}
        assert call("x = b'x' * 200_000_000; time.sleep(60)") == {"stopped": "memory"}
        first = call("reply = {'id': os.getpid()}")
        assert call("reply = {'id': os.getpid()}") == first
        assert call("sleeper(); os._exit(0)") == {"stopped": "crash"}


@LINUX
@pytest.mark.parametrize(
    "code",
    [
        "raise ValueError",
        "sys.exit()",
        "input()",
        "reply = [1]",
        "reply = {'a': object()}",
        "reply = {'stopped': []}",
        "reply = {'a': 'x' * (33 << 20)}",
        "open('big', 'wb').truncate(101 << 20)",
        "time.sleep(100) if os.fork() == 0 else os._exit(0)",
        "os.killpg(0, signal.SIGKILL)",
    ],
)
def test_what_counts_as_a_crash(code):
    assert run(code) == {"stopped": "crash"}


@LINUX
def test_waiting_is_stopped_by_the_clock():
    assert run("time.sleep(100)", 0.1) == {"stopped": "clock"}


@LINUX
def test_a_loop_that_gets_a_small_share_of_a_core_is_still_stopped_by_its_cpu_time():
    code = """
while True:
    begun = time.process_time()
    while time.process_time() < begun + 0.01: pass
    time.sleep(0.035)
"""
    assert run(code, 0.4) == {"stopped": "time"}


@LINUX
def test_the_clock_stands_while_the_caller_is_suspended(tmp_path):
    flag = tmp_path / "flag"
    code = f"open({str(flag)!r}, 'w').close()\nwhile os.path.exists({str(flag)!r}): time.sleep(0.1)"
    script = f"""
from rlcourse.grading import isolation
with isolation.Worker() as child:
    print(child.call("guest:run", {{"code": {code!r}}}, 1))
"""
    places = os.environ | {"PYTHONPATH": os.pathsep.join(isolation.import_path())}
    with psutil.Popen([sys.executable, "-c", script], env=places, stdout=subprocess.PIPE) as caller:
        while not flag.exists():
            assert caller.poll() is None
            time.sleep(0.05)
        caller.suspend()
        time.sleep(3.1)
        caller.resume()
        time.sleep(0.2)
        flag.unlink()
        assert caller.stdout.read() == b"{}\n"


@LINUX
def test_an_orphan_that_drops_its_environment_is_found(tmp_path):
    code = f"""
if not os.fork():
    open({str(tmp_path / "id")!r}, "w").write(str(sleeper(env={{}})))
    os._exit(0)
os.wait()
"""
    assert run(code) == {}
    assert is_gone(int((tmp_path / "id").read_text()))


@LINUX
def test_one_server_serves_many_and_is_replaced_if_a_child_ends_it(tmp_path):
    ask = "import psutil; reply = {'server': psutil.Process().parent().ppid()}"
    first = run(ask)
    assert run(ask) == first and first["server"] != os.getpid()
    note = f"open({str(tmp_path / 'id')!r}, 'w').write(str(sleeper()))"
    assert run(f"{note}; os.kill(os.getppid(), 9); time.sleep(100)") == {"stopped": "crash"}
    assert is_gone(int((tmp_path / "id").read_text()))
    assert run(f"os.kill({first['server']}, 9)") == {} and is_gone(first["server"])
    assert run(ask).keys() == first.keys()


@LINUX
def test_calls_at_once_do_not_end_one_another(tmp_path):
    flag = str(tmp_path / "flag")
    run_in_turn = isolation.taking_turns()(run)  # a thread that waits must give up its turn
    first = f"open({flag!r}, 'w').close()\nwhile os.path.exists({flag!r}): time.sleep(0.02)"
    second = f"while not os.path.exists({flag!r}): time.sleep(0.02)\nos._exit(1)"
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(run_in_turn, first)
        assert run_in_turn(second) == {"stopped": "crash"}
        Path(flag).unlink()
        assert waiting.result() == {}
    isolation.stop_servers()
    assert not [p for p in psutil.Process().children() if "_system.launcher" in str(p.cmdline())]


def test_a_caller_that_is_killed_takes_its_child_along(either_way, tmp_path):
    code = f"open({str(tmp_path / 'id')!r}, 'w').write(str(os.getpid())); time.sleep(100)"
    script = f"""
from rlcourse._system import launcher
from rlcourse.grading import isolation
launcher.FORK = {launcher.FORK}
with isolation.Worker() as child:
    child.call("guest:run", {{"code": {code!r}}}, 100)
"""
    places = {"PYTHONPATH": os.pathsep.join(isolation.import_path()), "TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", script], env=os.environ | places) as caller:
        while not (tmp_path / "id").exists() or not (tmp_path / "id").read_text():
            assert caller.poll() is None
            time.sleep(0.05)
        caller.kill()
    assert is_gone(int((tmp_path / "id").read_text()))
    for _ in range(500):
        if list(tmp_path.glob("rlcourse-*")):
            time.sleep(0.02)
    assert not list(tmp_path.glob("rlcourse-*"))


def test_a_broken_installation_is_named(either_way, tmp_path, monkeypatch):
    isolation.stop_servers()
    (tmp_path / "gymnasium.py").write_text("raise ImportError('half installed')")
    with pytest.raises(UsageError, match="did not start: ImportError: half installed"):
        run("")
