"""Navigation's network and its A3C."""

import json

import gymnasium as gym
import numpy as np
import pytest
import torch

import rlcourse
from rlcourse import navigation
from rlcourse.algos import a3c
from rlcourse.algos.nav_a3c import deal_tasks
from rlcourse.cli import main
from rlcourse.debug import snapshot
from rlcourse.navigation.agent import NavAgent
from rlcourse.navigation.batch import NavBatch
from rlcourse.navigation.settings import NavSettings
from rlcourse.navigation.tasks import Task, Tasks
from rlcourse.parallel.shared_memory import Shared

SMALL = {"scenes": 3, "room_size": 3, "targets": 2, "held_out": 2, "hidden": (16, 12, 8)}
BRIEF = SMALL | {"backend": "threads", "workers": 1, "num_envs": 8, "steps": 320}


def brief(**settings):
    return rlcourse.train("nav-a3c", **BRIEF | settings)


def parts(names):
    return {".".join(name.split(".")[: 1 + name.startswith("heads")]) for name in names}


def test_the_network_has_the_published_sizes():
    frame, box = 2048, gym.spaces.Box
    space = gym.spaces.Dict(
        goal=box(0, 1, (frame,)), history=box(0, 1, (4, frame)), scene=gym.spaces.Discrete(2)
    )
    with torch.device("meta"):
        full, smashnet = (
            NavAgent(space, gym.spaces.Discrete(4), (512,) * 3, value_head=v) for v in (True, False)
        )
    counts = [sum(p.numel() for p in m.parameters()) for m in (full.trunk, *full.heads)]
    assert counts == [4_719_616, 265_221, 265_221]
    assert sum(p.numel() for p in smashnet.heads[0].parameters()) == 264_708


def test_a_mixed_batch_gives_each_row_its_own_scenes_head(device):
    tasks = Tasks(NavSettings(**SMALL))
    agent = NavAgent(tasks.observation_space, tasks.action_space, (16, 12, 8)).to(device)
    envs = NavBatch(tasks, 24, 0)
    obs = agent.prepare(envs.obs)
    assert set(envs.scene) == {0, 1, 2}
    for row, scene, logits in zip(obs, envs.scene, agent(obs), strict=True):
        goal, history = row[:64], row[64:320]
        codes = [agent.trunk.embed(x).relu() for x in (history, goal.repeat(4))]
        fused, head = agent.trunk.fuse(torch.cat(codes)).relu(), agent.heads[scene]
        torch.testing.assert_close(logits, head.policy(head.layer(fused).relu()))
    assert agent.critic(obs.unflatten(0, (4, 6))).shape == (4, 6)


@pytest.mark.parametrize("backend", ["threads", "local"])
def test_a_worker_in_one_scene_leaves_other_heads_and_their_statistics_alone(backend, monkeypatch):
    seen = []

    def watched(*args):
        shared = Shared(*args)
        for average in shared.square_avg.values():
            average.fill_(0.5)  # a zero gradient would shrink these, where zeros would hide it
        seen.extend([shared, snapshot(shared.weights), snapshot(shared.square_avg)])
        return shared

    monkeypatch.setattr(a3c, "Shared", watched)
    brief(backend=backend, deal=lambda tasks, *_: [task for task in tasks if task.scene == 1])
    shared, *before = seen
    for was, now in zip(before, (shared.weights, shared.square_avg), strict=True):
        changed = [name for name in now if any(name in part for part in was.changed(now))]
        assert parts(changed) == {"trunk", "heads.1"}


@pytest.mark.parametrize("mode", ["data", "gradients"])
def test_so_does_the_learner_of_the_other_modes(mode):
    def deal(tasks, worker, workers):
        return [tasks[0]] if worker else [tasks[-1]]

    first, later = (brief(mode=mode, deal=deal, workers=2, steps=n) for n in (1, 640))
    assert parts(snapshot(first.agent).changed(later.agent)) == {"trunk", "heads.0", "heads.2"}


@pytest.mark.parametrize("workers", [1, 2, 3, 7, 20, 32])
def test_every_task_has_a_worker_and_every_worker_a_task(workers):
    tasks = [Task(scene, goal) for scene in range(4) for goal in range(5)]
    hands = [deal_tasks(tasks, number, workers) for number in range(workers)]
    assert {task for hand in hands for task in hand} == set(tasks)
    assert sum(map(len, hands)) == max(20, workers)
    assert max(map(len, hands)) - min(map(len, hands)) <= 1 <= min(map(len, hands))


def test_frozen_shared_layers_come_from_a_saved_run_and_stay(tmp_path):
    source = brief(out=tmp_path / "source")
    new = {"scenes": 1, "scene_seed": 9, "start_from": tmp_path / "source"}
    frozen, tuned = brief(freeze=True, **new), brief(**new)
    assert snapshot(source.agent.trunk).changed(frozen.agent.trunk) == []
    assert snapshot(source.agent.trunk).changed(tuned.agent.trunk)
    assert snapshot(frozen.agent.heads).changed(brief(freeze=True, steps=1, **new).agent.heads)
    with pytest.raises(rlcourse.UsageError, match="Use the same hidden"):
        brief(hidden=(8, 8, 8), **new)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"env": "CartPole-v1"}, "trains on rlcourse/Navigation-v0 alone"),
        ({"hidden": (8, 8)}, "three widths"),
        ({"targets": 500}, "Lower targets or held_out"),
        ({"target_states": (1, 2)}, "need 6"),
        ({"start_from": "nowhere"}, "not a folder"),
    ],
)
def test_bad_settings_are_refused(settings, words):
    with pytest.raises(rlcourse.UsageError, match=words):
        brief(**settings)


def test_a_saved_run_comes_back_and_drives_the_registered_env(tmp_path, device):
    run = brief(out=tmp_path / "run", device=device)
    back = rlcourse.load(tmp_path / "run")
    assert back.config == run.config and back.tasks.trained == run.tasks.trained
    assert back.evaluate().spl == pytest.approx(run.evaluate().spl, abs=0.01)
    env = back.env()
    obs, _ = env.reset(seed=0)
    assert back.act(obs) in env.action_space and np.isfinite(back.value(obs))
    with pytest.raises(rlcourse.UsageError, match="observation_space is not the one"):
        back.evaluate(env="rlcourse/Navigation-v0")
    with pytest.raises(rlcourse.UsageError, match="scored on a navigation env"):
        back.evaluate(env="CartPole-v1")


def test_the_commands_train_score_and_draw_it_on_a_dump(tmp_path, capsys):
    navigation.write_scene(navigation.generate_scene(3, 3), tmp_path / "room.h5")
    flags = "--dumps room.h5 --backend threads --steps 500 --hidden 8 8 8 --out run --json"
    assert main(["train", "nav-a3c", *flags.split()]) == 0
    trained = json.loads(capsys.readouterr().out)
    assert 0 < trained["spl"] < trained["success"] <= 1 and 0 < trained["random_spl"] < 0.3
    assert main(["eval", "run", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["spl"] == trained["spl"]
    assert main(["play", "run", "--steps", "3"]) == main(["plot", "run"]) == 0


def test_it_learns_targets_that_need_different_actions_in_most_seeds():
    settings = {"scenes": 1, "hidden": (32, 32, 32), "num_envs": 64, "steps": 100_000}
    runs = (brief(seed=seed, learning_rate=2e-3, **settings) for seed in range(3))
    good = (run for run in runs if run.evaluate().spl > 0.6)
    assert next(good) and next(good)
