"""A small policy's present weights as NumPy arrays, to act with for one rollout.

On a few rows, a call into torch takes far longer than its arithmetic, and crowds the envs' code
out of the processor's caches. With a GPU, every step would also wait for it.
"""

from typing import Any

import numpy as np
import torch
from torch import nn

from rlcourse.core.agent import ActorCritic, Agent
from rlcourse.core.devices import as_array, onto
from rlcourse.core.networks import Actor, Layers, hooked

MAX_PRODUCT = 1 << 18  # multiplications in a layer; above this, NumPy's BLAS starts threads


class HostPolicy:
    """`ActorCritic.sample`, for arrays. Its random numbers are torch's, so one seed rules both.

    Args:
        rows: How many actions are sure to be asked for. Their noise is drawn in one call.
    """

    def __init__(self, actor: Actor, rows: int = 0) -> None:
        linears: list[Any] = list(actor.net)[::2]
        self._layers = [(as_array(x.weight).T.copy(), as_array(x.bias).copy()) for x in linears]
        self._std = None if actor.log_std is None else np.exp(as_array(actor.log_std))
        self._noise = self._draw(rows)
        # The doctor wraps that call, to learn what a network is shown.
        self._watched = actor.net if hasattr(nn.Module.__call__, "__wrapped__") else None

    @staticmethod
    def suits(agent: Agent, envs: int) -> bool:
        """Whether the policy is a small tanh network with no hooks and no changes."""
        actor = agent.actor if type(agent) is ActorCritic else None
        if type(actor) is not Actor or type(net := actor.net) is not Layers:
            return False
        kinds = [nn.Linear, nn.Tanh] * (len(net) // 2) + [nn.Linear]
        if [type(layer) for layer in net] != kinds or any(map(hooked, (net, *net))):
            return False
        linears: list[Any] = list(net)[::2]
        return all(x.bias is not None and envs * x.weight.numel() <= MAX_PRODUCT for x in linears)

    def sample(self, obs: np.ndarray) -> np.ndarray:
        """Normalised obs [N, obs_dim] -> actions, [N] or [N, act_dim]."""
        if self._watched is not None:
            self._watched(onto(next(self._watched.parameters()).device, obs))
        out = obs
        for depth, (weight, bias) in enumerate(self._layers):
            out = (np.tanh(out) if depth else out).dot(weight) + bias
        count = len(obs)
        if len(self._noise) < count:
            self._noise = self._draw(count)
        noise, self._noise = self._noise[:count], self._noise[count:]
        return (out + noise).argmax(axis=-1) if self._std is None else out + self._std * noise

    def _draw(self, rows: int) -> np.ndarray:
        """[rows, outputs]: Gumbel noise for logits, and normal noise for a Gaussian's means."""
        empty = torch.empty(rows, len(self._layers[-1][1]), dtype=torch.float32, device="cpu")
        return as_array(-empty.exponential_().log_() if self._std is None else empty.normal_())
