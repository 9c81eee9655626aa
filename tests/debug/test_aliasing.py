import copy
import dataclasses
import itertools
from collections import deque, namedtuple
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

from rlcourse._system.errors import UsageError
from rlcourse.debug import arrays
from rlcourse.debug.aliasing import memory
from rlcourse.debug.aliasing.find import find_aliases

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def pairs(*things):
    return [(alias.a, alias.b) for alias in find_aliases(*things)]


def random_tensor_view(base, rng):
    typed = base.view([torch.uint8, torch.bfloat16, torch.float32][rng.integers(3)])
    shape = rng.integers(1, 4, size=rng.integers(0, 4))
    strides = rng.integers(0, 12, size=len(shape))
    offset = rng.integers(len(typed) - (strides * (shape - 1)).sum())
    return typed.as_strided(shape.tolist(), strides.tolist(), int(offset))


def random_array_view(base, rng):
    view = base.view([np.uint8, np.int16, np.int32][rng.integers(3)]).reshape(4, 8, -1)
    steps = rng.choice([-3, -2, -1, 1, 2, 3], size=3)
    cut = [slice(rng.integers(n), None, s) for n, s in zip(view.shape, steps, strict=True)]
    return view[tuple(cut)].transpose(rng.permutation(3))


def writing_shows(base, x, y):
    """Whether setting every bit of x really changes y."""
    base.zero_()
    if isinstance(x, np.ndarray):
        x[...] = ~x.dtype.type(0)
    else:
        bits = x.view({1: torch.int8, 2: torch.int16, 4: torch.int32}[x.element_size()])
        bits.fill_(-1)
    if isinstance(y, np.ndarray):
        return y.any()
    return y.view({1: torch.int8, 2: torch.int16, 4: torch.int32}[y.element_size()]).any()


@pytest.mark.parametrize("seed", range(6))
def test_agrees_with_writing_through_random_views(device, seed):
    rng = np.random.default_rng(seed)
    base = torch.zeros(384, dtype=torch.uint8, device=device)
    views = [random_tensor_view(base, rng) for _ in range(15)]
    if device == "cpu":
        views += [random_array_view(base.numpy(), rng) for _ in range(25)]
    everything = list(itertools.combinations(range(len(views)), 2))
    truth = [(i, j) for i, j in everything if writing_shows(base, views[i], views[j])]
    assert 0 < len(truth) < len(everything)
    assert [(i, j) for i, j in everything if find_aliases(views[i], views[j])] == truth
    assert pairs(views) == [(f"a[{i}]", f"a[{j}]") for i, j in truth]
    across = [(f"a[{i}]", f"b[{j - 8}]") for i, j in truth if i < 8 <= j]
    assert pairs(views[:8], views[8:]) == across


def test_column_blocks_that_wrap_around_a_row_agree_with_numpy():
    rng = np.random.default_rng(0)
    flat = np.zeros(2000, dtype=np.uint8)
    for _ in range(10):
        starts = rng.choice(500, size=40, replace=False)
        views = [flat[s : s + 1000].reshape(10, 100)[:, : rng.integers(1, 12)] for s in starts]
        truth = [
            (f"a[{i}]", f"a[{j}]")
            for i, j in itertools.combinations(range(40), 2)
            if np.shares_memory(views[i], views[j])
        ]
        assert pairs(views) == truth


def test_named_views(device):
    x = torch.zeros(12, device=device)
    assert find_aliases(x[::2], x[1::2]) == []
    assert find_aliases(x[:6], x[6:]) == []
    assert find_aliases(x, x.clone()) == []
    assert find_aliases(x[:7], x[6:]) == [("a", "b", "overlap")]
    assert find_aliases(x, x.view(3, 4).T) == [("a", "b", "same memory")]
    assert find_aliases(x[3], x[3:4].expand(10**6, 10**6)) == [("a", "b", "same memory")]


@NO_GPU
def test_different_devices_never_alias():
    x = torch.zeros(4, device="cuda")
    assert find_aliases(x, [x.cpu(), x.cpu().numpy()]) == []


def test_empty_meta_and_lazy_tensors_share_nothing():
    x, meta = torch.zeros(4), torch.zeros(4, device="meta")
    parts = [x, x[2:2], x.numpy()[:0], meta, meta[1:], nn.LazyLinear(3), np.float32(1)]
    assert find_aliases(parts) == []


def test_a_buffer_of_numpy_gradients_aliases_the_model():
    model = nn.Sequential(nn.Linear(2, 1))
    model(torch.ones(2)).backward()
    buffer = [p.grad.numpy() for p in model.parameters()]
    assert pairs(model, buffer) == [("a.0.weight.grad", "b[0]"), ("a.0.bias.grad", "b[1]")]
    assert pairs(model.parameters(), buffer) == [("a[0].grad", "b[0]"), ("a[1].grad", "b[1]")]
    assert find_aliases(model, copy.deepcopy(buffer)) == []


def test_modules_and_optimizers():
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.LSTM(2, 2))
    assert find_aliases(model) == []
    assert find_aliases(model, copy.deepcopy(model)) == []
    assert len(find_aliases(model, model.state_dict())) == len(model.state_dict())
    weight = model[0].weight
    adam = torch.optim.Adam([weight])
    weight.sum().backward()
    adam.step()
    assert pairs(adam, adam.state[weight]["exp_avg"]) == [("a.state[0]['exp_avg']", "b")]
    assert pairs(adam, weight.data) == [("a.param_groups[0]['params'][0]", "b")]


@pytest.mark.filterwarnings("ignore:Sparse")
def test_sparse_gradients():
    table = nn.Embedding(5, 2, sparse=True)
    table(torch.tensor([1, 3])).sum().backward()
    assert pairs(table, table.weight.grad) == [("a.weight.grad", "b")]
    assert find_aliases(table, table.weight.grad.clone()) == []
    assert pairs(table, table.weight.grad.detach()) == [("a.weight.grad", "b")]
    values = torch.ones(2)
    assert find_aliases(torch.sparse_csr_tensor([0, 2], [0, 1], values, (1, 2)), values)


def test_a_layer_that_is_listed_twice():
    twins = nn.ModuleList([nn.Linear(2, 2, bias=False)] * 2)
    assert pairs(twins) == [("a.0.weight", "a.1.weight")]
    child = nn.Linear(2, 2)
    child.parent = nn.Sequential(child)
    assert find_aliases(child) == []


def test_every_kind_of_container():
    @dataclasses.dataclass(slots=True)
    class Slotted:
        x: object

    x = torch.zeros(3)
    boxed = np.empty((1, 1), dtype=object)
    boxed[0, 0] = x.numpy()
    things = {
        "a['k'][0]": {"k": (x,)},
        "a[0][0]": deque([{x}]),
        "a.x": Slotted(x),
        "a.obs": namedtuple("Step", "obs")(x),
        "a._inner.y": SimpleNamespace(_inner=SimpleNamespace(y=x)),
        "a[0, 0]": boxed,
        "a[0]": {"k": x}.values(),
    }
    for path, thing in things.items():
        assert pairs(thing, x) == [(path, "b")]


def test_cycles_end_and_repeated_containers_count():
    agents = [SimpleNamespace(x=np.zeros(1)) for _ in range(30)]
    for agent in agents:
        agent.peers = list(agents)
    assert find_aliases(agents) == []
    assert len(find_aliases(agents, agents[17].x)) == 1
    obs = {"position": np.zeros(2)}
    assert pairs([obs, obs]) == [("a[0]['position']", "a[1]['position']")]


def test_an_iterator_in_use_is_not_consumed():
    trainer = SimpleNamespace(batches=iter([np.zeros(1)]))
    find_aliases(trainer)
    assert len(list(trainer.batches)) == 1


def test_thousands_of_arrays_need_no_all_pairs_search(monkeypatch):
    monkeypatch.setattr(memory, "MAX_PAIRS", 3000)
    matrix, obs = np.zeros((3000, 3000), dtype=np.uint8), np.zeros(4)
    for views in (list(matrix), list(matrix.T), [obs.copy() for _ in range(3000)]):
        assert find_aliases(views) == []
        assert len(find_aliases(views, views)) == 3000
    assert pairs([obs] * 3000) == [("a[0]", f"a[{i}]") for i in range(1, 3000)]
    assert len(find_aliases([obs] * 3000, [obs] * 3000)) == 5999


def test_limits_and_bad_input(monkeypatch):
    matrix = np.zeros((500, 500))
    with pytest.raises(UsageError, match="fewer at a time"):
        find_aliases(list(matrix), list(matrix.T))
    model = nn.Linear(1, 1)
    with pytest.raises(UsageError, match=r"pass parameters\(\)"):
        find_aliases(model.parameters, model)
    weights = model.parameters()
    with pytest.raises(UsageError, match="used up"):
        find_aliases(weights, weights)
    deep = []
    for _ in range(5000):
        deep = [deep]
    monkeypatch.setattr(arrays, "MAX_PARTS", 1000)
    for too_big in (deep, itertools.count(), [matrix] * 1001):
        with pytest.raises(UsageError, match="smaller part"):
            find_aliases(too_big)


def test_it_is_a_list_that_prints_a_verdict():
    x = np.zeros(2)
    found = find_aliases([x] * 30)
    assert isinstance(found, list)
    assert "a[0]  a[1]" in str(found)
    assert "Aliased. 29 pairs share memory" in str(found)
    assert "<table>" in found._repr_html_()
    assert str(find_aliases(x, x.copy())).startswith("Fine")
    assert str(find_aliases(x, None)).startswith("Not checked")


def test_constants_are_no_pair_but_a_state_that_starts_as_one_is():
    space = gym.spaces.Dict(x=gym.spaces.Box(0, 1, (3,)), n=gym.spaces.MultiDiscrete([2, 3]))
    table = np.arange(4.0)
    table.flags.writeable = False
    one, other = ({"space": space, "table": table[:]} for _ in range(2))
    assert find_aliases(one, other) == [] and find_aliases([one, other]) == []

    one["state"] = space["x"].low  # `state += move` would move the bound
    assert [alias.a for alias in find_aliases(one, other)] == ["a['state']"]
    assert [alias.b for alias in find_aliases([other, one])] == ["a[1]['state']"]
    view = np.broadcast_to(np.zeros(3), (2, 3))  # read-only, but its base is not
    assert len(find_aliases([view, view])) == 1


def test_an_optimizer_holds_its_weights_on_purpose():
    model = torch.nn.Linear(3, 1)
    model(torch.ones(3)).backward()
    optimizer = torch.optim.SGD(model.parameters())
    assert find_aliases([optimizer, model]) == []
    assert len(find_aliases([optimizer, model, model])) == len(find_aliases(optimizer, model)) == 4
