import collections

import numpy as np
import pytest
import torch
from gymnasium import spaces

from rlcourse import UsageError
from rlcourse.algos.dqn import n_step_transitions
from rlcourse.core.networks import ActorCritic
from rlcourse.core.replay import Replay, Transitions, prepared
from rlcourse.debug import find_aliases


def rows(numbers, device="cpu"):
    """Transitions whose every field says which row it is."""
    n = torch.tensor(list(numbers), dtype=torch.long, device=device)
    obs = n.float().unsqueeze(-1).repeat(1, 2)
    return Transitions(obs, n, n.float(), obs + 0.5, n % 2 == 1)


@pytest.mark.parametrize("seed", range(20))
def test_it_keeps_what_a_deque_keeps(seed, device):
    rng = np.random.default_rng(seed)
    capacity, added = int(rng.integers(1, 12)), 0
    replay, deque = Replay(capacity), collections.deque(maxlen=capacity)
    for count in rng.integers(0, 15, size=10):  # some batches are empty, some larger than the ring
        replay.add(rows(range(added, added + count), device))
        deque.extend(range(added, added + count))
        added += count
        assert len(replay) == len(deque)
        if deque:
            batch = replay.sample(400)
            assert set(batch.action.tolist()) == set(deque)
            torch.testing.assert_close(batch, rows(batch.action.tolist(), device))


def test_sampling_is_uniform():
    torch.manual_seed(0)
    replay = Replay(100)
    replay.add(rows(range(5)))
    shares = replay.sample(50_000).action.bincount() / 50_000
    assert shares.tolist() == pytest.approx([0.2] * 5, abs=0.01)


def test_it_copies_on_the_way_in_and_out_and_keeps_no_graph():
    given, replay = rows([3]), Replay(4)
    replay.add(given._replace(reward=given.reward.requires_grad_() * 1))
    given.obs.zero_()
    replay.sample(1).obs.zero_()
    torch.testing.assert_close(replay.sample(1), rows([3]))
    assert not replay.sample(1).reward.requires_grad
    assert find_aliases(given, replay.sample(1)) == []


def test_memory_is_taken_once_and_a_sample_touches_only_its_rows():
    replay = Replay(1_000_000)
    replay.add(rows(range(200_000)))
    with torch.profiler.profile(profile_memory=True) as profile:
        replay.add(rows([1]))
        replay.sample(8)
    assert 0 < max(event.cpu_memory_usage for event in profile.events()) < 1000


def test_misuse_is_explained_and_loses_nothing():
    with pytest.raises(UsageError, match="empty"):
        Replay(3).sample(1)
    with pytest.raises(UsageError, match="Lower buffer_size"):
        Replay(10**15).add(rows([1]))
    replay = Replay(2)
    replay.add(rows([1, 1]))
    with pytest.raises(UsageError, match=r"reward must be \[2\] here, not \[1\]"):
        replay.add(rows([2, 3])._replace(reward=torch.ones(1)))
    torch.testing.assert_close(replay.sample(9), rows([1] * 9))


def test_a_batch_is_normalised_as_the_actor_saw_it(device):
    agent = ActorCritic(spaces.Box(-9, 9, (2,)), spaces.Discrete(2)).to(device)
    agent.prepare(np.float32([[1, 5], [2, 5], [6, 5]]), learn=True)
    raw = rows([0, 4, 900], device)
    batch = prepared(raw, agent)
    torch.testing.assert_close(batch.obs, agent.prepare(raw.obs.cpu().numpy()))
    torch.testing.assert_close(batch.next_obs, agent.prepare(raw.next_obs.cpu().numpy()))


@pytest.mark.parametrize("seed", range(10))
def test_n_step_transitions_against_a_plain_loop(seed, device):
    rng = np.random.default_rng(seed)
    n, gamma, envs, steps = int(rng.integers(1, 6)), rng.choice([0, 0.5, 0.9, 1]).item(), 3, 14
    terminated, truncated = rng.random((2, steps, envs)) < 0.15
    ended, taken, got = terminated | truncated, [], []
    for t in range(steps):
        step = rows(range(t * envs, (t + 1) * envs), device)
        taken.append(step._replace(terminated=torch.tensor(terminated[t], device=device)))
        if len(taken) >= n:
            endings = torch.tensor(ended[t - n + 1 : t + 1], device=device)
            got += zip(*n_step_transitions(taken[-n:], endings, gamma), strict=True)

    assert len(got) == (steps - n + 1) * envs
    for row, (obs, action, reward, next_obs, stopped, discount) in enumerate(got):
        (t, env), length = divmod(row, envs), 1
        while length < n and not ended[t + length - 1, env]:
            length += 1
        assert (obs[0], action, next_obs[0]) == (row, row, row + (length - 1) * envs + 0.5)
        assert reward.item() == pytest.approx(
            sum(gamma**k * (row + k * envs) for k in range(length))
        )
        assert stopped.item() == terminated[t + length - 1, env]
        assert discount.item() == pytest.approx(gamma**length)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.uint8])
def test_a_replay_keeps_any_type_and_hands_out_copies(dtype):
    replay, obs = Replay(4), torch.arange(6).reshape(3, 2).to(dtype)
    rows = Transitions(obs, obs[:, 0], obs[:, 1], obs + 1, obs[:, 0] > 0)
    replay.add(rows)
    replay.select(torch.arange(3)).obs.zero_()
    torch.testing.assert_close(replay.select(torch.arange(3)), rows)
