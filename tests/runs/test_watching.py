import io
import re

import numpy as np
import pytest

import rlcourse
from rlcourse._system import progress
from rlcourse.core.events import Progress
from rlcourse.debug import KLTrace
from rlcourse.runs.weights import to_arrays
from rlcourse.viz.curves import learning_curves

SMALL = {"steps": 600, "num_envs": 4, "rollout_steps": 25, "progress": False}


def test_observers_in_a_list_hear_every_return_and_loss_once_and_change_nothing():
    events, trace = [], KLTrace()
    run = rlcourse.train("ppo", observe=[events.append, trace], eval_every=200, **SMALL)
    told = [event for event in events if isinstance(event, Progress)]
    assert [event.step for event in told] == list(range(100, 700, 100))
    assert [x for event in told for x in event.returns] == list(run.tables["episodes"]["return"])
    assert [event.losses["entropy"] for event in told] == list(run.tables["updates"]["entropy"])
    scores = run.tables["evaluations"]
    assert list(scores["step"]) == [200, 400, 600] and scores["return"][-1] == run.evaluate().mean
    assert [event.evaluation for event in told[1::2]] == list(scores["return"])
    assert len(trace.table("update")["update"]) == 6

    plain = rlcourse.train("ppo", **SMALL)
    np.testing.assert_equal(to_arrays(plain.agent), to_arrays(run.agent))
    assert "evaluations" not in plain.tables
    drawn = learning_curves({"ppo": [run]}).axes[0].lines[-1]
    np.testing.assert_allclose(drawn.get_xydata(), np.transpose([scores["step"], scores["return"]]))


def test_a_log_gets_whole_lines_at_least_once_a_minute(monkeypatch):
    now, log = [0.0], io.StringIO()
    monkeypatch.setattr("sys.stderr", log)
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    with progress.progress_bar(True, desc="ppo", total=3600, unit="step") as bar:
        for now[0] in range(3600):
            bar.n = now[0]
            bar.set_postfix_str("return 1.5")
    lines = log.getvalue().splitlines()
    found = [
        re.fullmatch(r"ppo: ([\d,]+) of 3,600 steps in .* to go, return 1.5", x) for x in lines
    ]
    gaps = np.diff([0, *(int(match[1].replace(",", "")) for match in found)])
    assert "\r" not in log.getvalue() and gaps[0] == 1 and gaps.max() == 60 and len(gaps) < 80


def test_progress_is_shown_within_an_update(monkeypatch):
    shown = []
    monkeypatch.setattr(progress.tqdm, "update", lambda bar, more: shown.append(more))
    rlcourse.train("a2c", steps=12, num_envs=4, rollout_steps=3)
    assert shown[:3] == [4, 8, 12]


def test_tensorboard_reads_the_curves_also_across_a_resume():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    rlcourse.train("a2c", out="run", tensorboard=True, eval_every=300, **SMALL)
    run = rlcourse.train("a2c", resume="run", steps=900)
    board = EventAccumulator("run/tensorboard").Reload()
    for table, column in (("updates", "value_loss"), ("evaluations", "return")):
        points = [(x.step, x.value) for x in board.Scalars(f"{table}/{column}")]
        wanted = np.transpose([run.tables[table]["step"], run.tables[table][column]])
        np.testing.assert_allclose(points, wanted, rtol=1e-6)


def test_mistakes(monkeypatch, tmp_path):
    with pytest.raises(rlcourse.UsageError, match="a list of those"):
        rlcourse.train("ppo", observe=[KLTrace(), "print"])
    with pytest.raises(rlcourse.UsageError, match="Name one with out"):
        rlcourse.train("ppo", tensorboard=True)
    monkeypatch.setattr("importlib.util.find_spec", lambda name: name == "pip")
    with pytest.raises(rlcourse.UsageError, match=r"pip install \"tensorboard"):
        rlcourse.train("ppo", tensorboard=True, out="run")
    assert not list(tmp_path.iterdir())
