"""The doctor's checks as a trial, for bugs in spite of which an agent learns a small task."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym

from rlcourse.debug.report import Finding, Report
from rlcourse.doctor.catalogue import KINDS
from rlcourse.doctor.probe.watcher import Watcher
from rlcourse.doctor.ranking import ranked
from rlcourse.doctor.watching import attached
from rlcourse.grading.cases import Trial


def examined(train: Callable[[Any, Callable[[], gym.Env]], object], steps: int) -> Trial:
    """`train(answer, make_env)` must train the answer for `steps` steps."""

    def judge(answer: Any) -> Report:
        watcher = Watcher()
        watcher.pulse.play = lambda spare, horizon: []  # no vitals are shown
        with attached(watcher):
            train(answer, lambda: gym.make("CartPole-v1", max_episode_steps=30))
        told = []
        for found in ranked(watcher.conclude(finished=False)).findings:
            where = f"{Path(found.file).name}, line {found.line}"
            words = f"{where}: {KINDS[found.kind].title}. {found.evidence}"
            told.append(Finding(found.kind, words, found.severity))
        return Report("The doctor watched it.", tuple(told))

    return Trial(f"It trains on CartPole for {steps} steps, while the doctor watches.", judge)
