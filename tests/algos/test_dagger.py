"""DAgger's rules against independent answers, and what its loop feeds the loss."""

import dataclasses
import functools
import itertools
import math

import numpy as np
import pytest
import torch

import rlcourse
from rlcourse.algos import dagger
from rlcourse.debug import snapshot
from rlcourse.imitation.labels import Aggregate, Teacher, examples
from rlcourse.navigation import baselines, corridor, generate_scene, oracle, score
from rlcourse.navigation import tasks as tasks_module
from rlcourse.navigation.agent import NavAgent, unpack
from rlcourse.navigation.settings import NavSettings
from rlcourse.navigation.tasks import Tasks

TINY = {"scenes": 2, "room_size": 3, "targets": 2, "held_out": 8, "hidden": (16, 16, 16)}
TINY |= {"steps": 400, "num_envs": 8, "rollout_steps": 5, "batch_size": 32, "minibatches": 2}


def brief(**settings):
    return rlcourse.train("dagger", **TINY | {"validate_every": 0} | settings)


def collected(**settings):
    events = []
    run = brief(observe=events.append, **settings)
    return run, [event.rows for event in events]


def enumerated(scene, state, goal):
    """The share of shortest paths that begin with each action, by listing the paths."""

    @functools.cache
    def paths(here):
        if here == goal:
            return [()]
        nearer = scene.distance[here, goal] - 1
        moves = [(a, to) for a, to in enumerate(scene.graph[here]) if to >= 0]
        return [(a, *p) for a, to in moves if scene.distance[to, goal] == nearer for p in paths(to)]

    return np.bincount([path[0] for path in paths(state)], minlength=4) / len(paths(state))


@pytest.fixture
def fed(monkeypatch):
    """Trains, and gives (scene, history, goal, label) of every row that reached the loss.

    The states are read back from the network's own input, and not from the loop's records.
    """
    seen, labels, forward = [], [], NavAgent.forward

    def spy(self, obs, value=False):
        if torch.is_grad_enabled():
            seen.append(obs)
        return forward(self, obs, value)

    def loss(logits, label):
        labels.append(label)
        return dagger.imitation_loss(logits, label)

    def train(**settings):
        monkeypatch.setattr(NavAgent, "forward", spy)
        run = brief(policy_loss=loss, **settings)
        ids = [{f[0].tobytes(): s for s, f in enumerate(k.features)} for k in run.tasks.scenes]
        columns = *unpack(torch.cat(seen), run.agent.features), torch.cat(labels)
        return run, [
            (k, tuple(ids[k][f.tobytes()] for f in history), ids[k][goal.tobytes()], label)
            for history, goal, k, label in zip(*(c.numpy() for c in columns), strict=True)
        ]

    return train


def test_the_diffidence_is_an_inverse_sigmoid():
    for step, scale in itertools.product([0, 7, 500], [1, 20.5, 1000]):
        plain = scale / (scale + math.exp(step / scale))
        assert dagger.diffidence(step, scale) == pytest.approx(plain)
    assert dagger.diffidence(1000 * math.log(1000), 1000) == pytest.approx(0.5)
    assert dagger.diffidence(0, 0) == dagger.diffidence(10**9, 10) == 0


def test_the_loss_pushes_each_logit_by_the_gap_between_the_policies():
    logits = torch.tensor([[0.0, 1, 2, -1], [300, 0, 0, -300]], requires_grad=True)
    label = torch.tensor([[0.5, 0.25, 0.25, 0], [0, 1, 0, 0]])
    loss = dagger.imitation_loss(logits, label)
    torch.testing.assert_close(loss, torch.nn.functional.cross_entropy(logits, label))
    loss.backward()
    torch.testing.assert_close(logits.grad, (logits.softmax(1) - label) / 2)


def test_the_similarity_of_guessing_is_a_half():
    sure = torch.eye(4)
    assert dagger.policy_similarity(torch.full((4, 4), 0.25), sure) == pytest.approx(0.5)
    assert dagger.policy_similarity(sure, sure) == 1
    assert dagger.policy_similarity(sure, sure.roll(1, 0)) == 0


@pytest.mark.parametrize("data", ["aggregate", "once"])
@pytest.mark.parametrize("symmetry", [False, True])
def test_the_loss_gets_true_labels_and_never_a_held_out_goal(fed, data, symmetry):
    run, rows = fed(data=data, symmetry=symmetry, diffidence_scale=30, validate_every=200)
    tasks = run.tasks
    for k, history, goal, label in rows:
        np.testing.assert_allclose(label, enumerated(tasks.scenes[k], history[-1], goal), 1e-6)
    goals, visited = {(k, g) for k, _, g, _ in rows}, {(k, h[-1]) for k, h, _, _ in rows}
    assert visited & set(tasks.held_out)  # so there were pairs that must not be swapped
    assert not goals & set(tasks.held_out)
    assert goals > set(tasks.trained) if symmetry else goals == set(tasks.trained)
    for k, history, goal, _ in rows:
        if (k, goal) not in tasks.trained:  # swapped: an episode's first observation
            assert len(set(history)) == 1 and (k, history[0]) in tasks.trained


def test_data_used_once_is_each_rollout_once(fed):
    events = []
    _, rows = fed(data="once", observe=events.append)
    stored = np.concatenate([event.rows for event in events])
    assert [list(history) for _, history, _, _ in rows] == stored["history"].tolist()
    assert len(rows) == TINY["steps"]


@pytest.mark.parametrize(("capacity", "remembers"), [(1000, True), (40, False)])
def test_aggregated_data_comes_back_until_it_is_pushed_out(fed, capacity, remembers):
    events = []
    _, rows = fed(capacity=capacity, observe=events.append)
    each = [{(k, tuple(h), g) for k, h, g, _ in event.rows.tolist()} for event in events]
    last = {row[:3] for row in rows[-64:]}
    assert last <= set().union(*each)
    assert bool(last & each[0] - each[-1]) == bool(last - each[-1]) == remembers


def test_an_aggregate_keeps_the_newest_rows():
    kept, rng = Aggregate(5), np.random.default_rng(0)
    assert list(kept.draw(1, 3, rng)) == []
    for start, stop in [(0, 3), (3, 7), (7, 20), (20, 22)]:
        kept.add(examples(0, 0, np.arange(start, stop), 0))
        (batch,) = kept.draw(1, 200, rng)
        assert set(batch["goal"]) == set(range(stop)[-5:])


def test_the_published_swap_mislabels_a_third_of_an_open_grid():
    scene = generate_scene(0, 5, furniture=False)
    state, goal = np.nonzero(scene.distance > 0)
    ask = functools.partial(Teacher(Tasks(NavSettings(), [scene]), oracle).label, 0)
    # Going from the goal to the state, by the distances alone.
    helps = scene.distance[scene.moves[goal], state[:, None]] < scene.distance[goal, state, None]

    published = (ask(state, goal)[:, ::-1] * helps).sum(axis=1)
    assert len(published) == 9900
    assert (published == 0).mean() == pytest.approx(0.323, abs=5e-4)
    assert published.mean() == pytest.approx(0.549, abs=5e-4)
    _, _, label = dagger.swap_pair(np.tile(state[:, None], 4), goal, np.array([], int), ask)
    np.testing.assert_allclose((label * helps).sum(axis=1), 1, 1e-6)


def test_the_walkers_act_from_unswapped_inputs():
    still = {"policy_loss": lambda logits, label: 0 * logits.sum(), "diffidence_scale": 30}
    (_, plain), (_, both) = (collected(symmetry=s, **still) for s in (False, True))
    for own, more in zip(plain, both, strict=True):
        assert len(more) > len(own) and (more[: len(own)] == own).all()


@pytest.mark.parametrize("beta", [0, 0.3, 1])
def test_the_oracle_drives_as_often_as_the_diffidence_says(beta):
    def always_turn_right(scene, goal):
        return np.eye(4)[[1] * len(scene)]

    still = {"policy_loss": lambda logits, label: 0 * logits.sum(), "expert": always_turn_right}
    run, batches = collected(schedule=lambda *_: beta, steps=4000, num_envs=200, **still)
    rows = np.concatenate(batches)
    rows = rows[np.ptp(rows["history"], axis=1) > 0]  # not at an episode's start
    turned = run.tasks.move(rows["scene"], rows["history"][:, -2], 1) == rows["history"][:, -1]
    # The untrained learner is close to uniform.
    assert turned.mean() == pytest.approx(beta + (1 - beta) / 4, abs=0.08)


def test_a_clone_sees_shortest_paths_alone():
    run, batches = collected(clone=True, diffidence_scale=0)
    assert set(run.tables["updates"]["diffidence"]) == {1}
    scenes = run.tasks.scenes
    for k, history, goal, _ in np.concatenate(batches).tolist():
        changes = np.diff(scenes[k].distance[history, goal])
        assert changes.tolist() == [-int(a != b) for a, b in itertools.pairwise(history)]


def test_the_log_has_the_schedule_and_the_similarity_before_each_update():
    run, batches = collected(diffidence_scale=50, policy_loss=lambda x, label: 0 * x.sum())
    updates = run.tables["updates"]
    assert updates["diffidence"] == pytest.approx(50 / (50 + np.exp(np.arange(0, 400, 40) / 50)))
    rows = batches[-1]
    obs = run.tasks.observe(rows["scene"], rows["history"], rows["goal"])
    p, q = run.agent.actor(torch.tensor(obs)).probs.detach().numpy(), rows["label"]
    cosines = (p * q).sum(1) / np.sqrt((p * p).sum(1) * (q * q).sum(1))
    assert updates["similarity"][-1] == pytest.approx(cosines.mean(), rel=1e-5)


def test_validation_changes_nothing_in_training(device):
    settings = {"diffidence_scale": 50, "symmetry": True, "device": device}
    plain, checked = brief(**settings), brief(validate_every=150, **settings)
    assert checked.tables.pop("validation")["step"].tolist() == [160, 320, 400]
    np.testing.assert_equal(checked.tables, plain.tables)
    assert snapshot(plain.agent).changed(checked.agent) == []
    assert snapshot(plain.agent).changed(brief(seed=1, **settings).agent)


def test_the_oracle_does_not_help_in_validation():
    run = brief(clone=True, steps=40, learning_rate=1e-9, validate_every=1)
    tasks, spl = run.tasks, run.tables["validation"]["spl"][-1]
    assert spl == pytest.approx(baselines(tasks, tasks.held_out)["random walk"]["spl"], abs=0.07)
    assert spl == score(run.agent, tasks, tasks.held_out, episodes=200).spl
    assert "validation" not in brief(held_out=0, steps=40, validate_every=1).tables


def test_no_reward_is_used():
    assert snapshot(brief().agent).changed(brief(goal_reward=-5, step_reward=1).agent) == []


def test_a_trap_gives_no_examples(monkeypatch):
    # Nothing leaves the corridor's first cell.
    graph, distance = corridor().graph.copy(), corridor().distance.copy()
    graph[:4][graph[:4] >= 4], distance[:4, 4:] = -1, -1
    trap = dataclasses.replace(corridor(), graph=graph, distance=distance)
    monkeypatch.setattr(tasks_module, "_scenes", lambda settings: [trap])
    task = {"targets": 2, "target_states": (0, 10), "held_out": 0}
    _, batches = collected(symmetry=True, diffidence_scale=20, **task)
    rows = np.concatenate(batches)
    assert (distance[rows["history"][:, -1], rows["goal"]] > 0).all()
    assert len(rows) < 2 * TINY["steps"]


def test_a_new_scene_trains_on_frozen_shared_layers(tmp_path):
    source = brief(out=tmp_path / "source")
    new = {"scenes": 1, "scene_seed": 9, "start_from": tmp_path / "source"}
    frozen, free = brief(freeze=True, **new), brief(**new)
    assert snapshot(source.agent.trunk).changed(frozen.agent.trunk) == []
    assert snapshot(source.agent.trunk).changed(free.agent.trunk)
    assert snapshot(brief(freeze=True, steps=1, **new).agent.heads).changed(frozen.agent.heads)


@pytest.mark.parametrize(("data", "steps"), [("aggregate", 3200), ("once", 12_800)])
def test_it_learns_in_most_seeds(data, steps):
    settings = {"scenes": 1, "hidden": (64, 64, 64), "num_envs": 64, "rollout_steps": 1}
    settings |= {"batch_size": 64, "minibatches": 4, "diffidence_scale": 100}
    runs = [brief(seed=seed, data=data, steps=steps, **settings) for seed in range(3)]
    assert sum(run.evaluate().spl > 0.85 for run in runs) >= 2


def test_a_format_1_run_opens_whole(request):
    run = rlcourse.load(request.config.rootpath / "tests/fixtures/run-1-dagger")
    assert (run.algo, run.steps, run.tables["validation"]["step"][-1]) == ("dagger", 200, 200)
    obs = run.tasks.observe(np.array([1]), np.array([[0, 1, 2, 3]]), np.array([9]))
    logits = [0.294597, 0.056699, -0.173482, 0.190486]
    assert run.agent(torch.tensor(obs))[0].tolist() == pytest.approx(logits, abs=1e-4)
    with pytest.raises(rlcourse.UsageError, match="no critic"):
        run.agent.value(torch.tensor(obs))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"env": "CartPole-v1"}, "dagger trains on"),
        ({"data": "twice"}, "'aggregate' or 'once'"),
        ({"diffidence_scale": -1}, "at least 0"),
        ({"expert": lambda scene, goal: np.zeros(len(scene))}, "expert must give"),
        ({"schedule": lambda step, scale: 2}, "from 0 to 1"),
    ],
)
def test_bad_input_is_refused(settings, words):
    with pytest.raises(rlcourse.UsageError, match=words):
        brief(**settings)


def test_a_nan_stops_training():
    with pytest.raises(rlcourse.NonFiniteError, match="at step 40: policy_loss is nan"):
        brief(policy_loss=lambda logits, label: logits.mean() * math.nan)


def test_few_starts_are_the_farthest_ones():
    run, batches = collected(starts=3, clone=True)
    rows, scenes = np.concatenate(batches), run.tasks.scenes
    first = rows[np.ptp(rows["history"], axis=1) == 0]
    for k, goal in run.tasks.trained:
        starts = np.unique(first[(first["scene"] == k) & (first["goal"] == goal)]["history"])
        distance = scenes[k].distance[:, goal]
        assert sorted(distance[starts]) == sorted(distance)[-3:]


def test_from_one_start_a_clone_is_lost_elsewhere_and_dagger_is_not():
    settings = {"scenes": 1, "room_size": 5, "hidden": (64, 64, 64), "starts": 1, "steps": 3200}
    settings |= {"minibatches": 3, "batch_size": 64, "diffidence_scale": 20}
    clone, asking = (
        np.mean([brief(seed=seed, clone=clone, **settings).evaluate().spl for seed in range(3)])
        for clone in (True, False)
    )
    assert asking > clone + 0.2
