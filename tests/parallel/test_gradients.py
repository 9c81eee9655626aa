"""Gradients meet parameters by name, and never share memory with a live one."""

import numpy as np
import pytest
import torch
from torch import nn

from rlcourse import UsageError
from rlcourse.debug import find_aliases
from rlcourse.parallel.gradients import (
    add_weighted,
    assign_gradients,
    load_weights,
    move_gradients,
    named_gradients,
    named_weights,
)
from rlcourse.parallel.shared_memory import Shared


def heads(*names, size=2):
    return nn.ModuleDict({name: nn.Linear(size, size) for name in names})


def with_gradients(model):
    """Only the head "a" is used."""
    model["a"](torch.tensor([1.0, 2.0], device=model["a"].bias.device)).sum().backward()
    return model


def test_nothing_sent_or_received_aliases_a_live_gradient(device):
    worker, learner = with_gradients(heads("a", "b").to(device)), heads("a", "b").to(device)
    message, total = named_gradients(worker), {}
    add_weighted(total, message, 1)
    assign_gradients(learner, total)
    live = [[p.grad for p in model.parameters()] for model in (worker, learner)]
    assert find_aliases(message, live) == find_aliases(total, [live, message]) == []
    assert find_aliases(named_weights(worker), worker) == []
    assert find_aliases(live[0][0].detach(), live)  # the instrument can see it
    worker.zero_grad(set_to_none=False)
    assert message["a.weight"].tolist() == [[1, 2], [1, 2]]


@pytest.mark.parametrize(
    "deliver", [move_gradients, lambda a, b: assign_gradients(b, named_gradients(a))]
)
def test_order_does_not_matter_and_an_unused_head_gets_none(deliver):
    learner = heads("b", "a")
    learner["b"].bias.grad = torch.ones(2)
    deliver(with_gradients(heads("a", "b")), learner)
    assert learner["a"].weight.grad.tolist() == [[1, 2], [1, 2]]
    assert learner["b"].weight.grad is learner["b"].bias.grad is None


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (heads("a"), "'b.bias' matches no parameter"),
        (heads("a", "b", "c"), "'c.bias' is missing"),
        (heads("a", "b", size=1), r"'a.weight' has shape \[2, 2\], not \[1, 1\]"),
    ],
)
def test_a_mismatch_is_an_error_and_changes_nothing(other, words):
    worker, before = with_gradients(heads("a", "b")), named_weights(other)
    for attempt in (
        lambda: assign_gradients(other, named_gradients(worker)),
        lambda: move_gradients(worker, other),
        lambda: load_weights(other, named_weights(worker)),
        lambda: add_weighted(before, named_gradients(worker), 1),
    ):
        with pytest.raises(UsageError, match=words):
            attempt()
    assert all(p.grad is None for p in other.parameters())
    np.testing.assert_equal(named_weights(other), before)


def test_a_list_is_refused():
    with pytest.raises(UsageError, match="dict by parameter name, not a list"):
        assign_gradients(heads("a"), [np.zeros((2, 2)), np.zeros(2)])


@pytest.mark.parametrize("seed", range(5))
def test_the_buffer_holds_the_weighted_sum_whatever_is_missing(seed):
    rng, total = np.random.default_rng(seed), {}
    grads, weights, used = rng.normal(size=(6, 3, 2)), rng.integers(1, 9, 6), rng.random((6, 3))
    used = used < [1, 0.5, 0]
    used[3, 1] = True
    for rows, weight, flags in zip(grads, weights, used, strict=True):
        message = {name: rows[k] if flags[k] else None for k, name in enumerate("abc")}
        add_weighted(total, {name: message[name] for name in rng.permutation(list("abc"))}, weight)
    expected = np.einsum("w,wp,wpx->px", weights, used, grads)
    np.testing.assert_allclose([total["a"], total["b"]], expected[:2])
    assert total["c"] is None


def hand_over_once(local, shared):
    for source, target in zip(local.parameters(), shared.parameters(), strict=True):
        if target.grad is None:
            target.grad = source.grad


@pytest.mark.parametrize(
    ("hand_over", "set_to_none", "expected"),
    [
        (move_gradients, True, [1, 1, 1, 1]),
        (move_gradients, False, [1, 1, 1, 1]),
        (hand_over_once, True, [1, 2, 3, 4]),
        (hand_over_once, False, [1, 1, 1, 1]),
    ],
)
def test_a_hand_over_delivers_each_gradient_once(hand_over, set_to_none, expected):
    local, shared, seen = heads("a"), heads("a"), []
    for _ in range(4):
        shared.zero_grad(set_to_none)
        hand_over(with_gradients(local), shared)
        seen.append(shared["a"].bias.grad[0].item())
    assert seen == expected


def test_views_share_weights_but_not_gradients_and_not_with_the_original():
    model = heads("a")
    shared = Shared(model, 2)
    first, second = with_gradients(shared.view(model)), shared.view(model)
    assert len(find_aliases(dict(first.named_parameters()), second.state_dict())) == 2
    assert second["a"].bias.grad is None
    assert find_aliases(model, first) == []
