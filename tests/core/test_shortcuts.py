"""Each piece that is written for speed, against the plain torch that it stands for."""

import copy
import functools

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from torch import nn
from torch.distributions import Categorical, kl_divergence
from torch.optim import optimizer as optimizers

from rlcourse.core.networks import Actor, ActorCritic, Layers, Softmax
from rlcourse.core.optim import adam, backward, descend
from rlcourse.core.q_networks import Critics, StackedCritics, ValueNetwork, relu_mlp
from rlcourse.core.rollouts import Rollout
from rlcourse.core.targets import update_target


@pytest.mark.parametrize(("limit", "tolerance"), [(1e9, 0), (0.5, 1e-5)])
def test_adam_is_torchs_bit_for_bit_and_the_clip_up_to_rounding(device, limit, tolerance):
    torch.manual_seed(0)
    ours = nn.ModuleList([relu_mlp([3, 5, 1]), nn.Linear(3, 1)]).to(device)
    theirs = copy.deepcopy(ours)
    optimizer = adam(ours, 0.1)
    reference = torch.optim.Adam(theirs.parameters(), 0.1, eps=1e-5, fused=True)
    for step in range(12):
        x, used = (
            torch.randn(8, 3, device=device) * step,
            step % 3 // 2,
        )  # one part gets no gradient
        norm = descend(optimizer, ours[used](x).square().mean(), limit)
        reference.zero_grad()
        theirs[used](x).square().mean().backward()
        torch.testing.assert_close(norm, nn.utils.clip_grad_norm_(theirs.parameters(), limit))
        reference.step()
    weights = (list(net.parameters()) for net in (ours, theirs))
    torch.testing.assert_close(*weights, atol=tolerance, rtol=0)


@pytest.mark.parametrize("some", [False, True])
def test_backward_is_torchs(some):
    ours = relu_mlp([3, 5, 1])
    theirs, x = copy.deepcopy(ours), torch.randn(4, 3)
    for _ in range(2):  # it accumulates
        backward(ours(x).square().sum(), [ours[2].bias] if some else None)
        theirs(x).square().sum().backward(inputs=[theirs[2].bias] if some else None)
    grads = ([weight.grad for weight in net.parameters()] for net in (ours, theirs))
    torch.testing.assert_close(*grads, atol=0, rtol=0)
    for loss, words in ((ours(x), "only for scalar"), (x.sum(), "does not require grad")):
        with pytest.raises(RuntimeError, match=words):
            backward(loss)


def test_backward_is_heard_by_a_wrapper(monkeypatch):
    heard, original = [], torch.autograd.backward
    wrapper = functools.wraps(original)(lambda loss, *_, **__: heard.append(loss))
    monkeypatch.setattr(torch.autograd, "backward", wrapper)
    backward(loss := torch.ones((), requires_grad=True) * 2)
    assert heard == [loss]


@pytest.mark.parametrize("shape", [(3,), (5, 3), (2, 5, 3)])
def test_softmax_is_a_categorical(shape):
    torch.manual_seed(0)
    logits, other = (100 * torch.randn(shape) ** 5).requires_grad_(), torch.randn(shape)
    actions, seen = torch.randint(3, (4, *shape[:-1])), []
    for kind in (Softmax, lambda x: Categorical(logits=x)):
        dist = kind(logits)
        values = [dist.log_prob(actions), dist.log_prob(actions[0]), dist.entropy(), dist.probs]
        values.append(kl_divergence(dist, kind(other)))
        grads = torch.autograd.grad(values[1].sum() + values[2].sum(), logits)
        seen.append([*values, *grads, dist.mode, dist.sample().shape])
    torch.testing.assert_close(*seen, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("make", [adam, lambda net, rate: torch.optim.Adam(net.parameters(), rate)])
def test_adam_calls_each_hook_once_around_its_step(make):
    net, seen = nn.Linear(1, 1), []
    optimizer, before = make(net, 0.1), net.bias.item()

    def note(name):
        return lambda stepped, *_: seen.append((name, stepped, net.bias.item() != before))

    optimizer.register_step_pre_hook(note("own"))
    optimizer.register_step_post_hook(note("own"))
    with (
        optimizers.register_optimizer_step_pre_hook(note("all")),
        optimizers.register_optimizer_step_post_hook(note("all")),
    ):
        descend(optimizer, net.bias.sum(), 10)
    order = [("all", False), ("own", False), ("own", True), ("all", True)]
    assert seen == [(name, optimizer, moved) for name, moved in order]


@pytest.mark.parametrize("activation", [nn.ReLU, nn.Tanh])
@pytest.mark.parametrize("shape", [(5, 3), (2, 5, 3)])
def test_layers_overwrite_nothing_that_another_holds(activation, shape):
    torch.manual_seed(0)
    net = Layers(activation(), nn.Linear(3, 4), activation(), nn.Linear(4, 4), activation())
    x, kept = torch.randn(shape), []
    original = x.clone()
    net[3].register_forward_hook(lambda _, __, out: kept.append((out, out.clone())))
    ours, theirs = (
        torch.autograd.grad(layers(x).sum(), list(net.parameters()))
        for layers in (net, nn.Sequential(*net))
    )
    assert all(map(torch.equal, ours, theirs))
    assert torch.equal(x, original)
    assert torch.equal(*kept[0])


def test_layers_are_a_sequential_and_call_hooks():
    net, x, called = relu_mlp([3, 4, 4, 4, 4, 2]), torch.randn(5, 3, requires_grad=True), []
    assert torch.equal(net(x), nn.Sequential(*net)(x))
    net[0].register_forward_pre_hook(lambda *_: called.append("before"))
    net[2].register_forward_hook(lambda *_: called.append("after"))
    net[4].register_full_backward_hook(lambda *_: called.append("backward"))
    net[6].register_full_backward_pre_hook(lambda *_: called.append("before backward"))
    net.register_forward_hook(lambda *_: called.append("whole"))
    net(x).sum().backward()
    assert called == ["before", "after", "whole", "before backward", "backward"]


def test_stacked_critics_are_the_critics():
    critics = Critics(ValueNetwork(5, (7, 6), 3.0) for _ in range(2))
    obs, action = torch.randn(4, 3), torch.randn(4, 2)
    torch.testing.assert_close(StackedCritics(critics)(obs, action), critics(obs, action))


@pytest.mark.parametrize("actions", [Discrete(3), Box(-1, 1, (2,))])
def test_an_agent_samples_from_its_policy(actions):
    torch.manual_seed(0)
    agent, obs = ActorCritic(Box(-1, 1, (2,)), actions).requires_grad_(False), torch.ones(40_000, 2)
    for weight in agent.actor.parameters():
        weight.normal_(std=0.3 if weight.ndim == 1 else 0.1)
    drawn, policy = agent.sample(obs), agent.actor(obs[0])
    if agent.discrete:
        torch.testing.assert_close(drawn.bincount() / len(obs), policy.probs, atol=0.01, rtol=0)
    else:
        torch.testing.assert_close(drawn.mean(0), policy.mean, atol=0.03, rtol=0)
        torch.testing.assert_close(drawn.std(0), policy.stddev, atol=0.03, rtol=0)


@pytest.mark.parametrize("continuous", [False, True])
def test_a_policy_as_it_stood_is_a_copy_of_it(continuous):
    torch.manual_seed(0)
    actor, obs, index = Actor(3, 2, (4,), continuous), torch.randn(6, 3), torch.tensor([4, 1])
    copied, stood = copy.deepcopy(actor), actor.as_it_stands(obs)
    for weight in actor.parameters():
        weight.data.add_(1)
    action = copied(obs[index]).sample()
    torch.testing.assert_close(stood(index).log_prob(action), copied(obs[index]).log_prob(action))


@pytest.mark.parametrize("kind", [list, np.array, torch.tensor])
def test_a_rollout_is_selected_from_as_by_indexing(kind):
    rollout = Rollout(*torch.randn(7, 5, 2))
    picked = rollout.select(kind([3, 0, 3]))
    assert torch.equal(torch.stack(picked), torch.stack(rollout)[:, [3, 0, 3]])


def test_a_tied_weight_moves_once():
    source, target = (nn.Sequential(layer, layer) for layer in (nn.Linear(1, 1), nn.Linear(1, 1)))
    nn.init.ones_(source[0].weight), nn.init.zeros_(target[0].weight)
    update_target(source=source, target=target, tau=0.5)
    assert target[0].weight.item() == 0.5
