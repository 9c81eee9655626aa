import copy

import numpy as np
import pytest
import torch
from torch import nn

from rlcourse._system.errors import UsageError
from rlcourse.debug.aliasing.snapshots import snapshot


def outcome(report):
    return {row["part"]: (row["status"], row["largest change"]) for row in report.rows}


def test_sees_what_a_shallow_copy_misses():
    buffer = [np.array([1.0, 2.0])]
    shallow, before = list(buffer), snapshot(buffer)
    for total in buffer:
        total = total + np.array([10, 20])
    assert before.changed(buffer) == []
    for total in buffer:
        total += [10, 20]
    assert np.array_equal(shallow[0], buffer[0])
    assert outcome(before.diff(buffer)) == {"[0]": ("changed in place", 20)}


def test_every_status(device):
    names = ["same", "edited", "rebound", "copied", "turned", "gone"]
    parts = {name: torch.arange(4.0, device=device).view(2, 2) for name in names}
    before = snapshot(parts)
    parts["edited"][0, 0] = -3
    parts["rebound"] = parts["rebound"] + 1
    parts["copied"] = parts["copied"].clone()
    parts["turned"] = parts["turned"].T
    parts["new"] = parts.pop("gone")
    report = before.diff(parts)
    assert outcome(report) == {
        "['same']": ("unchanged", 0),
        "['edited']": ("changed in place", 3),
        "['rebound']": ("rebound to new memory", 1),
        "['copied']": ("rebound to new memory", 0),
        "['turned']": ("rebound to another view", 1),
        "['gone']": ("removed", None),
        "['new']": ("added", None),
    }
    assert report.ok
    assert "1 changed in place" in report.verdict
    changed = ["edited", "rebound", "turned", "gone", "new"]
    assert before.changed(parts) == [f"[{name!r}]" for name in changed]


def test_a_freed_address_is_not_mistaken_for_the_old_array():
    layer = nn.Linear(2, 2, bias=False)
    before = snapshot(layer)
    for _ in range(20):
        layer.weight.data = layer.weight.data + 1
        assert before.diff(layer).rows[0]["status"] == "rebound to new memory"


def test_an_optimizer_step_moves_the_weights_but_not_the_target():
    model = nn.Linear(2, 1)
    target, sgd = copy.deepcopy(model), torch.optim.SGD(model.parameters(), lr=0.5)
    model(torch.ones(2)).backward()
    before = snapshot({"online": model, "target": target})
    sgd.step()
    after = snapshot({"online": model, "target": target})
    sgd.step()
    assert before.changed(after) == ["['online'].weight", "['online'].bias"]
    assert outcome(before.diff(after))["['online'].bias"][1] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("array", "value"),
    [
        (np.array([0, np.nan, np.inf]), np.nan),
        (np.array([2**62]), 2**62 + 1),
        (np.array([False]), True),
        (np.array([1j]), -1j),
        (np.array(["a"]), "b"),
        (np.array([(np.nan, [1, 2])], dtype="f4,2i4"), (np.nan, [1, 3])),
        (torch.tensor([1.0, torch.nan], dtype=torch.bfloat16), 2),
    ],
)
def test_awkward_values(array, value):
    before = snapshot(array)
    assert before.changed(array) == []
    array[0] = value
    assert before.changed(array) == ["array"]


def test_the_size_of_a_change_does_not_wrap_around():
    image = np.array(5, dtype=np.uint8)
    before = snapshot(image)
    image -= 2
    assert outcome(before.diff(image)) == {"array": ("changed in place", 2)}


def test_shapes_scalars_and_empty_arrays():
    before = snapshot([np.zeros(1), np.float32(1), np.float32(1), torch.zeros(0)])
    assert before.changed([np.zeros(3), np.float32(2), np.float32(1), torch.zeros(0)]) == [
        "[0]",
        "[1]",
    ]


def test_sparse_gradients():
    table = nn.Embedding(4, 2, sparse=True)
    table(torch.tensor([1])).sum().backward()
    before = snapshot(table)
    table(torch.tensor([2])).sum().backward()
    assert before.changed(table) == ["weight.grad"]


def test_nothing_to_compare_is_not_a_pass():
    assert not snapshot([1.0]).diff([2.0]).checked
    with pytest.raises(UsageError, match="no arrays"):
        snapshot([1.0]).changed([2.0])
    with pytest.raises(UsageError, match="Meta"):
        snapshot(torch.zeros(1, device="meta"))
