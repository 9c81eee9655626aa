"""Independent Q-learners (Tan, 1993): each agent runs DQN, and takes the others for scenery.

Each has a network, a target, an optimizer and a replay of its own. But the scenery learns. So an
agent's Q is an average over what the others did while its replay was being filled, which may be
nothing like what they do now.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from rlcourse.algos import dqn
from rlcourse.core.events import Observer
from rlcourse.core.optim import adam, clipped_gradient_step, set_learning_rate
from rlcourse.core.replay import AgentTransitions, Replay, Transitions, prepared
from rlcourse.core.returns import TargetRule, ValueLoss, one_step_target, squared_error
from rlcourse.core.settings import EnvSource
from rlcourse.core.targets import Schedule, TargetUpdate, frozen_copy, update_target
from rlcourse.runs.run import Run
from rlcourse.teams.agents import CollectTeamStep, IndependentTeam, collect_team_step
from rlcourse.teams.runs import TeamTraining
from rlcourse.teams.settings import TEAM_ENV, TeamSettings

__all__ = ["Config", "own_transitions", "train"]


@dataclass(frozen=True, kw_only=True)
class Config(dqn.QSettings, TeamSettings):
    env: EnvSource = TEAM_ENV

    PRESETS: ClassVar[dict[str, dict[str, Any]]] = {
        env: {
            "steps": steps,
            "num_envs": 8,
            "learn_every": 1,
            "hidden": (64, 64),
            "batch_size": 256,
            "learning_rate": 0.003,
            "anneal": True,
            "gamma": 0.9,
            "tau": 0.1,
            "dueling": True,
            "target_every": 1,
        }
        for env, steps in {
            "mpe/simple_speaker_listener-v4": 40_000,
            "mpe/simple_spread-v4": 64_000,
        }.items()
    }


def own_transitions(rows: AgentTransitions) -> Transitions:
    """The rows in which the agent acted. To leave the task is to terminate."""
    fields = rows.obs, rows.action, rows.reward, rows.next_obs, ~rows.next_present
    index = rows.present.nonzero().squeeze(1)  # a mask would wait for a GPU once for each field
    return Transitions(*(field[index] for field in fields))


def train(
    config: Config,
    *,
    explore: Callable[[Tensor, float], Tensor] = dqn.epsilon_greedy,
    prediction: Callable[[Tensor, Tensor], Tensor] = dqn.taken_value,
    next_values: Callable[[Tensor, Tensor], Tensor] = dqn.best_value,
    targets: TargetRule = one_step_target,
    value_loss: ValueLoss = squared_error,
    update_targets: TargetUpdate = update_target,
    collect: CollectTeamStep = collect_team_step,
    make_replay: Callable[[int], Replay[Transitions]] = Replay,
    observe: Observer | None = None,
    progress: bool = True,
) -> Run:
    """Train a Q-learner for each agent. The rules are DQN's, and can be swapped in the same way."""
    with TeamTraining("iql", config, progress, IndependentTeam, dueling=config.dueling) as training:
        team, envs = training.agent, training.envs
        target = frozen_copy(team)
        optimizers = [adam(agent, config.learning_rate) for agent in team.agents]
        replays = [make_replay(config.capacity) for _ in team.agents]
        schedule = Schedule(config, observe)
        training.keep(*optimizers, target, *replays, schedule)

        for share_left in training.updates():
            if config.anneal:
                for optimizer in optimizers:
                    set_learning_rate(optimizer, config.learning_rate * share_left)

            for _ in range(config.learn_every):
                decay_steps = config.explore_share * config.steps
                epsilon = dqn.epsilon_at(envs.steps, config.epsilon, decay_steps)
                epsilon = 1.0 if schedule.warming_up(envs.steps) else epsilon
                with torch.no_grad():
                    seen = zip(team.agents, team.prepare(envs), strict=True)
                    actions = [explore(agent.q(obs), epsilon) for agent, obs in seen]
                for replay, rows in zip(replays, collect(envs, team, actions), strict=True):
                    replay.add(own_transitions(rows))

            for _ in schedule.gradient_steps(envs.steps, max(map(len, replays))):
                step: dict[str, Tensor] = {}
                for k, agent in enumerate(team.agents):
                    if len(replays[k]) < config.batch_size:  # it has seldom been there
                        continue
                    batch = prepared(replays[k].sample(config.batch_size), agent)
                    with torch.no_grad():
                        target_q = target.agents[k].q(batch.next_obs)
                        chooser_q = agent.q(batch.next_obs) if config.double else target_q
                        next_value = next_values(target_q, chooser_q)
                        y = targets(batch.reward, next_value, batch.terminated, config.gamma)
                    q = prediction(agent.q(batch.obs), batch.action)
                    loss = value_loss(q, y)
                    clipped_gradient_step(optimizers[k], loss, config.max_grad_norm)
                    step |= {f"value_loss_{k}": loss, f"q_{k}": q}

                schedule.move_targets(update_targets, source=team, target=target)
                training.log_step(**step)
    return training.run()
