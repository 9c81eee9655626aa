import copy
import io

import numpy as np
import pytest
import torch
from torch import nn

from rlcourse._system.errors import UsageError
from rlcourse.debug.accumulation.check import AccumulationCheck


def check_of(contributions):
    check = AccumulationCheck()
    for grads in contributions:
        check.add(grads)
    return check


def random_gradients(n):
    rng = np.random.default_rng(0)
    return [[rng.normal(size=s).astype(np.float32) for s in [(4, 3), 3]] for _ in range(n)]


def backward(model, step):
    device = model.weight.device
    model(torch.arange(3.0, device=device) + step).square().sum().backward()


@pytest.fixture
def model():
    layer = nn.Linear(3, 2)
    nn.init.constant_(layer.weight, 0.3)
    nn.init.constant_(layer.bias, 0.1)
    return layer


@pytest.mark.parametrize(
    ("total", "bugs", "words"),
    [
        ([11, 22], [], "agree"),
        ([0, 0], ["rebinding"], "nothing reached"),
        ([1, 2], ["rebinding"], "only the first"),
        ([10, 20], ["rebinding"], "only the last"),
        ([12, 24], ["double-counting"], "1 is there 2 times"),
        ([21, 42], ["double-counting"], "2 is there 2 times"),
        ([5.5, 11], ["mean-not-sum"], "mean"),
        ([11, 22.001], ["wrong-sum"], "not the sum"),
        ([11, np.nan], ["wrong-sum"], "not the sum"),
    ],
)
def test_the_small_case(total, bugs, words):
    report = check_of([[np.array([1.0, 2])], [np.array([10.0, 20])]]).report([np.array(total)])
    assert [finding.kind for finding in report.findings] == bugs
    assert report.ok == (not bugs)
    assert words in report.verdict


@pytest.mark.parametrize(
    ("counts", "bugs"),
    [
        ([1, 1, 1, 1], []),
        ([1, 3, 1, 2], ["double-counting"]),
        ([4, 3, 2, 1], ["double-counting"]),
        ([1, 0, 1, 1], ["dropped"]),
        ([0, 0, 1, 1], ["dropped"]),
        ([1, -1, 1, 1], ["wrong-sum"]),
    ],
)
def test_recovers_how_often_each_was_counted(counts, bugs):
    grads = random_gradients(4)
    buffer = [sum(c * g[i] for c, g in zip(counts, grads, strict=True)) for i in range(2)]
    assert check_of(grads).report(buffer).bugs == bugs


def test_a_buffer_that_starts_as_the_first_contribution():
    first, second = random_gradients(2)
    check = check_of([first, second])
    assert check.report(first).bugs == ["rebinding"]
    assert check.report(first + second).bugs == ["concatenation"]
    copied = copy.deepcopy(first)
    for buffer in (copied, first):
        for total, grad in zip(buffer, second, strict=True):
            total += grad
    assert check.report(copied).ok
    assert check.report(first).bugs == ["aliasing"]


def test_extending_the_first_list_is_concatenation():
    check, buffer = AccumulationCheck(), None
    for grads in random_gradients(3):
        check.add(grads)
        if buffer is None:
            buffer = grads
        else:
            buffer += grads
    assert check.report(buffer).bugs == ["concatenation"]


@pytest.mark.parametrize("hand_in_model", [False, True])
@pytest.mark.parametrize(("keep", "bugs"), [(np.asarray, ["aliasing"]), (np.copy, [])])
def test_views_of_live_gradients(model, hand_in_model, keep, bugs):
    check, queue = AccumulationCheck(), []
    for step in range(3):
        model.zero_grad(set_to_none=False)
        backward(model, step)
        queue.append([keep(p.grad.numpy()) for p in model.parameters()])
        check.add(model if hand_in_model else queue[-1])
    assert check.report([sum(arrays) for arrays in zip(*queue, strict=True)]).bugs == bugs
    buffer = queue[0]
    for grads in queue[1:]:
        for total, grad in zip(buffer, grads, strict=True):
            total += grad
    adopted = bugs or ([] if hand_in_model else ["aliasing"])
    assert check.report(buffer).bugs == adopted


def test_a_buffer_whose_parts_are_one_array():
    grads = [[np.ones(2), np.full(2, 3.0)], [np.full(2, 5.0), np.full(2, 7.0)]]
    assert check_of(grads).report([np.full(2, 16.0)] * 2).bugs == ["aliasing"]


@pytest.mark.parametrize("same_batch", [False, True])
@pytest.mark.parametrize("clear", ["none", "zero", "data", "never"])
def test_gradients_that_are_not_cleared(model, device, same_batch, clear):
    model.to(device)
    check = AccumulationCheck()
    buffer = {name: torch.zeros_like(p) for name, p in model.named_parameters()}
    for step in range(3):
        backward(model, 0 if same_batch else step)
        check.add(model)
        for name, p in model.named_parameters():
            buffer[name] += p.grad
            if clear == "data":
                p.grad.data.zero_()
        if clear in ("none", "zero"):
            model.zero_grad(set_to_none=clear == "none")
    report = check.report(buffer)
    assert report.checked
    assert [f.kind for f in report.findings] == (["double-counting"] if clear == "never" else [])


def test_reused_memory_alone_is_only_a_note(model):
    check, buffer = AccumulationCheck(), torch.zeros(2)
    for step in range(2):
        backward(model, step)
        check.add(model.bias.grad)
        buffer += model.bias.grad
    assert [(f.kind, f.severity) for f in check.report(buffer).findings] == [
        ("reused-memory", "note")
    ]


@pytest.mark.filterwarnings("error")
def test_watching_a_model_leaves_no_trace(model):
    backward(model, 0)
    check = check_of([model.parameters()])
    torch.save(model, io.BytesIO())
    del check
    assert not model.weight._backward_hooks


@pytest.mark.parametrize(
    ("dtype", "n"), [(torch.float32, 500), (torch.float16, 20), (torch.bfloat16, 8)]
)
def test_rounding_raises_no_alarm(dtype, n):
    generator = torch.Generator().manual_seed(0)
    scales = torch.logspace(-7, 2, 200)
    grads = [(torch.randn(200, generator=generator) * scales).to(dtype) for _ in range(n)]
    check = check_of(grads)
    for buffer in (sum(grads), sum(reversed(grads)), torch.stack(grads).sum(0).double()):
        assert check.report(buffer).ok
    assert not check.report(sum(grads[1:])).ok


def test_missing_sparse_and_scalar_gradients():
    sparse = torch.eye(2).to_sparse()
    check = check_of([[None, sparse, np.array(1.0)], [None, None, np.array(2.0)]] * 2)
    assert check.report([torch.zeros(3), 2 * torch.eye(2), np.float64(6)]).ok
    assert check.report([None, 2 * sparse, 6.0]).ok
    report = check.report([None, 2 * sparse, np.float64(1)])
    assert report.bugs == ["rebinding"]
    assert [row["agrees"] for row in report.rows] == ["yes", "no"]


X = np.array([1.0, 2.0])
ONE = torch.ones(2, dtype=torch.bfloat16)


@pytest.mark.parametrize(
    ("contributions", "buffer"),
    [
        ([], X),
        ([X], X + 0),
        ([0 * X, 0 * X], 0 * X),
        ([X, -X], 0 * X),
        ([X, X * np.nan], X * np.nan),
        ([X, X * np.inf], X * np.inf),
        ([X, 2 * X], []),
        ([X, 2 * X], 3 * X[:, None]),
        ([{"a": X}, {"a": 2 * X}], {"b": 3 * X}),
        ([[X, X], [X, X]], [2 * X]),
        ([ONE] * 40, 39 * ONE),
    ],
)
@pytest.mark.filterwarnings("error")
def test_never_fine_when_it_cannot_judge(contributions, buffer):
    report = check_of(contributions).report(buffer)
    assert not report.checked
    assert report.verdict.startswith("Not checked")


def test_equal_contributions_cannot_tell_a_mean_from_rebinding():
    assert check_of([X, X]).report(X + 0).bugs == ["wrong-sum"]


@pytest.mark.parametrize("grads", [[], "grads", np.array(["a"])])
def test_bad_contributions(grads):
    with pytest.raises(UsageError):
        AccumulationCheck().add(grads)
