"""Navigation from pixels: the encoder, and runs that use it."""

import json

import gymnasium as gym
import numpy as np
import pytest
import torch

import rlcourse
from rlcourse import navigation
from rlcourse.cli import main
from rlcourse.core.events import Merged
from rlcourse.debug import snapshot
from rlcourse.imitation.demonstrations import Demonstrations
from rlcourse.navigation.batch import NavBatch
from rlcourse.navigation.encoder import PictureEncoder, distinct

TASK = {"scenes": 1, "room_size": 3, "targets": 2, "held_out": 0, "max_steps": 5, "pixels": True}
BRIEF = TASK | {"hidden": (8, 8, 8), "num_envs": 4, "rollout_steps": 2, "steps": 16}
OWN = {
    "nav-a3c": {"workers": 1, "backend": "threads"},
    "dagger": {"batch_size": 8, "minibatches": 1},
    "gail": {"workers": 1, "critic_width": 8},
}


def brief(algo="dagger", **changes):
    return rlcourse.train(algo, **BRIEF | OWN[algo] | changes)


@pytest.mark.parametrize("width", [7, 8])
def test_rows_that_differ_in_one_bit_anywhere_are_distinct(width):
    rows = torch.cat([bit * torch.eye(width, dtype=torch.uint8) for bit in (0, 1, 128, 1)])
    once, place = distinct(rows)
    assert len(once) == 1 + 2 * width and torch.equal(once[place], rows)


def test_each_picture_is_encoded_once_and_its_uses_gradients_add_up():
    torch.manual_seed(0)
    encoder, sizes = PictureEncoder((9, 13, 3)), []
    encoder.layers.register_forward_pre_hook(lambda _, given: sizes.append(len(given[0])))
    pictures = torch.randint(256, (3, 9 * 13 * 3), dtype=torch.uint8)[[0, 1, 0, 2, 0, 1]]
    together, alone = encoder(pictures), torch.stack([encoder(one) for one in pictures])
    assert sizes[0] == 3
    weights = torch.randn_like(alone)
    grads = [torch.autograd.grad(x, [*encoder.parameters()], weights) for x in (together, alone)]
    torch.testing.assert_close((together, grads[0]), (alone, grads[1]), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("size", [(), (10, 12)])
def test_a_batch_sees_the_envs_pictures_as_bytes(size):
    env = navigation.NavigationEnv(**TASK | {"scenes": 2}, picture_size=size)
    batch = NavBatch(env.tasks, 1, seed=0, pool=env.tasks.trained[-1:])
    env.reset(options={"scene": 1, "goal": batch.goal[0], "start": batch.state[0]})
    obs, seen = env.step(1)[0], batch.step([1]).next_obs
    assert obs["goal"].shape == (*(size or (24, 32)), 3) and seen.dtype == np.uint8
    assert np.array_equal(seen[0], gym.spaces.flatten(env.observation_space, obs))


@pytest.mark.parametrize("algo", OWN)
def test_the_encoder_trains_and_the_run_comes_back(algo):
    untrained = brief(algo, freeze=True).agent.trunk.encoder
    run = brief(algo, out="run")
    assert len(snapshot(untrained).changed(run.agent.trunk.encoder)) == 6  # every weight and bias
    back = rlcourse.load("run")
    assert back.evaluate(10).returns == run.evaluate(10).returns
    obs, _ = back.env().reset(seed=0)
    assert obs["goal"].dtype == np.uint8 and back.act(obs) == run.act(obs)


def test_gails_critic_trains_an_encoder_of_its_own_on_demonstrations_of_bytes():
    path = Demonstrations.record(navigation.NavigationEnv(**TASK).tasks, 3).save("shown")
    assert Demonstrations.load(path).obs.dtype == np.uint8
    seen = []

    def observe(event):
        if isinstance(event, Merged):
            seen.append(snapshot(event.discriminator.encoder))

    brief("gail", expert=path, critic="logistic", critic_steps=2, observe=observe)
    assert len(seen[0].changed(seen[1])) == 6


def test_the_commands_train_score_and_play_on_a_dump_whose_pictures_are_shrunk(capsys):
    room = navigation.corridor()
    large = navigation.Scene(**vars(room) | {"views": room.views.repeat(6, axis=2)})
    navigation.write_scene(large, "room.h5")
    train = "train dagger --dumps room.h5 --targets 1 --held-out 0 --max-steps 5 --pixels "
    train += "--steps 8 --num-envs 4 --hidden 8 8 8 --out run --json"
    assert main(train.split()) == 2 and "Set picture_size" in capsys.readouterr().err
    assert main([*train.split(), "--picture-size", "12", "16"]) == 0
    trained = json.loads(capsys.readouterr().out)
    assert main(["eval", "run", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["spl"] == trained["spl"]
    assert main(["play", "run", "--steps", "1"]) == 0


def test_what_does_not_fit_is_refused():
    run = brief(out="run")
    features = navigation.NavigationEnv(**TASK | {"pixels": False}).tasks
    for why, attempt in {
        "needs pixels": lambda: brief(pixels=False, picture_size=(8, 8)),
        "a height and a width": lambda: brief(picture_size=(8,)),
        "sees 24 x 32 pixels, and this run fixed": lambda: brief(pixels=False, start_from="run"),
        "for navigation": lambda: rlcourse.train("gail", env="CartPole-v1", pixels=True),
        "other frames": lambda: navigation.score(run.agent, features),
    }.items():
        with pytest.raises(rlcourse.UsageError, match=why):
            attempt()


@pytest.mark.parametrize("seed", range(2))
def test_dagger_learns_from_pixels(seed):
    longer = {"steps": 3200, "num_envs": 32, "batch_size": 64, "minibatches": 3, "max_steps": 30}
    run = brief(seed=seed, hidden=(32, 32, 32), **longer)
    assert run.evaluate().spl > 0.6 > 4 * navigation.baselines(run.tasks)["random walk"]["spl"]
