"""Generative adversarial imitation (Ho and Ermon, 2016, arXiv:1606.03476), Wasserstein style.

A critic D learns to score the expert's state-action pairs above the agent's, by minimising

    mean D(agent) - mean D(expert),   with its weights clipped to [-c, c],

and PPO learns from its standardised score as the reward. In code D is the `discriminator`, because
`agent.critic` is PPO's value network.

Each worker (gail_worker.py) copies the global agent and critic, plays, and trains both copies. What
it changed is added to the global weights. None waits, so with several, a seed does not fix the run.
"""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn

from rlcourse.algos.gail_worker import Steps, worker
from rlcourse.algos.ppo import clipped_loss
from rlcourse.core.agent import ActorCritic
from rlcourse.imitation.discriminators import new_discriminator
from rlcourse.core.errors import UsageError
from rlcourse.core.events import Merged, Observer
from rlcourse.navigation.settings import NAVIGATION, NavSettings
from rlcourse.core.returns import gae, same_shape, squared_error, standardize
from rlcourse.core.rollouts import Rollout, collect_steps
from rlcourse.core.settings import setting
from rlcourse.parallel.gradients import load_weights, named_weights
from rlcourse.parallel.replica import Outpost
from rlcourse.parallel.workers import MAX_WORKERS, start_workers
from rlcourse.imitation.demonstrations import Demonstrations
from rlcourse.imitation.experts import find_demonstrations
from rlcourse.runs.run import Run
from rlcourse.runs.training import Training
from rlcourse.navigation.transfer import new_navigator

__all__ = [
    "Config",
    "clip_weights",
    "gradient_penalty",
    "imitation_reward",
    "logistic_loss",
    "merge_changes",
    "train",
    "wasserstein_loss",
]

Weights = Mapping[str, np.ndarray]


@dataclass(frozen=True, kw_only=True)
class Config(NavSettings):
    expert: str = setting("", "A saved run or a demonstrations file. Navigation has the oracle.")
    critic: Literal["wasserstein", "clipping", "gradient-penalty", "logistic", "constant"] = (
        setting("wasserstein", "Or clipping, gradient-penalty, logistic, or the control: constant.")
    )
    critic_width: int = setting(64, "Of its two hidden layers.", at_least=1, at_most=4096)
    critic_steps: int = setting(3, "Its gradient steps on each rollout.", at_least=1)
    critic_learning_rate: float = setting(1e-2, "Its first step size.", above=0)
    weight_clip: float = setting(1.0, "Its largest weight (wasserstein, clipping).", above=0)
    score_penalty: float = setting(0.5, "Weight of the squared score (wasserstein).", at_least=0)
    slope_penalty: float = setting(10.0, "Weight of the penalty (gradient-penalty).", at_least=0)
    task_weight: float = setting(0.0, "Weight of the task's reward. 0 only imitates.", at_least=0)
    see_endings: bool = setting(False, "Tell the learner where episodes end.")

    workers: int = setting(2, "Workers, each with num_envs envs.", at_least=1, at_most=MAX_WORKERS)
    backend: Literal["local", "threads"] = setting(
        "local", "Where several workers run: local (processes) or threads."
    )
    hidden: tuple[int, ...] = setting((64, 64), "The agent's widths.", at_least=1, at_most=4096)
    normalize_obs: bool = setting(True, "Standardise observations by running statistics.")
    gamma: float = setting(0.9, "Discount.", at_least=0, at_most=1)
    num_envs: int = setting(16, "Copies of the env, stepped together.", at_least=1, at_most=4096)
    rollout_steps: int = setting(16, "Steps of each env in a rollout.", at_least=1, at_most=100_000)
    epochs: int = setting(1, "PPO's passes over each rollout.", at_least=1)
    minibatch_size: int = setting(256, "Transitions in a step of PPO.", at_least=1)
    learning_rate: float = setting(3e-3, "The agent's first step size.", above=0)
    anneal: bool = setting(True, "Lower the learning rates to 0, by the steps of all workers.")
    lam: float = setting(0.8, "GAE's lambda.", at_least=0, at_most=1)
    clip: float = setting(0.2, "How far from 1 a ratio still earns anything.", above=0)
    entropy_weight: float = setting(0.1, "Weight of the entropy bonus.", at_least=0)
    max_grad_norm: float = setting(0.5, "The agent's longest gradient.", above=0)

    PRESETS: ClassVar[dict[str, dict[str, Any]]] = {
        NAVIGATION: {
            "steps": 400_000,
            "hidden": (128, 128, 128),
            "normalize_obs": False,
            "critic_width": 128,
            "critic_steps": 1,
            "critic_learning_rate": 0.0015,
            "weight_clip": 0.2,
            "gamma": 0.2,  # the critic judges each step at once, so there is little to wait for
            "lam": 0.5,
            "num_envs": 64,
            "rollout_steps": 4,
            "learning_rate": 0.002,
            "entropy_weight": 0.2,
        },
        "CartPole-v1": {"steps": 60_000, "hidden": (32, 32), "learning_rate": 0.01},
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.navigates and (self.start_from or self.freeze or self.pixels):
            raise UsageError("pixels, start_from and freeze are for navigation. Leave them out.")

    @property
    def clips(self) -> bool:
        return self.critic in ("wasserstein", "clipping")


def wasserstein_loss(expert_score: Tensor, agent_score: Tensor) -> Tensor:
    """Minus the gap between the mean scores. [E], [B] -> scalar."""
    return agent_score.mean() - expert_score.mean()


def logistic_loss(expert_score: Tensor, agent_score: Tensor) -> Tensor:
    """The cross-entropy of a classifier whose score is the log-odds of "expert"."""
    softplus = nn.functional.softplus
    return softplus(-expert_score).mean() + softplus(agent_score).mean()


@torch.no_grad()
def clip_weights(discriminator: nn.Module, limit: float) -> None:
    """Clamp every parameter to [-limit, limit], in place. That bounds the score's slope."""
    for parameter in discriminator.parameters():
        parameter.clamp_(-limit, limit)


def gradient_penalty(
    discriminator: Callable[[Tensor], Tensor], expert: Tensor, agent: Tensor, share: Tensor
) -> Tensor:
    """mean (|slope| - 1)^2, at points between the pairs [B, D]. `share` [B] is the expert's."""
    between = torch.lerp(agent, expert, share[:, None]).requires_grad_()
    (slope,) = torch.autograd.grad(discriminator(between).sum(), between, create_graph=True)
    return (slope.norm(dim=1) - 1).square().mean()


def imitation_reward(score: Tensor, task_reward: Tensor, task_weight: float) -> Tensor:
    """The standardised score, plus the weighted task reward. All are [T, N].

    The Wasserstein loss leaves the score's offset to chance, and the clip sets its scale.
    """
    same_shape(score=score, task_reward=task_reward)
    return standardize(score.detach()) + task_weight * task_reward


def merge_changes(current: Weights, before: Weights, after: Weights) -> Weights:
    """The global weights, moved as a worker moved its copy. Others may have moved them since."""
    return {name: weight + (after[name] - before[name]) for name, weight in current.items()}


def train(
    config: Config,
    *,
    demonstrations: Demonstrations | None = None,
    critic_loss: Callable[..., Tensor] | None = None,
    clip_critic: Callable[..., None] = clip_weights,
    penalty: Callable[..., Tensor] = gradient_penalty,
    reward: Callable[..., Tensor] = imitation_reward,
    merge: Callable[..., Weights] = merge_changes,
    policy_loss: Callable[..., Tensor] = clipped_loss,
    value_loss: Callable[..., Tensor] = squared_error,
    advantages: Callable[..., Tensor] = gae,
    collect: Callable[..., Rollout] = collect_steps,
    observe: Observer | None = None,
    progress: bool = True,
) -> Run:
    """Train with GAIL. Each rule can be swapped for a function that takes the same arguments.

    `demonstrations` stands in for the setting `expert`. `observe` hears of every merge, and of the
    PPO steps of a lone worker, which is always a thread.
    """
    usual_loss = logistic_loss if config.critic == "logistic" else wasserstein_loss
    steps = Steps(
        config, critic_loss or usual_loss, clip_critic, penalty, reward,
        policy_loss, value_loss, advantages, collect,
    )  # fmt: skip
    kind: Any = partial(new_navigator, config) if config.navigates else ActorCritic
    backend, inside = ("threads", observe) if config.workers == 1 else (config.backend, None)
    with Training("gail", config, progress, kind) as training:
        agent = training.agent
        examples = find_demonstrations(config.expert, demonstrations, config, agent, training.envs)
        if config.navigates:
            agent.mixes_scenes = True
        discriminator = new_discriminator(agent, config.critic_width)
        if config.clips:
            clip_critic(discriminator, config.weight_clip)
        both = nn.ModuleDict({"agent": agent, "discriminator": discriminator})
        outpost = Outpost(config, agent, str(agent.device))
        work = partial(worker, steps, outpost, discriminator, examples, inside)

        with start_workers(backend, config.workers, work) as workers:
            given: dict[int, Weights] = {}  # what each busy worker started from
            for share_left in training.updates():
                for idle in set(range(config.workers)) - given.keys():
                    given[idle], share = named_weights(both), share_left if config.anneal else 1.0
                    workers.ask(idle, (given[idle], copy.copy(agent.normalizer), share))
                number, (news, after, rows) = workers.answer()
                news.tell(training)
                training.log(*rows)
                load_weights(both, merge(named_weights(both), given.pop(number), after))
                if config.clips:  # two changes within the limit can add up to one past it
                    clip_critic(discriminator, config.weight_clip)
                if observe:
                    observe(Merged(number, agent, discriminator))
    return training.run()
