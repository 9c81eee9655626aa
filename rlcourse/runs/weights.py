"""An agent or a team as named arrays, and back."""

from typing import Any

import numpy as np
import torch

from rlcourse.core.agent import ActorCritic, Agent
from rlcourse.navigation.agent import NavAgent
from rlcourse.core.normalizer import RunningNormalizer
from rlcourse.core.q_agents import DeterministicAgent, QAgent, SoftAgent
from rlcourse.core.spaces import rebuild_space
from rlcourse.teams.agents import CentralTeam, IndependentTeam, Team

_KINDS: dict[str, Any] = {
    kind.KIND: kind
    for kind in (
        *(ActorCritic, QAgent, DeterministicAgent, SoftAgent),
        *(IndependentTeam, CentralTeam, NavAgent),
    )
}
_SPACES = ("observation_space", "action_space")


def to_arrays(agent: Agent | Team) -> dict[str, np.ndarray]:
    """The weights and the normalisers' statistics, by name."""
    arrays = {name: t.cpu().contiguous().numpy() for name, t in agent.state_dict().items()}
    for path, normalizer in _normalizers(agent).items():
        arrays |= {f"{path}.{name}": np.array(value) for name, value in vars(normalizer).items()}
    return arrays


def rebuild(spec: dict[str, Any], arrays: dict[str, np.ndarray]) -> Agent | Team:
    """The agent, on the CPU. Raises if the arrays do not fit the spec."""
    options = {**spec, "hidden": tuple(spec["hidden"])}
    kind, names = _KINDS[options.pop("kind")], options.pop("names", None)
    for key in _SPACES:
        if names is None:
            options[key] = rebuild_space(spec[key])
        else:
            options[key] = dict(zip(names, map(rebuild_space, spec[key]), strict=True))
    with torch.device("meta"):  # nothing is allocated there, and no random number is drawn
        agent = kind(**options)
    weights = {name: torch.tensor(arrays[name], device="cpu") for name in agent.state_dict()}
    agent.load_state_dict(weights, assign=True)
    for path, normalizer in _normalizers(agent).items():
        normalizer.count = arrays[f"{path}.count"].item()
        normalizer.mean, normalizer.var = arrays[f"{path}.mean"], arrays[f"{path}.var"]
    return agent


def _normalizers(agent: Agent | Team) -> dict[str, RunningNormalizer]:
    return {
        f"{path}.normalizer".lstrip("."): module.normalizer
        for path, module in agent.named_modules()
        if isinstance(module, Agent)
    }
