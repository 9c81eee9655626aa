"""Exercises: The clinic."""

from collections.abc import Sequence

import torch
from torch import Tensor


def chance_this_low(score: float, reference: Sequence[float]) -> float:
    """The chance that a right script's run ranks as low as `score` does, or lower.

    `reference` holds the scores of other runs of a right script, and may be empty. The answer is
    the share of all runs, the one in question included, that score no more than it.

    >>> chance_this_low(10.0, [30.0, 20.0, 40.0])
    0.25
    >>> chance_this_low(20.0, [30.0, 20.0, 40.0])
    0.5
    """
    # If the script is right, its run is one more draw, and is as likely to take any rank.
    no_better = sum(other <= score for other in reference)
    return (no_better + 1) / (len(reference) + 1)


def value_ceiling(step: float, final: float | None, gamma: float) -> float:
    """The most that a discounted return can be, for a gamma below 1.

    A step that ends the task pays at most `final`, and any other at most `step`. An episode may
    end at any step, or never. If `final` is None, the task cannot end.

    >>> value_ceiling(step=-0.1, final=1.0, gamma=0.9)
    1.0
    >>> value_ceiling(step=1.0, final=1.0, gamma=0.5)
    2.0
    """
    forever = step / (1 - gamma)
    # Ending later gives a weighted mean of the two extremes, which beats neither.
    return forever if final is None else max(final, forever)


def implied_targets(prediction: Tensor, gradient: Tensor) -> Tensor:
    """The targets [B] of a mean squared error, from its gradient with respect to prediction [B].

    The loss is the mean of (prediction - target) ** 2. Neither argument is changed.

    >>> implied_targets(torch.tensor([1.0, 1.0, 1.0, 1.0]), torch.tensor([0.5, 0.0, -1.0, 0.0]))
    tensor([0., 1., 3., 1.])
    """
    # The gradient is 2 * (prediction - target) / B.
    return prediction - gradient * len(prediction) / 2


def rules_that_fit(
    y: Tensor,
    reward: Tensor,
    next_value: Tensor,
    terminated: Tensor,
    truncated: Tensor,
    gamma: float,
) -> list[str]:
    """The names of all the rules that give every target in y to within 0.001, in this order:

        "fine"                        drops gamma * next_value only where the task terminated
        "truncation-as-termination"   drops it at both kinds of ending
        "missing-done-mask"           never drops it

    All tensors are [B]. The two flags are boolean, and both may be set.

    >>> one, yes, no = torch.ones(1), torch.tensor([True]), torch.tensor([False])
    >>> rules_that_fit(1.5 * one, one, one, yes, no, gamma=0.5)
    ['missing-done-mask']
    >>> rules_that_fit(one, one, one, yes, no, gamma=0.5)
    ['fine', 'truncation-as-termination']
    """
    futures = {
        "fine": next_value * ~terminated,
        "truncation-as-termination": torch.where(terminated | truncated, 0, next_value),
        "missing-done-mask": next_value,
    }
    # The largest miss, and not the mean: endings are rare, and a mean would drown them.
    misses = {name: (reward + gamma * future - y).abs().max() for name, future in futures.items()}
    return [name for name, miss in misses.items() if miss <= 0.001]
