"""Each case is a notebook's cell, with some files beside it, and an edit to one of them."""

import os
import subprocess
import sys
import types
from pathlib import Path

import gymnasium as gym
import pytest

from rlcourse.algos import ppo
from rlcourse.sweeps.fingerprint import UNKNOWN, fingerprint

pytestmark = pytest.mark.filterwarnings("ignore:.*Overriding environment")

HEAD = "import dataclasses, enum, functools, os, typing, gymnasium as gym, numpy as np, torch\n"
POLE = "gymnasium.envs.classic_control:CartPoleEnv"
ENV = f"{HEAD}class Env(gym.Env):\n def step(self, action): return @\n"
WRAPPER = f"{HEAD}class Scaled(gym.RewardWrapper):\n def reward(self, r): return r * @\n"

# The @ is 1 before the edit, and 2 after it. A string is a cell alone.
EDITS = {
    "code": "def it(): return @",
    "global": "K = @\ndef it(): return K",
    "through a helper": "K = @\ndef f(): return [K for _ in 'a']\ndef it(): return f()",
    "recursion": "K = @\ndef f(): return it() + K\ndef it(): return f()",
    "default": "def it(k=@): return k",
    "keyword default": "def it(*, k=[@]): return k",
    "closure": "def make(k): return lambda: k\nit = make(@)",
    "order of arguments": "it = {1: lambda a, b: a - b, 2: lambda b, a: a - b}[@]",
    "list": "W = [0]\nW.append(@)\ndef it(): return W[-1]",
    "log that is read": "W = [@]\ndef it():\n W.append(0)\n return sum(W)",
    "dict": "C = {'k': @}\ndef it(): return C['k']",
    "dict's method": "C = {'k': @}\ndef it(): return C.get('k')",
    "deep": "C = [@]\nfor _ in range(30): C = {'k': [C]}\ndef it(): return C",
    "cycle": "C = [@]\nC.append(C)\ndef it(): return C",
    "set": "S = {'a', 'b', 'c', @}\ndef it(): return S",
    "array": "A = np.zeros(5000)\nA[2500] = @\ndef it(): return A",
    "array's shape": "A = np.zeros(4).reshape(@, -1)\ndef it(): return A",
    "tensor": "T = torch.tensor(@, dtype=torch.bfloat16)\ndef it(): return T",
    "tensor's view": "T = torch.arange(9.0).view(3, 3)[:, @]\ndef it(): return T",
    "strided tensor": "T = torch.arange(9.0)[@ ::20]\ndef it(): return T",
    "network": "torch.manual_seed(@)\nN = torch.nn.Linear(2, 2)\ndef it(x): return N(x)",
    "library's loss": "it = torch.nn.HuberLoss(delta=@)",
    "generator": "R = np.random.default_rng(@)\ndef it(): return R.random()",
    "class attribute": "class C:\n k = @\ndef it(): return C.k",
    "inherited": "class B:\n k = @\nclass C(B):\n def __call__(self): return self.k\nit = C()",
    "static method": "class C:\n @staticmethod\n def f(): return @\ndef it(): return C.f()",
    "property": "class C:\n @property\n def k(self): return @\nc = C()\ndef it(): return c.k",
    "slots": "class C:\n __slots__ = ('k',)\nc = C()\nc.k = @\ndef it(): return c.k",
    "method": "class C:\n def f(self): return self.k\nc = C()\nc.k = @\nit = c.f",
    "dataclass": "@dataclasses.dataclass\nclass C:\n k: int = @\ndef it(): return C().k",
    "named tuple": "class C(typing.NamedTuple):\n k: int = @\ndef it(): return C().k",
    "enum": "class C(enum.Enum):\n K = @\ndef it(): return C.K.value",
    "namespace": "import argparse\nargs = argparse.Namespace(k=@)\ndef it(): return args.k",
    "function's attribute": "def it(): return it.k\nit.k = @",
    "decorated": "K = @\n@torch.no_grad()\ndef it(): return K",
    "cached": "K = @\n@functools.cache\ndef f(): return K\ndef it(): return f()",
    "library's function": "f = [0, torch.tanh, torch.relu][@]\ndef it(x): return f(x)",
    "globals()": "K = @\ndef it(): return globals()['K']",
    "environment": "os.environ['SWEPT'] = '@'\ndef it(): return os.getenv('SWEPT')",
    "partial": "it = functools.partial(gym.make, 'CartPole-v1', max_episode_steps=@)",
    "wrapper": f"{WRAPPER}def it(): return Scaled(gym.make('CartPole-v1'))",
    "registered class": f"{ENV}gym.register(it := 'Own-v0', Env)",
    "registered by name": f"{ENV}gym.register(it := 'Own-v0', '__main__:Env')",
    "kwargs": f"gym.register(it := 'Own-v0', '{POLE}', kwargs=dict(k=@))",
    "time limit": f"gym.register(it := 'Own-v0', '{POLE}', max_episode_steps=@)",
    "stock id replaced": f"gym.register(it := 'CartPole-v1', '{POLE}', max_episode_steps=@)",
    "id in a factory": f"{ENV}gym.register('Own-v0', Env)\ndef it(): return gym.make('Own-v0')",
    "module:id": {"": "it = 'mine:Own-v0'", "mine.py": f"{ENV}gym.register('Own-v0', Env)"},
    "module:id in a factory": {
        "": "def it(): return gym.make('mine:Own-v0')",
        "mine.py": f"{ENV}gym.register('Own-v0', Env)",
    },
    "id of an imported module": {
        "": "import mine\nit = 'Own-v0'",
        "mine.py": f"{HEAD}gym.register('Own-v0', 'other' + ':Env')",
        "other.py": ENV,
    },
    "registered wrapper": {
        "": "spec = gym.envs.registration.WrapperSpec('S', 'mine:Scaled', {})\n"
        f"gym.register(it := 'Own-v0', '{POLE}', additional_wrappers=(spec,))",
        "mine.py": WRAPPER,
    },
    "team's id": {
        "": "it = 'mine:own-v0'",
        "mine.py": "import pettingzoo\npettingzoo.register('parallel', 'own-v0', 'other:Env')",
        "other.py": ENV,
    },
    "installed env": {
        "": "import sys\nsys.path.append(os.path.abspath('site-packages'))\nit = 'pack:Own-v0'",
        "site-packages/pack/__init__.py": f"{HEAD}gym.register('Own-v0', 'pack.env:Env')",
        "site-packages/pack/env.py": ENV,
    },
    "helper module": {"": "import mine\ndef it(): return mine.f()", "mine.py": "def f(): return @"},
    "named as Python's": {"": "import wave\ndef it(): return wave.K", "wave.py": "K = @"},
    "late import": {"": "def it():\n from mine import K\n return K", "mine.py": "K = @"},
    "import by name": {
        "": "from mine import it",
        "mine.py": "import importlib\ndef it(): return importlib.import_module('other').K",
        "other.py": "K = @",
    },
    "relative import": {
        "": "from pack.inner.rules import it",
        "pack/inner/rules.py": "def it():\n from ..other import f\n return f()",
        "pack/other.py": "from . import third\ndef f(): return third.K",
        "pack/third.py": "K = @",
    },
    "set from outside": {"": "import mine\nmine.K = @\ndef it(): return mine.K", "mine.py": ""},
    "loaded on import": {
        "": "from mine import it",
        "mine.py": "import pathlib\nK = pathlib.Path('k.txt').read_text()\ndef it(): return K",
        "k.txt": "@",
    },
}
NO_EDITS = {
    "comment": "# @\n" + "def it(): return 0",
    "unread global": "real = @\ndef it(x): return x.real",
    "unread key": "C = {'k': 0, 'seeds': @}\ndef it(): return C['k']",
    "unread argument": "import argparse\na = argparse.Namespace(k=0, n=@)\ndef it(): return a.k",
    "log": "LOG = [0] * @\ndef it(x): LOG.append(x)",
    "unread variable": "os.environ['SWEPT'] = '@'\ndef it(): return os.environ.get('OTHER')",
    "shared generator": "from random import random\nfrom numpy.random import rand\nrand(@)\n"
    "def it(): return random() + rand()",
    "pickled since": "class C: pass\nit = C()\nfor _ in range(1, @): it.__reduce_ex__(4)",
    "stock env": "gym.make(it := 'FrozenLake-v1').reset(seed=@)",
    "module's prose": {
        "": "from mine import it",
        "mine.py": "'@'\ndef it():\n '@'\n return 0 # @\nif __name__ == '__main__': print(@)",
    },
    "module's state": {
        "": "from mine import it\nfor n in range(@): it(n)",
        "mine.py": f"{HEAD}import threading\nRNG = np.random.default_rng()\ncalls, SEEN = 0, {{}}\n"
        "LOCK, HERE = threading.Lock(), os.path.dirname(__file__)\nclass C:\n made = 0\n"
        "def it(n):\n global calls\n calls += 1\n C.made += 1\n SEEN[n] = RNG.random(), LOCK, HERE",
    },
}


def taken(case, number, folder):
    """The fingerprint of the case's `it`, in a folder and with a `__main__` of its own."""
    files = {"": case} if isinstance(case, str) else case
    for mark in (" ", "\n", "'", ",", ")", "]", "}"):  # and not a decorator's
        files = {k: f"{v}\n".replace(f"@{mark}", f"{number}{mark}") for k, v in files.items()}
    for name in files.keys() - {""}:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(files[name])
    folder.mkdir(exist_ok=True)
    registry, main = dict(gym.registry), types.ModuleType("__main__")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.syspath_prepend(folder)
        patch.setenv("SWEPT", "")
        patch.setitem(sys.modules, "__main__", main)
        patch.delitem(sys.modules, "wave", raising=False)
        try:
            exec(HEAD + files[""], vars(main))
            return fingerprint(main.it).parts
        finally:
            gym.registry.clear()
            gym.registry.update(registry)
            getattr(sys.modules.get("pettingzoo"), "parallel_registry", {}).pop("own-v0", None)
            for name in list(sys.modules):
                if name.partition(".")[0] in ("mine", "other", "pack", "wave"):
                    del sys.modules[name]


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_shows_and_a_move_does_not(name, tmp_path):
    first, moved, edited = (taken(EDITS[name], n, tmp_path / f) for n, f in ["1a", "1b", "2c"])
    assert first == moved != edited
    assert UNKNOWN not in first.values()


@pytest.mark.parametrize("name", NO_EDITS)
def test_what_no_run_depends_on_does_not_show(name, tmp_path):
    first, second = (taken(NO_EDITS[name], n, tmp_path / n) for n in "12")
    assert first == second
    assert UNKNOWN not in first.values()


def test_another_process_finds_the_same(tmp_path):
    """It has other addresses, and another order in its sets."""
    found = [taken(case, 1, tmp_path / f"a{n}") for n, case in enumerate(EDITS.values())]
    code = (
        "from tests.sweeps.test_fingerprint import *\n"
        "print([taken(case, 1, Path.cwd() / f'b{n}') for n, case in enumerate(EDITS.values())])"
    )
    variables = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2]), "PYTHONHASHSEED": "7"}
    assert subprocess.check_output([sys.executable, "-c", code], env=variables, text=True) == (
        f"{found}\n"
    )


def test_a_value_that_cannot_be_read_is_said_to_be_unknown(tmp_path):
    assert taken("G = (n for n in [1])\ndef it(): return next(G)", 1, tmp_path)["G"] == UNKNOWN


def test_rlcourse_may_move_and_edit_its_own_modules(tmp_path, monkeypatch):
    cell = "from {} import clipped_loss\ndef it(*tensors): return clipped_loss(*tensors)"
    moved = types.ModuleType("rlcourse.moved")
    exec("def clipped_loss(*others): return 0", vars(moved))
    monkeypatch.setitem(sys.modules, moved.__name__, moved)
    before, after = (taken(cell.format(m.__name__), 1, tmp_path) for m in (ppo, moved))
    assert before == after
    assert fingerprint(ppo.clipped_loss).parts != fingerprint(ppo.squared_error).parts
    assert fingerprint("rlcourse/Navigation-v0").parts == fingerprint("CartPole-v1").parts == {}
