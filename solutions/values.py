"""Exercises: Values."""

import numpy as np


def evaluate_policy(
    transitions: np.ndarray, rewards: np.ndarray, policy: np.ndarray, gamma: float
) -> np.ndarray:
    """The exact values [S] of following `policy`, for a gamma below 1.

    transitions: [S, A, S], the chance of each next state. rewards: [S, A]. policy: [S, A], the
    chance of each action.

    One state, which both actions lead back to. A step pays 2 on average, and 2 + 1 + 0.5 + ... = 4:

    >>> rewards, policy = np.array([[1.0, 3.0]]), np.array([[0.5, 0.5]])
    >>> evaluate_policy(np.ones((1, 2, 1)), rewards, policy, gamma=0.5)
    array([4.])
    """
    # Average over the policy's actions. What is left has no choices in it.
    policy_rewards = (policy * rewards).sum(axis=1)
    policy_transitions = (policy[:, :, None] * transitions).sum(axis=1)
    # V = R + gamma P V, with both V's brought to the left.
    return np.linalg.solve(np.eye(len(policy)) - gamma * policy_transitions, policy_rewards)


def q_from_values(
    transitions: np.ndarray, rewards: np.ndarray, values: np.ndarray, gamma: float
) -> np.ndarray:
    """Q [S, A]: each action's reward, plus the discounted mean value of where it leads.

    transitions: [S, A, S]. rewards: [S, A]. values: [S].

    Two states and one action, which swaps them. From state 0 it is worth 1 + 0.5 * 20:

    >>> transitions = np.array([[[0.0, 1.0]], [[1.0, 0.0]]])
    >>> q_from_values(transitions, np.array([[1.0], [0.0]]), np.array([10.0, 20.0]), gamma=0.5)
    array([[11.],
           [ 5.]])
    """
    # @ sums over the last axis, which is the next state. The reward comes now, undiscounted.
    return rewards + gamma * (transitions @ values)


def value_iteration(
    transitions: np.ndarray, rewards: np.ndarray, values: np.ndarray, gamma: float, sweeps: int
) -> np.ndarray:
    """The values [S] after exactly `sweeps` sweeps, starting from the guess `values`.

    transitions: [S, A, S]. rewards: [S, A]. values: [S], which must be left unchanged. A sweep
    computes every new value from the old ones. You may call your `q_from_values`.

    One state, whose better action pays 3. The sweeps give 3, then 3 + 0.5 * 3:

    >>> rewards = np.array([[1.0, 3.0]])
    >>> value_iteration(np.ones((1, 2, 1)), rewards, np.zeros(1), gamma=0.5, sweeps=2)
    array([4.5])
    """
    for _ in range(sweeps):
        q = q_from_values(transitions, rewards, values, gamma)
        # This names a new array, so the caller's guess is never written to.
        values = q.max(axis=1)
    return values


def epsilon_greedy(q_row: np.ndarray, epsilon: float, rng: np.random.Generator) -> int:
    """With chance `epsilon`, any of the actions, all equally likely. Otherwise, the best one.

    q_row: [A], the values of one state's actions. If several tie for best, pick among them at
    random. Take all random numbers from `rng`.

    >>> epsilon_greedy(np.array([0.1, 0.7, 0.3]), epsilon=0.0, rng=np.random.default_rng(0))
    1
    """
    # Exploring may land on the best action too. And argmax would give every tie to the first.
    explore = rng.random() < epsilon
    choices = np.arange(len(q_row)) if explore else np.flatnonzero(q_row == q_row.max())
    return int(choices[rng.integers(len(choices))])


def q_learning_update(
    q: np.ndarray,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
    gamma: float,
    learning_rate: float,
) -> None:
    """Learn from one step, by changing one entry of the table q [S, A] in place.

    If the step terminated, the target is the reward alone, whatever the next state's row holds.

    Here the target is 1 + 0.5 * 6 = 4, and the entry moves a quarter of the way there from 2:

    >>> q = np.array([[2.0, 3.0], [6.0, 5.0]])
    >>> q_learning_update(q, 0, 0, 1.0, 1, terminated=False, gamma=0.5, learning_rate=0.25)
    >>> q
    array([[2.5, 3. ],
           [6. , 5. ]])
    """
    # Nothing follows a terminal state, whatever its row of the table holds.
    future = 0.0 if terminated else q[next_state].max()
    target = reward + gamma * future
    # The target looks at the best next action, but it is evidence about the action taken.
    q[state, action] += learning_rate * (target - q[state, action])
