"""The stand-in for torch's compiler, each time in a process that has not imported the real one."""

import subprocess
import sys

import pytest

START = """
import inspect, sys, torch
from rlcourse.grading.compiler import put_off_compiler
put_off_compiler()
weight = torch.nn.Parameter(torch.ones(1))
for kind in (torch.optim.Adam, torch.optim.SGD, torch.optim.RMSprop):
    optimizer = kind([weight], 0.01)
    optimizer.zero_grad()
    weight.sum().backward()
    optimizer.step()
assert abs(weight.item() - 0.88) < 1e-5
inspect.stack()
assert "torch._dynamo.eval_frame" not in sys.modules
"""


@pytest.mark.parametrize(
    "use",
    [
        "assert torch.compile(lambda x: x + 1, backend='eager')(weight) == weight + 1",
        "from torch._dynamo.utils import counters",
        "torch._dynamo.config.verbose",
    ],
)
def test_optimizers_do_without_the_compiler_and_any_other_use_gets_it(use):
    end = "optimizer.step()\nassert torch._dynamo.__file__ and torch._dynamo.eval_frame"
    done = subprocess.run(
        [sys.executable, "-c", f"{START}\n{use}\n{end}"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
