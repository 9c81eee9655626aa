"""How often the doctor names a planted bug, and how often it accuses right code.

    python -m benchmarks.doctor [--corpus DIR | --libraries] [--quick | --no-twins]
                                [--seconds N] [--jobs N] [PATTERN ...]

A corpus is a folder of correct scripts with a mutants.json, as in tests/doctor/patients. Patterns
pick cases by id. Each case goes to standard error, and the table of docs/doctor.md to the output.
With --quick, planted bugs that need no twin runs are only watched. With --no-twins, right scripts
are too, and the bugs that need twins are left out. --jobs is how many cases run at once.
"""

import argparse
import contextlib
import fnmatch
import functools
import io
import json
import multiprocessing
import runpy
import statistics
import sys
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import torch

from rlcourse import doctor
from rlcourse.bugs.kinds import NEED_TWINS
from rlcourse.doctor.catalogue import KINDS

PATIENTS = Path(__file__).resolve().parents[1] / "tests" / "doctor" / "patients"

CART, PENDULUM = "CartPole-v1", "Pendulum-v1"
OWN = [
    *((algo, CART, 1600) for algo in ("reinforce", "a2c", "trpo", "ppo", "ppo-lstm")),
    ("ppo", PENDULUM, 1600),
    ("dqn", CART, 900),
    *((algo, PENDULUM, 900) for algo in ("ddpg", "td3", "sac-v1", "sac")),
]
OWN_OTHERS = {"iql": "steps=2500", "maddpg": "steps=2500", "dagger": "scenes=1, steps=2000"}
SMALL = {"batch_size": 32, "policy_kwargs": {"net_arch": [32]}}
SB3 = [
    ("PPO", CART, 1024, {"n_steps": 256, "n_epochs": 2}),
    ("PPO", PENDULUM, 1024, {"n_steps": 256, "n_epochs": 2}),
    ("A2C", CART, 600, {}),
    ("DQN", CART, 1200, {}),
    ("TD3", PENDULUM, 200, SMALL),
    ("SAC", PENDULUM, 200, SMALL),
]


class Case(NamedTuple):
    """`kinds` are the right answers: none for a correct script or a harmless edit."""

    id: str
    text: str
    kinds: list[str]

    @property
    def needs_twins(self) -> bool:
        return bool(self.kinds) and self.kinds[0] in NEED_TWINS


def cases(corpus: Path) -> list[Case]:
    found = [Case(p.stem, p.read_text(encoding="utf-8"), []) for p in sorted(corpus.glob("*.py"))]
    for mutant in json.loads((corpus / "mutants.json").read_text(encoding="utf-8")):
        text = (corpus / mutant["script"]).read_text(encoding="utf-8")
        for old, new in mutant["edits"]:
            if old not in text:
                raise SystemExit(f"{mutant['id']} does not fit {mutant['script']}.")
            text = text.replace(old, new)
        kinds = [] if mutant["kind"] == "harmless" else [mutant["kind"], *mutant.get("also", [])]
        found.append(Case(mutant["id"], text, kinds))
    return found


def library_cases() -> list[Case]:
    """This package's algorithms and Stable-Baselines3's, on episodes that often time out."""
    env = "import gymnasium as gym\nenv = lambda: gym.make({!r}, max_episode_steps=25)\n".format
    found = []
    for algo, task, steps in OWN:
        train = f"rlcourse.train({algo!r}, env=env, steps={steps}, progress=False"
        train += ", warmup=100)" if steps < 1000 else ", num_envs=2)"
        found.append(Case(f"rlcourse-{algo}-{task}", f"{env(task)}import rlcourse\n{train}", []))
    for algo, task in OWN_OTHERS.items():
        text = f"import rlcourse\nrlcourse.train({algo!r}, progress=False, {task})"
        found.append(Case(f"rlcourse-{algo}", text, []))
    for algo, task, steps, settings in SB3:
        train = f"sb3.{algo}('MlpPolicy', env(), seed=0, **{settings}).learn({steps})"
        text = f"{env(task)}import stable_baselines3 as sb3\n{train}"
        found.append(Case(f"sb3-{algo}-{task}", text, []))
    return found


def watched(script: Path) -> doctor.Diagnosis:
    with (
        mock.patch("sys.argv", [str(script)]),
        contextlib.redirect_stdout(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
        mock.patch("rlcourse.doctor.watching.play_apart", return_value=[]),  # it decides no verdict
        doctor.watch() as report,
    ):
        runpy.run_path(str(script), run_name="__main__")
    return report


def diagnosed(case: Case, args: argparse.Namespace) -> tuple[doctor.Diagnosis, float | None]:
    """The report, and the seconds that it took if the case was examined."""
    with tempfile.TemporaryDirectory() as folder:
        script, start = Path(folder, "train.py"), time.monotonic()
        script.write_text(case.text, encoding="utf-8")
        if args.no_twins or (args.quick and case.kinds and not case.needs_twins):
            return watched(script), None
        report = doctor.examine(script, python=sys.executable, seconds=args.seconds, yes=True)
        return report, time.monotonic() - start


def diagnoses(
    chosen: list[Case], args: argparse.Namespace
) -> Iterator[tuple[doctor.Diagnosis, float | None]]:
    # One thread each, or the jobs would fight over the cores.
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(args.jobs, context, torch.set_num_threads, (1,)) as pool:
        yield from pool.map(functools.partial(diagnosed, args=args), chosen)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--corpus", type=Path, default=PATIENTS)
    parser.add_argument("--libraries", action="store_true")
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--no-twins", action="store_true")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    if args.jobs < 1:
        parser.error("--jobs must be at least 1")
    chosen = [
        case
        for case in (library_cases() if args.libraries else cases(args.corpus))
        if any(fnmatch.fnmatch(case.id, pattern) for pattern in args.patterns)
        and not (args.no_twins and case.needs_twins)
    ]

    total, right, extra, times = Counter[str](), Counter[str](), 0, []
    for case, (report, seconds) in zip(chosen, diagnoses(chosen, args), strict=True):
        times += [seconds] if seconds else []
        kind = case.kinds[0] if case.kinds else "right"
        named = bool(set(report.bugs) & set(case.kinds)) if case.kinds else report.ok
        total[kind] += 1
        right[kind] += named
        extra += bool(case.kinds and set(report.bugs) - set(case.kinds))
        told = [f"{finding.severity} {finding.kind}" for finding in report.findings]
        reasons = report.not_checked | report.cannot_apply
        silence = [reasons[kind]] if kind in reasons else ["fine"] * (kind in report.checked)
        print("ok  " if named else "MISS", case.id, *told, *silence, sep=" | ", file=sys.stderr)

    print("| Kind | Named |\n|---|---|")
    for kind in (kind for kind in KINDS if total[kind]):
        print(f"| `{kind}` | {right[kind]} of {total[kind]} |")
    clean, correct = right.pop("right", 0), total.pop("right", 0)
    print(f"\nBugs named: {right.total()} of {total.total()}; given a wrong kind: {extra}")
    print(f"Correct scripts and harmless edits with no bug: {clean} of {correct}")
    if times:
        print(f"Seconds: median {statistics.median(times):.0f}, most {max(times):.0f}")


if __name__ == "__main__":
    main()
