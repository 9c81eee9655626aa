"""Exercises: DAgger."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor


def oracle_policy(moves: np.ndarray, distance: np.ndarray) -> np.ndarray:
    """For each state, the share of its shortest paths to the goal that begin with each action.

    moves: [S, A] integers, the state that each action leads to. A collision leads to the same
    state. distance: [S] integers, the fewest steps to the goal: 0 there, and -1 if there is no way.
    Returns floats [S, A]. The rows of the goal, and of states with no way to it, are zeros.

    State 0 is the goal. From state 4, two shortest paths go through state 3, and one through 2:

    >>> moves = np.array([[0, 0], [0, 1], [1, 2], [1, 1], [3, 2]])
    >>> oracle_policy(moves, np.array([0, 1, 2, 2, 3])).round(2).tolist()
    [[0.0, 0.0], [1.0, 0.0], [1.0, 0.0], [0.5, 0.5], [0.67, 0.33]]
    """
    paths = (distance == 0).astype(float)  # the goal has one path, the empty one
    policy = np.zeros(moves.shape)
    # Nearest first, so that a state's closer neighbours have all been counted before it.
    for state in np.argsort(distance):
        if distance[state] > 0:
            closer = distance[moves[state]] < distance[state]
            through = paths[moves[state]] * closer
            paths[state] = through.sum()
            policy[state] = through / paths[state]
    return policy


def imitation_loss(logits: Tensor, label: Tensor) -> Tensor:
    """The cross-entropy from the oracle's probabilities, averaged over the batch: a scalar tensor.

    logits: [B, A], the network's raw outputs, which may be large. label: [B, A], rows of sum 1.

    A learner that has no idea pays ln 4:

    >>> imitation_loss(torch.zeros(1, 4), torch.tensor([[0.5, 0.5, 0.0, 0.0]]))
    tensor(1.3863)
    """
    # In one step: a softmax can round to 0, whose log times a label of 0 is NaN.
    log_prob = torch.log_softmax(logits, dim=-1)
    # The sum over actions is an expectation. Only the batch is averaged.
    return -(label * log_prob).sum(dim=-1).mean()


def policy_similarity(probs: Tensor, label: Tensor) -> Tensor:
    """The cosine between each row of `probs` and of `label`, averaged: a scalar tensor.

    probs, label: [B, A], rows of sum 1.

    >>> policy_similarity(torch.full([1, 4], 0.25), torch.tensor([[0.0, 1.0, 0.0, 0.0]]))
    tensor(0.5000)
    """
    overlap = (probs * label).sum(dim=-1)
    # A row that sums to 1 is shorter than 1, unless it is certain. So divide by both lengths.
    lengths = probs.norm(dim=-1) * label.norm(dim=-1)
    return (overlap / lengths).mean()


def diffidence(step: int, scale: float) -> float:
    """The chance that the oracle drives: k / (k + exp(step / k)), where k is `scale`.

    A scale of 0 means that it never does. Any step from 0 up must work, however large.

    >>> diffidence(0, 3.0), round(diffidence(460, 100.0), 2), diffidence(0, 0.0)
    (0.75, 0.5, 0.0)
    """
    if scale == 0:
        return 0.0
    # Top and bottom are divided by exp(step / k). A huge exp overflows, but a tiny one is just 0.
    odds = scale * math.exp(-step / scale)
    return odds / (odds + 1)


def swap_pair(
    history: np.ndarray,
    goal: np.ndarray,
    held_out: np.ndarray,
    ask: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Turn each example round: start an episode at the old goal, and aim for the old state.

    history: [B, 4] state ids, oldest first, so the last is the example's state. goal: [B].
    held_out: ids that must never be a goal, so drop the rows that would make them one.
    `ask(state, goal)` takes two arrays [n] of ids, and gives the oracle's labels [n, 4].
    Returns the new history [n, 4], goal [n] and label [n, 4] of the n rows that are allowed, in
    their order. n may be 0.

    Here a stand-in for the oracle shows what it was asked:

    >>> def ask(state, goal):
    ...     return np.array([[s, g, 0, 0] for s, g in zip(state, goal)])
    >>> swap_pair(np.array([[1, 1, 2, 3], [4, 5, 6, 7]]), np.array([8, 9]), np.array([7]), ask)
    (array([[8, 8, 8, 8]]), array([3]), array([[8, 3, 0, 0]]))
    """
    state = history[:, -1]
    # It is the state that becomes a goal, so it is the state that must not be held out.
    keep = ~np.isin(state, held_out)
    start, target = goal[keep], state[keep]
    # Nobody walked to `start`, so its history is what a reset gives.
    waiting = np.repeat(start[:, None], 4, axis=1)
    return waiting, target, ask(start, target)
