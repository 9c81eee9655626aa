"""Collecting experience with the current policy."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlcourse.core.agent import ActorCritic
from rlcourse.core.env_batch import EnvBatch, Step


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
    acted = [_act(envs, agent) for _ in range(steps)]
    rows = _join(acted, agent)
    return Rollout(*(field.unflatten(0, (steps, len(envs))) for field in rows))


@torch.no_grad()
def collect_episodes(envs: EnvBatch, agent: ActorCritic) -> Rollout:
    """One whole episode from every env, laid end to end: [T, ...], with no env axis."""
    running = np.arange(len(envs))
    acted, owners = [], []
    while len(running):
        acted.append(_act(envs, agent, running.tolist()))
        owners.append(running)
        step = acted[-1][-1]
        running = running[~(step.terminated | step.truncated)]
    by_episode = torch.tensor(np.concatenate(owners).argsort(kind="stable"), device=agent.device)
    return _join(acted, agent).select(by_episode)


def _act(
    envs: EnvBatch, agent: ActorCritic, which: list[int] | None = None
) -> tuple[Tensor, Tensor, Step]:
    obs = agent.prepare(envs.obs if which is None else envs.obs[which], learn=True)
    action = agent.sample(obs)
    step = envs.step(agent.to_env(action), which)
    # Normalised now, by the statistics that `obs` got, so that V(next_obs) - V(obs) is fair.
    step = step._replace(next_obs=agent.normalizer(step.next_obs))
    return obs, action, step


def _join(acted: list[tuple[Tensor, Tensor, Step]], agent: ActorCritic) -> Rollout:
    seen, chosen, steps = zip(*acted, strict=True)
    next_obs, reward, terminated, truncated = (
        torch.tensor(np.concatenate(column), device=agent.device)
        for column in zip(*steps, strict=True)
    )
    obs, action = torch.cat(seen), torch.cat(chosen)
    log_prob = agent.actor(obs).log_prob(action)  # the weights are still those that acted
    return Rollout(obs, action, log_prob, reward, next_obs, terminated, truncated)
