"""What keeps the package readable, and able to grow."""

import ast
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rlcourse

PACKAGE = Path(rlcourse.__file__).parent


def python(code, *args):
    done = subprocess.run([sys.executable, "-c", code, *args], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_training_one_agent_loads_nothing_of_other_subjects():
    code = "import rlcourse, sys\n"
    code += "for name in ('ppo', 'dqn'): rlcourse.train(name, steps=1).evaluate(2)\n"
    loaded = python(code + "print(*sys.modules)").split()
    subjects = {name.split(".")[1] for name in loaded if name.startswith("rlcourse.")}
    assert {"algos", "core"} <= subjects
    assert not subjects & {"navigation", "teams", "imitation", "course", "lessons", "grading"}


def private_names_of_torch():
    import torch
    import torch.optim.optimizer

    layer = torch.nn.Linear(1, 1)
    policy = torch.distributions.Categorical(torch.ones(2))
    owners = [torch, torch.Tensor, layer, torch.optim.SGD(layer.parameters()), policy]
    owners += [torch.autograd.Variable, torch.distributed.ProcessGroupGloo]
    return {name for owner in owners for name in dir(owner) if re.match("_[^_]", name)}


def test_outside_the_doctor_no_private_name_of_torch_is_used_and_nothing_looks_for_the_doctor():
    private, found = private_names_of_torch() | {"__wrapped__"}, set()
    for path in PACKAGE.rglob("*.py"):
        name = path.relative_to(PACKAGE).as_posix()
        text = path.read_text("utf-8")
        if name.startswith("doctor/") or "torch" not in text:
            continue
        found |= {(name, word) for word in re.findall(r"\btorch(?:\.\w+)*\._[a-z]\w*", text)}
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Attribute) and node.attr in private:
                if ast.unparse(node.value) not in ("self", "cls"):
                    found.add((name, node.attr))
            elif isinstance(node, ast.Constant) and node.value == "__wrapped__":
                found.add((name, node.value))
    assert found == {("parallel/data_parallel.py", "_Options")}  # which keeps Gloo on loopback


@pytest.fixture
def with_a_new_algorithm(tmp_path):
    """The command line, after the first two steps of CONTRIBUTING.md's recipe in a copy."""
    copy = tmp_path / "rlcourse"
    shutil.copytree(PACKAGE, copy, ignore=shutil.ignore_patterns("__pycache__"))
    text = (copy / "algos/a2c.py").read_text("utf-8").replace('"a2c"', '"my-a2c"')
    text = text.replace("    INSTRUMENT", '    ACTIONS = ("discrete",)\n    INSTRUMENT')
    (copy / "algos/my_a2c.py").write_text(text, "utf-8")

    def command(line):
        words = [sys.executable, "-m", "rlcourse", *line.split()]  # finds the copy first
        return subprocess.run(words, capture_output=True, text=True, cwd=tmp_path)

    return command


def test_an_algorithm_is_added_by_one_file(with_a_new_algorithm, tmp_path):
    command = with_a_new_algorithm
    trained = command("train my-a2c --steps 600 --lam 0.5 --out run")
    assert "KL/ratio trace" in trained.stdout, trained.stderr
    run = rlcourse.load(tmp_path / "run")
    assert (run.algo, run.config["lam"]) == ("my-a2c", 0.5) and "kl_trace" in run.tables

    swept = command("sweep my-a2c --seeds 2 --steps 600 --jobs 1 --out sweep --json")
    assert swept.returncode == 0 and json.loads(swept.stdout), swept.stderr
    assert len(list(tmp_path.glob("sweep/**/run.json"))) == 2
    assert "my-a2c cannot handle" in command("train my-a2c --env Pendulum-v1").stderr
    assert "dqn, my-a2c, ppo" in command("train sac --env CartPole-v1").stderr
