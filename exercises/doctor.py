"""Exercises: The doctor."""

import hashlib
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
from torch import Tensor


def weights_fingerprint(weights: Sequence[Tensor]) -> str:
    """A string of at most 128 characters that stands for the values in `weights`.

    Two lists of the same shapes and dtypes get the same string if all their bits are the same,
    and (but for a vanishing chance) only then. The tensors are float32 or float64, may require a
    gradient, and stay as they are.

    >>> import torch
    >>> w = torch.tensor([1.0, 2.0], requires_grad=True)
    >>> weights_fingerprint([w]) == weights_fingerprint([w.clone()])
    True
    >>> weights_fingerprint([w]) == weights_fingerprint([w.flip(0)])
    False
    """
    raise NotImplementedError


def first_divergence(a: Sequence[str], b: Sequence[str]) -> int | None:
    """The first index at which two runs' fingerprints differ, or None if there is none.

    A run that stopped early differs from a longer one at the first index that it lacks.

    >>> first_divergence(["5e", "c1", "07"], ["5e", "c1", "9b"])
    2
    >>> first_divergence(["5e", "c1"], ["5e", "c1"]) is None
    True
    """
    raise NotImplementedError


def first_bad_change(n: int, is_bad: Callable[[int], bool]) -> int:
    """Which of n changes, counted from 1, broke the script.

    `is_bad(k)` tests the script after its first k changes. You already know that it is good at 0
    and bad at n, and once bad it stays bad. Tests are slow: make at most ceil(log2(n)) of them.

    >>> first_bad_change(8, lambda k: k >= 3)
    3
    """
    raise NotImplementedError


class TwinEnv(gym.Wrapper):
    """An env that may lie at a cut: a step that is truncated and not terminated.

    With `change` "swap", a cut is reported as terminated and not truncated. With "poison", its
    observation has 1 added to every entry, in a new array. With "none", nothing is changed.
    All else passes through. Whatever the change, `cuts` counts the cuts of all episodes.

    >>> env = TwinEnv(gym.make("CartPole-v1", max_episode_steps=1), "swap")
    >>> _ = env.reset(seed=0)
    >>> env.step(0)[2:4], env.cuts
    ((True, False), 1)
    """

    def __init__(self, env: gym.Env, change: str) -> None:  # given
        super().__init__(env)
        if change not in ("none", "swap", "poison"):
            raise ValueError(f'change must be "none", "swap" or "poison", not {change!r}.')
        self.change, self.cuts = change, 0

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        """Step `self.env`, and return (obs, reward, terminated, truncated, info)."""
        raise NotImplementedError


def twin_verdict(original: str, control: str, swapped: str, poisoned: str, cuts: int) -> str:
    """The verdict on a script that bootstraps, from the last fingerprints of four runs.

    `cuts` is the number of cuts that the original trained on. If there was none, or the control
    differs from the original, the verdict is "not checked". Otherwise it depends on which twins
    differ from the original:

        both            "fine"
        neither         "truncation-as-termination"
        only swapped    "autoreset-transition"
        only poisoned   "missing-done-mask"

    >>> twin_verdict("5e", "5e", "5e", "5e", cuts=3)
    'truncation-as-termination'
    >>> twin_verdict("5e", "c1", "07", "9b", cuts=3)
    'not checked'
    """
    raise NotImplementedError
