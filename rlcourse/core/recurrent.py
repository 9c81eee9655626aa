"""An agent with a memory, for tasks in which one observation does not tell the state."""

from typing import Any, NamedTuple

import torch
from gymnasium import Space
from torch import Tensor, nn

from rlcourse._system.errors import UsageError
from rlcourse.core.agent import Memory
from rlcourse.core.encoders import front
from rlcourse.core.env_batch import EnvBatch
from rlcourse.core.networks import Critic, PolicyAgent, new_actor
from rlcourse.core.rollouts import Rollout


class RecurrentAgent(PolicyAgent):
    """An LSTM sums up the episode so far. The actor and the critic see that, and the observation.

    A `state` [N, 2 H] is the LSTM's h and c side by side. It is zero at an episode's start.
    """

    KIND = "recurrent"

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        hidden: tuple[int, ...],
        normalize_obs: bool,
        value_scale: float,
        lstm_size: int,
        **options: Any,
    ) -> None:
        options |= {"hidden": hidden, "value_scale": value_scale, "lstm_size": lstm_size}
        super().__init__(observation_space, action_space, normalize_obs, **options)
        layers, (features,) = front([self.obs_dim], self.encoder)
        self.front, self.lstm = nn.Sequential(*layers), nn.LSTMCell(features, lstm_size)
        self.memory_dim = 2 * lstm_size
        self.actor = new_actor(self, lstm_size + features, hidden, None)
        self.critic = Critic(lstm_size + features, hidden, value_scale)

    def unroll(self, obs: Tensor, state: Tensor, ended: Tensor) -> Tensor:
        """obs [T, N, obs_dim], state [N, 2 H] -> what the heads take [T, N, F].

        After a step that `ended` [T, N] an episode, the state is zero again.
        """
        features, carry = self.front(obs), (~ended).unsqueeze(-1).float()
        h, c = state.chunk(2, dim=-1)
        outputs = []
        for x, keep in zip(features, carry, strict=True):
            h, c = self.lstm(x, (h, c))
            outputs.append(h)
            h, c = h * keep, c * keep
        return torch.cat([torch.stack(outputs), features], dim=-1)

    def step(self, obs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """One step within an episode: obs [N, obs_dim] -> [N, F], and the next state."""
        features = self.front(obs)
        h, c = self.lstm(features, state.chunk(2, dim=-1))
        return torch.cat([h, features], dim=-1), torch.cat([h, c], dim=-1)

    def recall(self, obs: Tensor, memory: Memory | None) -> Tensor:
        if memory is None:
            raise UsageError(
                "This agent remembers. Begin each episode with memory = {}, and give it at every "
                "step, as in run.act(obs, memory=memory)."
            )
        state = memory["state"] if memory else obs.new_zeros(len(obs), self.memory_dim)
        seen, memory["state"] = self.step(obs, state)
        return seen


class Sequences(NamedTuple):
    """T steps of N envs, in order. In `rollout`, `obs` and `next_obs` are what the heads saw."""

    obs: Tensor  # [T, N, obs_dim]
    first_state: Tensor  # [N, 2 H]
    rollout: Rollout
    last_state: Tensor  # [N, 2 H], from which the next ones go on


@torch.no_grad()
def collect_sequences(
    envs: EnvBatch, agent: RecurrentAgent, steps: int, state: Tensor
) -> Sequences:
    """`steps` steps of every env, from the LSTM's `state`."""
    first_state, rows = state, []
    for _ in range(steps):
        obs = agent.prepare(envs.obs, learn=True)
        seen, state = agent.step(obs, state)
        action = agent.sample(seen)
        step = envs.step(agent.to_env(action))
        # A final observation is valued with its own episode's memory, so before the reset.
        next_seen, _ = agent.step(agent.prepare(step.next_obs), state)
        reward, terminated, truncated = (torch.as_tensor(x, device=obs.device) for x in step[1:])
        state = state * ~(terminated | truncated).unsqueeze(-1)
        rows.append((obs, seen, action, reward, next_seen, terminated, truncated))
    obs, seen, action, reward, next_seen, terminated, truncated = map(
        torch.stack, zip(*rows, strict=True)
    )
    log_prob, valid = agent.actor(seen).log_prob(action), torch.ones_like(terminated)
    rollout = Rollout(seen, action, log_prob, reward, next_seen, terminated, truncated, valid)
    return Sequences(obs, first_state, rollout, state)
