"""One cycle of a GAIL worker: copy the global networks, play, fit the critic, and run PPO."""

import contextlib
import copy
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor, nn

from rlcourse.algos.ppo import minibatch_indices
from rlcourse.imitation.discriminators import Discriminator
from rlcourse.core.events import Compared, Observer, Synced
from rlcourse.core.networks import frozen_copy
from rlcourse.core.optim import descend, minimize, set_learning_rate
from rlcourse.core.returns import advantages_and_targets
from rlcourse.core.rollouts import Rollout
from rlcourse.parallel.gradients import load_weights, named_weights
from rlcourse.parallel.replica import Outpost
from rlcourse.imitation.demonstrations import Demonstrations
from rlcourse.imitation.experts import expert_batches, from_env

if TYPE_CHECKING:
    from rlcourse.algos.gail import Config

Figures = dict[str, Tensor]  # scalars, which stay on the device until the cycle ends


class Steps(NamedTuple):
    """The settings and the rules, and what a worker does with them to its own networks."""

    config: "Config"
    critic_loss: Callable[..., Tensor]
    clip_critic: Callable[..., None]
    penalty: Callable[..., Tensor]
    reward: Callable[..., Tensor]
    policy_loss: Callable[..., Tensor]
    value_loss: Callable[..., Tensor]
    advantages: Callable[..., Tensor]
    collect: Callable[..., Rollout]

    def fit_critic(
        self, discriminator: nn.Module, optimizer: Any, expert: Tensor, agent: Tensor
    ) -> Figures:
        """One gradient step on the pairs [B, D] of each side."""
        config, scores = self.config, discriminator(torch.cat([expert, agent]))
        expert_score, agent_score = scores.split([len(expert), len(agent)])
        loss = self.critic_loss(expert_score, agent_score)
        if config.critic == "wasserstein":
            # Without it the critic spends its weights on the pairs that are easiest to tell apart.
            loss = loss + config.score_penalty * scores.square().mean()
        if config.critic == "gradient-penalty":
            share = torch.rand(len(agent), device=agent.device)
            loss = loss + config.slope_penalty * self.penalty(discriminator, expert, agent, share)
        minimize(optimizer, loss)
        if config.clips:
            self.clip_critic(discriminator, config.weight_clip)
        gap = expert_score.mean() - agent_score.mean()
        return {"critic_loss": loss.detach(), "score_gap": gap.detach()}

    def improve(
        self, agent: Any, optimizer: Any, rollout: Rollout, observe: Observer | None
    ) -> list[Figures]:
        """PPO. The old policy is the one just copied, whose log-probabilities are in the rollout.

        The advantages are not standardised, as the reward already is. With a critic that has
        nothing to say, that would blow the value's errors up into a signal.
        """
        config, batch, rows = self.config, rollout.flatten(), []
        advantage, target = advantages_and_targets(
            rollout, agent.critic, self.advantages, config.gamma, config.lam
        )
        if observe:
            old = frozen_copy(agent)  # only for the exact KL
            observe(Synced(agent))
        for epoch in range(config.epochs):
            for index in minibatch_indices(len(target), config.minibatch_size):
                obs, old_log_prob = batch.obs[index], batch.log_prob[index]
                dist = agent.actor(obs)
                log_prob = dist.log_prob(batch.action[index])
                if observe:
                    seen = old_log_prob, log_prob, old.actor(obs), dist
                    observe(Compared(*seen, epoch=epoch, clip=config.clip))
                policy = self.policy_loss(log_prob, old_log_prob, advantage[index], config.clip)
                value = self.value_loss(agent.critic(obs), target[index])
                entropy = dist.entropy().mean()
                loss = policy + 0.5 * value - config.entropy_weight * entropy
                descend(optimizer, loss, config.max_grad_norm)
                row = {"policy_loss": policy, "value_loss": value, "entropy": entropy}
                rows.append({name: x.detach() for name, x in row.items()})
        return rows


def _rmsprop(module: nn.Module) -> torch.optim.Optimizer:
    """Adam with no momentum, which would keep each side chasing where the other used to be."""
    return torch.optim.Adam(module.parameters(), betas=(0.0, 0.99), eps=1e-5, fused=True)


def _endless(rollout: Rollout) -> Rollout:
    """Every ending as a time-out, so that the value goes on from the last observation."""
    ended = rollout.terminated | rollout.truncated
    return rollout._replace(terminated=torch.zeros_like(ended), truncated=ended)


def _read(rows: list[Figures]) -> list[dict[str, float]]:
    """As numbers. Each read waits for the device, so there is one for all of them."""
    values = iter(torch.stack([x.reshape(()) for row in rows for x in row.values()]).tolist())
    return [{name: next(values) for name in row} for row in rows]


def worker(
    steps: Steps,
    outpost: Outpost,
    discriminator: Discriminator,
    demonstrations: Demonstrations | None,
    observe: Observer | None,
    number: int,
) -> Generator[Any, Any, None]:
    """Answers the global weights with its own, after one rollout's training."""
    config = steps.config
    with contextlib.closing(outpost.open(number)) as own:
        agent, envs, seed = own.agent, own.envs, [config.seed, 5, number]
        discriminator = copy.deepcopy(discriminator).to(agent.device)
        both = nn.ModuleDict({"agent": agent, "discriminator": discriminator})
        examples = expert_batches(demonstrations, agent, envs, config.rollout_steps, seed)
        optimizer, critic_optimizer = _rmsprop(agent), _rmsprop(discriminator)
        weights, normalizer, share_left = yield
        while True:
            load_weights(both, weights)
            own.follow(normalizer)
            set_learning_rate(optimizer, config.learning_rate * share_left)
            set_learning_rate(critic_optimizer, config.critic_learning_rate * share_left)
            rollout = steps.collect(envs, agent, config.rollout_steps)

            rows, score = [], torch.ones_like(rollout.reward)
            if config.critic != "constant":
                # As the env got them. An action past its bounds would give the agent away.
                action = from_env(agent, agent.to_env(rollout.action.flatten(0, 1)))
                played = rollout.obs.flatten(0, 1), action
                for _ in range(config.critic_steps):
                    # Both anew at each step: with pixels, making the pairs is part of the critic.
                    expert, pairs = (discriminator.pairs(*x) for x in (next(examples), played))
                    rows.append(steps.fit_critic(discriminator, critic_optimizer, expert, pairs))
                with torch.no_grad():
                    score = discriminator(discriminator.pairs(*played)).view_as(score)

            reward = steps.reward(score, rollout.reward, config.task_weight)
            rollout = rollout._replace(reward=reward)
            if not config.see_endings:
                rollout = _endless(rollout)
            rows += steps.improve(agent, optimizer, rollout, observe)
            weights, normalizer, share_left = yield own.news(), named_weights(both), _read(rows)
