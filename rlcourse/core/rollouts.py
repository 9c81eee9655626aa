"""Collecting experience with the current policy."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlcourse.core.agent import ActorCritic
from rlcourse.core.devices import onto
from rlcourse.core.env_batch import EnvBatch
from rlcourse.core.host_policy import HostPolicy


class Rollout(NamedTuple):
    """T steps of N envs. Observations are stored as the networks saw them."""

    obs: Tensor  # [T, N, obs_dim]
    action: Tensor  # [T, N], or [T, N, act_dim] for continuous actions
    log_prob: Tensor  # [T, N], under the policy that acted
    reward: Tensor  # [T, N]
    next_obs: Tensor  # [T, N, obs_dim], never the first observation of the next episode
    terminated: Tensor  # [T, N] bool: the task ended, and nothing follows
    truncated: Tensor  # [T, N] bool: only the clock ran out

    def flatten(self) -> "Rollout":
        """The same transitions as one batch: [T, N, ...] -> [T * N, ...]."""
        return Rollout(*(field.flatten(0, 1) for field in self))

    def select(self, index: Tensor) -> "Rollout":
        """The transitions at `index` [B] of a flat batch."""
        index = torch.as_tensor(index, device=self.obs.device)  # a learner's may be a list
        return Rollout(*(field.index_select(0, index) for field in self))


@torch.no_grad()
def collect_steps(envs: EnvBatch, agent: ActorCritic, steps: int) -> Rollout:
    """`steps` steps of every env. Episodes run on from one call to the next."""
    small = HostPolicy.suits(agent, len(envs))
    host = HostPolicy(agent.actor, steps * len(envs)) if small else None
    acted = [_act(envs, agent, host) for _ in range(steps)]
    rows = _join(acted, agent)
    return Rollout(*(field.unflatten(0, (steps, len(envs))) for field in rows))


@torch.no_grad()
def collect_episodes(envs: EnvBatch, agent: ActorCritic) -> Rollout:
    """One whole episode from every env, laid end to end: [T, ...], with no env axis."""
    host = HostPolicy(agent.actor) if HostPolicy.suits(agent, len(envs)) else None
    running = np.arange(len(envs))
    acted, owners = [], []
    while len(running):
        acted.append(_act(envs, agent, host, running.tolist()))
        owners.append(running)
        *_, terminated, truncated = acted[-1]
        running = running[~(terminated | truncated)]
    by_episode = torch.tensor(np.concatenate(owners).argsort(kind="stable"), device=agent.device)
    return _join(acted, agent).select(by_episode)


def _act(
    envs: EnvBatch, agent: ActorCritic, host: HostPolicy | None, which: list[int] | None = None
) -> tuple[Any, ...]:
    """One step: a `Rollout`'s fields but `log_prob`, each a tensor or an array."""
    raw = envs.obs if which is None else envs.obs[which]
    obs: Any = agent.normalized(raw, learn=True) if host else agent.prepare(raw, learn=True)
    action = (host or agent).sample(obs)
    step = envs.step(agent.to_env(action), which)
    # Normalised now, by the statistics that `obs` got, so that V(next_obs) - V(obs) is fair.
    next_obs = agent.normalizer(step.next_obs)
    return obs, action, step.reward, next_obs, step.terminated, step.truncated


def _join(acted: list[tuple[Any, ...]], agent: ActorCritic) -> Rollout:
    device = agent.device
    obs, action, *rest = (
        torch.cat(column) if isinstance(column[0], Tensor) else onto(device, np.concatenate(column))
        for column in zip(*acted, strict=True)
    )
    log_prob = agent.actor(obs).log_prob(action)  # the weights are still those that acted
    return Rollout(obs, action, log_prob, *rest)
