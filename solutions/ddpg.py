"""Exercises: DDPG and TD3."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn


def hard_update(*, source: nn.Module, target: nn.Module) -> None:
    """Make every parameter and buffer of `target` equal to that of `source`.

    The two are the same kind of network. `target` must keep its tensor objects, with new values in
    them, and share no memory with `source`. Leave `source` as it is, and record no graph, even if
    the parameters of both require a gradient. Keep the `*`, which makes callers name the arguments.

    >>> source, target = nn.BatchNorm1d(1), nn.BatchNorm1d(1)
    >>> _ = source(torch.tensor([[1.0], [3.0]]))  # moves its running mean to 0.2
    >>> hard_update(source=source, target=target)
    >>> target.running_mean, target.num_batches_tracked
    (tensor([0.2000]), tensor(1))
    """
    # `parameters()` leaves out the buffers. `target.load_state_dict(source.state_dict())` is a
    # shorter answer, but this loop is the one that a soft update needs.
    online = dict([*source.named_parameters(), *source.named_buffers()])
    with torch.no_grad():
        for name, old in [*target.named_parameters(), *target.named_buffers()]:
            old.copy_(online[name])


def soft_update(*, source: nn.Module, target: nn.Module, tau: float) -> None:
    """Move every parameter and buffer of `target` the share `tau` of the way to that of `source`.

    Copy a tensor that is not floating point, such as batch norm's count of batches: it cannot
    hold a mixture. The rest is as in `hard_update`: the same tensor objects, no shared memory,
    `source` as it was, no graph, and arguments by name only.

    >>> source, target = nn.BatchNorm1d(1), nn.BatchNorm1d(1)
    >>> _ = source(torch.tensor([[1.0], [3.0]]))  # moves its running mean to 0.2
    >>> soft_update(source=source, target=target, tau=0.25)
    >>> target.running_mean, target.num_batches_tracked
    (tensor([0.0500]), tensor(1))
    """
    online = dict([*source.named_parameters(), *source.named_buffers()])
    # With autograd on, each update would hang on the one before, in a graph that never ends.
    with torch.no_grad():
        for name, old in [*target.named_parameters(), *target.named_buffers()]:
            new = online[name]
            if old.is_floating_point():
                new = tau * new + (1 - tau) * old
            old.copy_(new)


def ou_step(noise: Tensor, theta: float, std: float) -> Tensor:
    """The next Ornstein-Uhlenbeck noise, as a new tensor on the device of `noise`.

    noise: [N, act_dim]. Each element loses the share `theta` of its value, and gets a Gaussian
    kick of its own. The kick's size is such that, step after step, the deviation settles at `std`.

    >>> ou_step(torch.tensor([[1.0, -2.0]]), theta=0.25, std=0.0)
    tensor([[ 0.7500, -1.5000]])
    >>> settled = 0.5 * torch.randn(100_000, 1)
    >>> round(ou_step(settled, theta=0.25, std=0.5).std().item(), 1)
    0.5
    """
    keep = 1 - theta
    # Shrinking leaves the share keep**2 of the variance, and the kick puts the rest back.
    kick = std * math.sqrt(1 - keep**2)
    return torch.normal(keep * noise, kick)


def deterministic_loss(
    actor: Callable[[Tensor], Tensor], critic: Callable[[Tensor, Tensor], Tensor], obs: Tensor
) -> Tensor:
    """The actor's loss: minus the mean value of the actions it would take now, as a scalar tensor.

    obs: [B, obs_dim]. `actor(obs)` gives actions [B, act_dim], and `critic(obs, action)` gives
    values [B]. The gradient must reach the actor's weights. It may reach the critic's too, since
    the actor's optimizer does not hold them.

    The actor doubles what it sees, and the critic likes actions near 1:

    >>> critic = lambda obs, action: -((action[:, 0] - 1) ** 2)
    >>> deterministic_loss(lambda obs: 2 * obs, critic, torch.tensor([[0.0], [0.5]]))
    tensor(0.5000)
    """
    # No detach: the action is the only road from the critic's value to the actor's weights.
    action = actor(obs)
    return -critic(obs, action).mean()


def smoothed_action(action: Tensor, noise: Tensor, noise_clip: float) -> Tensor:
    """TD3's target action: `action` moved by `noise`, by at most `noise_clip`, and kept in [-1, 1].

    action, noise: [B, act_dim]. The noise is already drawn and scaled. Returns a new tensor.

    >>> smoothed_action(torch.tensor([[0.25, 0.75]]), torch.tensor([[-2.0, 0.4]]), noise_clip=0.5)
    tensor([[-0.2500,  1.0000]])
    """
    # The first clip keeps the action near the actor's, and the second keeps it legal.
    blur = noise.clamp(-noise_clip, noise_clip)
    return (action + blur).clamp(-1, 1)


def twin_target(reward: Tensor, next_q: Tensor, terminated: Tensor, gamma: float) -> Tensor:
    """TD3's regression target y [B], which trusts the lower critic and carries no gradient.

    reward: [B]. next_q: [2, B], the two target critics' values of the next state and action.
    terminated: [B], boolean.

    >>> next_q = torch.tensor([[4.0, 2.0, 8.0], [6.0, -2.0, 8.0]])
    >>> twin_target(torch.ones(3), next_q, torch.tensor([False, False, True]), gamma=0.5)
    tensor([3., 0., 1.])
    """
    # The min is taken for each sample: a critic that is too high here may be too low there.
    lower = next_q.amin(dim=0)
    y = reward + gamma * ~terminated * lower
    return y.detach()
