import numpy as np
import pytest
import torch
from torch import nn

from rlcourse.core.optim import adam, clipped_gradient_step, gradient_step
from rlcourse.core.q_networks import Critics, StackedCritics, ValueNetwork
from rlcourse.core.rollouts import Rollout
from rlcourse.core.targets import update_target


def test_stacked_critics_are_the_critics():
    critics = Critics(ValueNetwork(5, (7, 6), 3.0) for _ in range(2))
    obs, action = torch.randn(4, 3), torch.randn(4, 2)
    torch.testing.assert_close(StackedCritics(critics)(obs, action), critics(obs, action))


def test_a_step_averages_then_clips_and_returns_the_full_norm(device):
    layer = nn.Linear(2, 1, bias=False).to(device)
    nn.init.zeros_(layer.weight)
    loss = layer(torch.tensor([3.0, 4.0], device=device)).sum()
    optimizer = torch.optim.SGD(layer.parameters(), lr=1)
    norm = clipped_gradient_step(optimizer, loss, 1, average=lambda grad: 2 * grad)
    assert norm.item() == pytest.approx(10)
    assert layer.weight[0].tolist() == pytest.approx([-0.6, -0.8])


def test_an_actors_step_leaves_the_critic_without_a_gradient():
    actor, critic = nn.Linear(2, 2), nn.Linear(2, 1)
    before = actor.weight.detach().clone()
    gradient_step(adam(actor, 0.1), critic(actor(torch.ones(2))).sum())
    assert critic.weight.grad is None and not torch.equal(actor.weight, before)


@pytest.mark.parametrize("kind", [list, np.array, torch.tensor])
def test_a_rollout_is_selected_from_as_by_indexing(kind):
    rollout = Rollout(*torch.randn(8, 5, 2))
    picked = rollout.select(kind([3, 0, 3]))
    assert torch.equal(torch.stack(picked), torch.stack(rollout)[:, [3, 0, 3]])


def test_a_tied_weight_moves_once():
    source, target = (nn.Sequential(layer, layer) for layer in (nn.Linear(1, 1), nn.Linear(1, 1)))
    nn.init.ones_(source[0].weight), nn.init.zeros_(target[0].weight)
    update_target(source=source, target=target, tau=0.5)
    assert target[0].weight.item() == 0.5
