"""A small network's weights as NumPy arrays, to act with.

On a few rows, a call into torch takes far longer than its arithmetic, and crowds the envs' code
out of the processor's caches.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlcourse.core.agent import ActorCritic, Agent
from rlcourse.core.devices import as_array, onto
from rlcourse.core.networks import Actor, Layers, hooked
from rlcourse.core.q_networks import QNetwork

MAX_PRODUCT = 1 << 18  # multiplications in a layer; above this, NumPy's BLAS starts threads


class HostPolicy:
    """`ActorCritic.sample`, for arrays. Its random numbers are torch's, so one seed rules both.

    It copies the weights, and lasts for one rollout. So no env step waits for a GPU.

    Args:
        rows: How many actions are sure to be asked for. Their noise is drawn in one call.
    """

    def __init__(self, actor: Actor, rows: int = 0) -> None:
        linears: list[Any] = list(actor.net)[::2]
        self._layers = [(as_array(x.weight).T.copy(), as_array(x.bias).copy()) for x in linears]
        self._std = None if actor.log_std is None else np.exp(as_array(actor.log_std))
        self._noise = self._draw(rows)
        self._watched = actor.net if _calls_are_watched() else None

    @staticmethod
    def suits(agent: Agent, envs: int) -> bool:
        """Whether the policy is a small tanh network with no hooks and no changes."""
        actor = agent.actor if type(agent) is ActorCritic else None
        return type(actor) is Actor and _small_and_plain(actor.net, nn.Tanh, envs)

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


class HostQ:
    """`network`, for the arrays of `envs` envs. A small one on the CPU is computed in NumPy.

    The arrays share the weights' memory, so they follow every gradient step.
    """

    def __init__(self, network: QNetwork, envs: int) -> None:
        self._network, self._weights = network, list(network.parameters())
        self._hooks = [  # torch's own tables, so that a hook added later shows too
            table for x in network.modules() for table in (x._forward_pre_hooks, x._forward_hooks)
        ]
        self._device = self._weights[0].device
        small = _small_and_plain(network.net, nn.ReLU, envs)
        self._suits = small and self._device.type == "cpu" and not _calls_are_watched()
        self._places: list[int] = []
        self._layers: list[tuple[np.ndarray, np.ndarray]] = []

    def __call__(self, obs: np.ndarray) -> Tensor:
        """Normalised obs [N, obs_dim] -> q [N, A], which is not for learning from."""
        if not self._suits or any(self._hooks):
            return self._network(onto(self._device, obs))
        # A learner's rule may assign to `.data`, which moves a weight to other memory.
        if (places := list(map(Tensor.data_ptr, self._weights))) != self._places:
            arrays, self._places = [as_array(weight).T for weight in self._weights], places
            self._layers = list(zip(arrays[::2], arrays[1::2], strict=True))
        out = obs
        for depth, (weight, bias) in enumerate(self._layers):
            out = (np.maximum(out, 0) if depth else out).dot(weight) + bias
        return self._network.values(torch.from_numpy(out))


def _small_and_plain(net: nn.Module, activation: type[nn.Module], envs: int) -> bool:
    """Whether it is linear layers with this activation between them, and has no hooks."""
    if type(net) is not Layers:
        return False
    kinds = [nn.Linear, activation] * (len(net) // 2) + [nn.Linear]
    if [type(layer) for layer in net] != kinds or any(map(hooked, (net, *net))):
        return False
    linears: list[Any] = list(net)[::2]
    return all(x.bias is not None and envs * x.weight.numel() <= MAX_PRODUCT for x in linears)


def _calls_are_watched() -> bool:
    """The doctor wraps a module's call, to learn what a network is shown."""
    return hasattr(nn.Module.__call__, "__wrapped__")
