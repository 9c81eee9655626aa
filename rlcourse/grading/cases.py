"""What a lesson's checks are made of: cases to try, and known wrong versions to recognise."""

import contextlib
import copy
import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlcourse.core.devices import private_torch_state
from rlcourse.course.source import Source
from rlcourse.debug.report import Report
from rlcourse.grading.values import Plain, agree, plain, show

RESULT = "result"
MODIFIED = "arguments changed by the call"
GRADIENT = "gradient with respect to"
ARGUMENTS = "Its arguments:"


@dataclass(frozen=True)
class Case:
    """One use of an answer, which must go as it does with the solution.

    Attributes:
        shown: The case for the learner, in sentences and as a `listing` of values. Never as code:
            what can be pasted is the line that `replay.py` answers to.
        observe: Uses the function or class it is given, on inputs made afresh, and returns what
            it saw, the most basic first, under labels that the learner will read.
    """

    shown: str
    observe: Callable[[Any], dict[str, Any]]


@dataclass(frozen=True)
class Trial:
    """A use that an instrument judges, for answers whose numbers may rightly differ from ours."""

    shown: str
    judge: Callable[[Any], Report]


class Mistake:
    """A known wrong version: the solution with each (old, new) piece of text replaced.

    The message says what the learner did and why it is wrong, and holds no code of the solution.
    Where a `Trial` finds the mistake, `id` is the finding's kind.
    """

    def __init__(self, id: str, message: str, *edits: tuple[str, str]) -> None:
        self.id, self.message, self.edits = id, message, edits

    def applied_to(self, solution: Source, name: str) -> Source:
        right = wrong = solution.text_of(name)
        for old, new in self.edits:
            if wrong.count(old) != 1:
                raise ValueError(f"{self.id}: {old!r} is in {name} {wrong.count(old)} times")
            wrong = wrong.replace(old, new)
        return Source(solution.text.replace(right, wrong), solution.filename)


@dataclass(frozen=True)
class Check:
    """How one exercise is graded.

    Attributes:
        cases: Yields the cases, smallest first, drawing any random numbers from the generator.
        tolerance: Relative; the absolute tolerance is a tenth of it.
        seconds: The CPU time that all cases together may take.
        forbidden: Files of the package that would give the answer, beyond the usual ones.
        apart: For long trials. Each gets the answer loaded afresh, so none depends on another,
            and two can run at once.
    """

    cases: Callable[[np.random.Generator], Iterable[Case | Trial]]
    mistakes: list[Mistake]
    tolerance: float = 1e-4
    seconds: float = 10
    forbidden: tuple[str, ...] = ()
    apart: bool = False

    def listed(self, seed: int = 0) -> list[Case | Trial]:
        """The cases, made afresh. Learners are graded on seed 0, and a class on secret ones."""
        with fixed_state():
            return list(self.cases(np.random.default_rng(seed)))


def call(**arguments: Any) -> Case:
    """A call with these arguments, by position.

    It observes the result, its gradient with respect to each tensor that requires one, and
    whether any argument was changed.
    """

    def observe(function: Callable[..., Any]) -> dict[str, Any]:
        given = copy.deepcopy(arguments)
        result = function(*given.values())
        seen = {RESULT: result}
        for name, x in given.items():
            if isinstance(x, Tensor) and arguments[name].requires_grad:
                seen[f"{GRADIENT} {name}"] = gradient(result, x)
        seen[MODIFIED] = [n for n in given if not agree(plain(arguments[n]), plain(given[n]), 0)]
        return seen

    return Case(listing(ARGUMENTS, **arguments), observe)


def listing(words: str, /, **values: Any) -> str:
    """A sentence, and under it a line for each value."""
    return "\n".join([words, *(f"  {name}: {show(plain(x))}" for name, x in values.items())])


def gradient(result: Any, x: Tensor) -> Tensor:
    """The gradient of a scalar, or of a sum that counts the elements 1, 2, 3, 1, 2, ... times.

    Zero if `result` does not depend on `x`.
    """
    parts = result if isinstance(result, tuple | list) else [result]
    live = [part.flatten() for part in parts if isinstance(part, Tensor) and part.requires_grad]
    if not (live and x.requires_grad):
        return torch.zeros_like(x)
    flat = torch.cat(live)
    total = (flat * (torch.arange(len(flat)) % 3 + 1)).sum()
    return torch.autograd.grad(total, x, retain_graph=True, materialize_grads=True)[0]


def floats(values: Any) -> Tensor:
    """A float32 tensor that requires no gradient."""
    return torch.tensor(values, dtype=torch.float32)


def leaf(values: Any) -> Tensor:
    """A float32 tensor that requires a gradient, so that `call` checks the gradient."""
    return torch.tensor(values, dtype=torch.float32, requires_grad=True)


@contextlib.contextmanager
def fixed_state() -> Iterator[None]:
    """The same random state in any process. The caller's state returns afterwards."""
    with private_torch_state(0, torch.device("cpu")), contextlib.ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())
        random.seed(0)
        np.random.seed(0)
        yield


def observe(case: Case | Trial, answer: Any) -> dict[str, Plain]:
    """Run one case from a fixed state. A trial gives its bugs, under their kinds."""
    with fixed_state():
        if isinstance(case, Case):
            return {label: plain(value) for label, value in case.observe(answer).items()}
        report = case.judge(answer)
    bugs = {f.kind: f.message for f in report.findings if f.severity == "bug"}
    problems = bugs or ({} if report.ok else {"not-checked": report.verdict})
    return {kind: {"kind": "other", "text": message} for kind, message in problems.items()}
