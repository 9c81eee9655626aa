"""The doctor goes to the script's own Python, and understands the libraries that it finds there."""

import json
import sys
from pathlib import Path

import pytest

from rlcourse import UsageError
from rlcourse.bugs.kinds import ENDINGS
from rlcourse.doctor import interpreters
from tests.doctor.environments import make, packages
from tests.doctor.test_examine import run

NUMPY = "numpy==1.26.4" if sys.version_info < (3, 13) else "numpy"  # NumPy 1 has no later wheels
FIVE = ("env.reset()[0]", "after, reward, terminated, truncated, _ = env.step(action)")
FOUR = (
    "env.reset()",
    "after, reward, done, info = env.step(action); "
    "truncated = info.get('TimeLimit.truncated', False); terminated = done and not truncated",
)
UNSEEDED = """
import importlib.util, {library} as gym, torch
assert gym.__version__ == "{version}" and not any(map(importlib.util.find_spec, {absent}))
torch.set_num_threads(1)
env = gym.make("CartPole-v1", max_episode_steps=14, disable_env_checker=True)
net = torch.nn.Linear(4, 2)
optimizer = torch.optim.SGD(net.parameters(), lr=0.01)
obs = {reset}
for _ in range(300):
    action = env.action_space.sample()
    {step}
    y = reward + 0.9 * (not (terminated or truncated)) * net(torch.tensor(after)).max().detach()
    optimizer.zero_grad()
    (net(torch.tensor(obs))[action] - y).square().backward()
    optimizer.step()
    obs = {reset} if terminated or truncated else after
"""


@pytest.mark.parametrize(
    ("library", "version", "forms"),
    [("gym", "0.25.2", FOUR), ("gym", "0.26.2", FIVE), ("gymnasium", "0.29.1", FIVE)],
    ids=["gym-0.25", "gym-0.26", "gymnasium-0.29"],
)
def test_an_older_library_in_the_projects_environment(
    tmp_path, capsys, monkeypatch, library, version, forms
):
    """Only twins name this bug, so the library's seeds and endings are both in hand."""
    python = make(tmp_path / ".venv", ["torch"], [f"{library}=={version}", NUMPY])
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    monkeypatch.setenv("PYTHONPATH", str(Path(pytest.__file__).parents[1]))
    absent = ["psutil", "safetensors", "pytest", *{"gym", "gymnasium"} - {library}]
    parts = {"library": library, "version": version, "reset": forms[0], "step": forms[1]}
    Path("train.py").write_text(UNSEEDED.format(absent=absent, **parts))
    before = set((tmp_path / ".venv").rglob("*"))
    status, out, err = run(capsys, "train.py", "--json", "--seconds", 600)
    report = json.loads(out or "{}")
    bugs = [x["kind"] for x in report.get("findings", ()) if x["severity"] == "bug"]
    assert (status, bugs) == (1, ["truncation-as-termination"]), out + err
    assert set(ENDINGS) & set(report["checked"]) and python.parent == Path(report["python"]).parent
    assert set((tmp_path / ".venv").rglob("*")) == before


def pretend(home, *names, text=""):
    python = make(home)
    for name in names:
        (packages(home) / f"{name}.py").write_text(text)
    return python


def test_which_python_is_chosen(tmp_path, monkeypatch):
    def chosen(python=None, **variables):
        for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
            monkeypatch.setenv(name, str(variables.get(name, "")))
        return Path(interpreters.choose(python, tmp_path / "repo" / "scripts").path).parents[1]

    (tmp_path / "repo" / ".git").mkdir(parents=True)
    active, base, bare, own = map(tmp_path.joinpath, ("active", "base", "bare", "repo/venv"))
    for home in (active, base, tmp_path / ".venv"):  # the last lies outside the repository
        pretend(home, "torch", "numpy")
    pretend(bare)
    (base / "condabin").mkdir()
    ours = Path(sys.executable).parents[1]
    assert chosen() == chosen(VIRTUAL_ENV=bare) == chosen(CONDA_PREFIX=base) == ours
    (packages(base) / "gym.py").touch()
    assert chosen(CONDA_PREFIX=base) == base
    pretend(own, "torch", "numpy")
    assert chosen() == chosen(VIRTUAL_ENV=sys.prefix) == chosen(CONDA_PREFIX=base) == own
    assert chosen(VIRTUAL_ENV=active, CONDA_PREFIX=base) == chosen(CONDA_PREFIX=active) == active
    assert chosen(base, VIRTUAL_ENV=active) == base


@pytest.mark.parametrize(
    ("names", "text", "words"),
    [
        (["numpy"], "", "has no torch"),
        (["sitecustomize"], "import sys; sys.version_info = (3, 8, 18)", "is Python 3.8, and"),
        (["sitecustomize"], "import os; os._exit(0)", "does not run as a Python"),
        (["numpy", "torch"], "__version__ = '1.13.1'", "It has torch 1.13.1, and"),
        (["numpy", "torch"], "raise OSError('libtorch is gone')", "libtorch is gone"),
    ],
)
def test_a_python_that_will_not_do(tmp_path, capsys, names, text, words):
    python = pretend(tmp_path / "other", *names, text=text)
    Path("train.py").touch()
    status, out, err = run(capsys, "train.py", "--python", python)
    assert (status, out, len(err.splitlines())) == (2, "", 1) and words in err and "--python" in err


def test_a_module_is_found_without_running_its_package(tmp_path):
    (inner := tmp_path / "top" / "inner").mkdir(parents=True)  # with no __init__.py
    (inner.parent / "__init__.py").write_text("raise SystemExit")
    (inner / "__main__.py").touch()
    find = interpreters.Interpreter(sys.executable).module_file
    assert find("top.inner").samefile(inner / "__main__.py")
    for name in ("top", "top.inner.nothing", "nothing.inner", "sys"):
        with pytest.raises(UsageError, match="finds no module"):
            find(name)
