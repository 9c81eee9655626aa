"""Scoring a navigator: sampled actions from every start, and the baselines computed exactly."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from rlcourse._system.errors import UsageError
from rlcourse.navigation.agent import NavAgent
from rlcourse.navigation.scene import oracle
from rlcourse.navigation.settings import HISTORY
from rlcourse.navigation.tasks import Task, Tasks
from rlcourse.runs.scores import Score, interval, score_text
from rlcourse.runs.tables import Table

Policy = Callable[[np.ndarray], Any]  # flat obs [B, obs_dim] -> action probabilities [B, 4]
_NUMBERS_AT_ONCE = 10_000_000  # in one batch of observations


@dataclass(frozen=True, eq=False, repr=False)
class NavScore(Score):
    """Means over episodes.

    Attributes:
        spl: Success weighted by path length: shortest / taken if it arrives, and 0 if not.
        length: Steps taken. A failure counts with all of `max_steps`.
        episodes: scene, goal, start, shortest, success, spl, length and collisions of each.
    """

    success: float
    spl: float
    length: float
    collisions: float
    episodes: Table

    def __repr__(self) -> str:
        return (
            f"success {self.success:.1%}, SPL {self.spl:.2f}, {self.length:.1f} steps, "
            f"{self.collisions:.1f} collisions, return {score_text(self.mean)} "
            f"({len(self.returns):,} episodes)"
        )

    __str__ = __repr__


def score(
    policy: NavAgent | Policy,
    tasks: Tasks,
    goals: Sequence[Task] | None = None,
    *,
    episodes: int | None = None,
    seed: int = 0,
) -> NavScore:
    """One episode from every start of each of `goals` (by default the trained ones), or a sample.

    Actions are sampled, as in the paper: a greedy policy that bumps into a wall sees the same
    picture, and bumps again for ever. The oracle has no part in it.
    """
    rng = np.random.default_rng([seed, 1])
    rows = np.array(
        [(k, g, s) for k, g in _goals(tasks, goals) for s in tasks.scenes[k].starts(g).tolist()]
    )
    if episodes is not None:
        rows = rng.choice(rows, episodes, replace=episodes > len(rows))
    if isinstance(policy, NavAgent):
        if policy.features != spaces.flatdim(tasks.observation_space["goal"]):
            raise UsageError("The agent learned from other frames than these. Give `run.tasks`.")
        policy = _probabilities(policy)
    size = max(1, _NUMBERS_AT_ONCE // spaces.flatdim(tasks.observation_space))
    parts = [_walk(policy, tasks, rows[i : i + size], rng) for i in range(0, len(rows), size)]
    success, length, collisions, returns = map(np.concatenate, zip(*parts, strict=True))

    shortest = np.array([tasks.scenes[k].distance[s, g] for k, g, s in rows.tolist()])
    figures = {"success": success, "spl": success * shortest / length}
    figures |= {"length": length, "collisions": collisions}
    table = dict(zip(("scene", "goal", "start"), rows.T, strict=True))
    return NavScore(
        float(returns.mean()),
        *interval(returns),
        tuple(returns.tolist()),
        **{name: float(column.mean()) for name, column in figures.items()},
        episodes=table | {"shortest": shortest} | figures,
    )


def baselines(tasks: Tasks, goals: Sequence[Task] | None = None) -> dict[str, dict[str, float]]:
    """What `score` gives a random walk and the oracle on average, with no sampling."""
    rows: dict[str, list[np.ndarray]] = {"random walk": [], "shortest path": []}
    for task in _goals(tasks, goals):
        best = oracle(tasks.scenes[task[0]], task[1])
        rows["random walk"].append(_expected(np.full_like(best, 0.25), tasks, task))
        rows["shortest path"].append(_expected(best, tasks, task))
    names = "success", "spl", "length", "collisions"
    return {
        who: dict(zip(names, np.concatenate(parts).mean(axis=0).tolist(), strict=True))
        for who, parts in rows.items()
    }


def _goals(tasks: Tasks, goals: Sequence[Task] | None) -> Sequence[Task]:
    if goals is not None and not len(goals):
        raise UsageError("There are no targets to score. For held-out ones, set held_out above 0.")
    if odd := [k for k, _ in goals or () if not 0 <= k < len(tasks.scenes)]:
        raise UsageError(f"The scenes are 0 to {len(tasks.scenes) - 1}: there is no {odd[0]}.")
    return tasks.trained if goals is None else goals


def _probabilities(agent: NavAgent) -> Policy:
    @torch.no_grad()
    def policy(obs: np.ndarray) -> np.ndarray:
        return agent.actor(agent.prepare(obs)).probs.cpu().numpy()

    return policy


def _walk(
    policy: Policy, tasks: Tasks, rows: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """Scene, goal and start [B, 3] -> each episode's success, length, collisions and return [B]."""
    scene, goal, state = rows.T.copy()
    (length, collisions), returns = np.zeros((2, len(rows)), int), np.zeros(len(rows))
    frames = tasks.frames(scene, state, rng)[:, None].repeat(HISTORY, axis=1)
    target = tasks.frames(scene, goal, rng)
    for _ in range(tasks.settings.max_steps):
        if not len(on := np.flatnonzero(state != goal)):
            break
        probs = np.asarray(policy(tasks.flat(scene[on], frames[on], target[on])))
        if probs.shape != (len(on), 4) or not np.allclose(probs.sum(axis=1), 1, atol=1e-3):
            raise UsageError("A policy must give probabilities [B, 4], each row with a sum of 1.")
        action = (probs.cumsum(axis=1)[:, :3] <= rng.random((len(on), 1))).sum(axis=1)
        after = tasks.move(scene[on], state[on], action)
        length[on] += 1
        collisions[on] += after == state[on]
        returns[on] += tasks.reward(after == goal[on], after == state[on])
        state[on] = after
        seen = tasks.frames(scene[on], after, rng)
        frames[on] = np.concatenate([frames[on, 1:], seen[:, None]], axis=1)
    return (state == goal).astype(int), length, collisions, returns


def _expected(probs: np.ndarray, tasks: Tasks, task: Task) -> np.ndarray:
    """[starts, 4]: the expected success, SPL, length and collisions of a policy [N, 4]."""
    scene, goal = tasks.scenes[task[0]], task[1]
    here, moves = np.arange(len(scene)), scene.moves
    probs = probs * (here != goal)[:, None]
    # For a walk from each state: that it arrives, goes on or collides, with its t-th step.
    chances = np.stack([moves == goal, np.ones_like(moves), moves == here[:, None]], axis=-1)
    chances = np.einsum("sa,sak->sk", probs, chances)
    total = np.zeros((len(scene), 4))
    for t in range(1, tasks.settings.max_steps + 1):
        arrives, steps, collides = chances.T
        total += np.stack([arrives, arrives * scene.distance[:, goal] / t, steps, collides], axis=1)
        chances = np.einsum("sa,sak->sk", probs, chances[moves])
    return total[scene.starts(goal)]
