"""Each answer in an exercise file means what it means in its own cell."""

import ast
import dis
import importlib
import inspect
import random
import runpy

import pytest

from rlcourse import UsageError
from rlcourse.course import renaming
from rlcourse.course.merging import essence, extract, holds, merge
from rlcourse.course.source import Source, bound_names, global_names, meaning, shipped
from rlcourse.course.syllabus import all_exercises, find_exercise, find_lesson

STARTER = shipped(find_lesson("ppo").starter)
A, B = find_exercise("clipped_loss"), find_exercise("clip_fraction")

# Ways to write an answer that returns N. They share names with each other, the starter and Python.
STYLES = [
    "def helper(): return N\ndef X(): return helper()",
    "def X(): return helper() + 0\n\n# Later.\ndef helper():\n    return N\n    # after",
    "helper = N; other = 0\ndef X(): return helper + other",
    "HIDDEN = N\ndef X(size=HIDDEN): return size",
    "def X(): return N + HIDDEN - 32 + sum([0]) + int(np.zeros(1)[0])",
    "def sum(x): return N\ndef X(): return sum([])",
    "import math as np\ndef X(): return np.floor(N.5)",
    "from math import ceil as helper, floor\ndef X(): return helper(N.5) + floor(-0.5)",
    "import torch.nn.functional\ndef X(): return int(torch.nn.functional.relu(torch.tensor(N)))",
    "from torch import nn, ones\ndef X(): return len(nn.Identity()(ones(N)))",
    "helper = {}\nhelper['é'] = N\n"
    "def X(): return int(f'{helper[\"é\"]}') + len(dict(helper=1)) - 1",
    "helper = N\ndef other(helper=0): return helper\ndef X(): return other(helper=helper)",
    "helper = N\nclass other:\n    helper = 0\n    def get(self): return helper + self.helper\n"
    "def X(): return other().get()",
    "helper = 0\ndef other():\n    global helper\n    helper = N\n"
    "def X():\n    other()\n    return helper",
    "_helper = N\ndef X(): return [_helper for other in [0]][0] + (lambda _helper: _helper)(0)",
    "import functools\n@functools.cache\ndef helper():\n\tother = N\n\treturn other\nX = helper",
    "from __future__ import annotations\ndef X(a: Unknown = N): return a",
    "def kl_estimates(): return N\ndef X(): return kl_estimates()",
]


def cell(style, exercise, number):
    return style.replace("X", exercise.name).replace("N", str(number)).replace(f"E{number}", "EN")


@pytest.mark.parametrize("seed", range(12))
def test_no_cell_changes_another_answer(seed, tmp_path):
    rng, file, expected = random.Random(seed), STARTER, {}
    for number in range(1, 25):
        exercise = rng.choice(A.lesson.exercises[:4])
        styles = STYLES[:-1] if exercise.name == "kl_estimates" else STYLES
        text = cell(rng.choice(styles), exercise, number)
        before = {other: extract(file, other) for other in expected if other != exercise}
        file, expected[exercise] = merge(file, text, exercise), number

        assert {other: extract(file, other) for other in before} == before
        assert merge(file, text, exercise).text.count("\n") == file.text.count("\n")
        assert holds(file, extract(file, exercise), exercise)
        assert {e: file.load(e.name)() for e in expected} == expected
    (tmp_path / "ppo.py").write_text(file.text, encoding="utf-8")
    as_python_runs_it = runpy.run_path(str(tmp_path / "ppo.py"))
    assert {e: as_python_runs_it[e.name]() for e in expected} == expected

    for exercise in A.lesson.exercises[:4]:  # nothing is left behind
        file = merge(file, STARTER.text_of(exercise.name), exercise)
    assert file.text.replace("from __future__ import annotations\n", "") == STARTER.text


@pytest.mark.parametrize(
    "typo", ["import numpyy as np", "import torch.nnn", "from torch import nn, clmp", "import mth"]
)
def test_a_mistyped_import_breaks_only_its_cell_and_goes_with_it(typo):
    uses = "(): return np, torch, nn"
    file = merge(STARTER, f"def clip_fraction{uses}", B)
    wrong = merge(file, f"{typo}\ndef clipped_loss{uses}, mth", A)
    with pytest.raises(ImportError):
        wrong.load(A.name)
    assert wrong.load(B.name)() and typo in extract(wrong, A)
    mended = f"def clipped_loss{uses}"
    assert merge(wrong, mended, A).text == merge(file, mended, A).text


def test_a_borrowed_helper_follows_its_owner_and_outlives_it():
    file = merge(STARTER, cell(STYLES[0], A, 1), A)
    file = merge(file, "def clip_fraction(): return helper()", B)
    file = merge(file, cell(STYLES[0], A, 2), A)
    assert file.load(B.name)() == 2
    assert merge(file, "def clipped_loss(): return 3", A).load(B.name)() == 2


def test_what_an_editor_added_stays():
    edited = STARTER.text.replace("HIDDEN = 32", "HIDDEN = 64  # mine") + "\n\ndef scratch(): ...\n"
    file = merge(Source(edited, "ppo.py"), "def clipped_loss(): return HIDDEN", A)
    taken = extract(file, A)
    assert taken.startswith("HIDDEN = 64")
    file = merge(merge(file, taken, A), "def clipped_loss(): return HIDDEN", A, previous=taken)
    assert file.load(A.name)() == 64 and "def scratch" in file.text


def test_an_exercise_that_the_file_lacks_brings_what_it_needs():
    file = merge(Source("import torch\n", "ppo.py"), "def clipped_loss(a: Tensor): return LAM", A)
    assert file.load(A.name)(0) == 0.9


def test_what_cannot_be_saved_is_refused():
    with pytest.raises(UsageError, match="line of its own"):
        merge(STARTER, "import torch.nn, math\ndef clipped_loss(): return torch", A)
    with pytest.raises(UsageError, match="200 kB"):
        merge(STARTER, f"def clipped_loss(): return '{'x' * 200_000}'", A)


@pytest.mark.parametrize("folder", ["solutions", "tests/grading/other_answers"])
def test_every_written_answer_survives_the_way_from_file_to_cell_and_back(folder, request):
    for exercise in all_exercises():
        theirs = shipped(request.config.rootpath / folder / exercise.lesson.file)
        text = extract(theirs, exercise)
        file = merge(shipped(exercise.lesson.starter), text, exercise)
        assert essence(extract(file, exercise), exercise) == essence(text, exercise)


@pytest.mark.parametrize("module", ["textwrap", "fractions", "statistics", "shlex"])
def test_renaming_leaves_other_people_s_modules_as_they_compile(module):
    """The compiler is the judge: only global names differ, and the old one is gone from them."""

    def instructions(text):
        codes, found = [compile(text, "", "exec")], []
        for code in codes:
            codes += [c for c in code.co_consts if hasattr(c, "co_code")]
            used = dis.get_instructions(code)
            scopes = ("GLOBAL", "NAME") if code is codes[0] else ("GLOBAL",)
            kept = ("FAST", "DEREF", "ATTR", "METHOD", *scopes)
            found += [(i.opname, i.argval) for i in used if i.opname.endswith(kept)]
        return [(op, x) for op, x in found if op != "IMPORT_NAME"]

    text = inspect.getsource(importlib.import_module(module))
    names = sorted(n for n in bound_names(ast.parse(text)) if not n.startswith("__"))
    for name in random.Random(0).sample(names, 6):
        new = renaming.name_in_file(name, "x")
        renamed = renaming.rename(text, name, new)
        is_global = ("GLOBAL", "NAME")
        wanted = [
            (o, new if x == name and o.endswith(is_global) else x) for o, x in instructions(text)
        ]
        assert instructions(renamed) == wanted
        assert meaning(*ast.parse(renaming.undo(renamed, new)).body) == meaning(
            *ast.parse(text).body
        )


@pytest.mark.parametrize("brackets", ["[a for a in y]", "{a for a in y}", "{a: 1 for a in y}"])
def test_a_comprehensions_variable_is_no_global_on_any_python(brackets):
    assert global_names(ast.parse(f"x = {brackets}").body[0]) == {"x", "y"}
