"""An agent or a team as named arrays, and back."""

import pkgutil
from typing import Any

import numpy as np
import torch
from torch import nn

from rlcourse.core.agent import Agent
from rlcourse.core.normalizer import RunningNormalizer
from rlcourse.core.spaces import rebuild_space

# By the "kind" in run.json: the agent's class, and that of its run. Imported only when needed.
KINDS = {
    "actor-critic": ("rlcourse.core.networks:ActorCritic", "rlcourse.runs.run:Run"),
    "q": ("rlcourse.core.q_networks:QAgent", "rlcourse.runs.run:Run"),
    "deterministic": ("rlcourse.core.q_networks:DeterministicAgent", "rlcourse.runs.run:Run"),
    "soft": ("rlcourse.core.q_networks:SoftAgent", "rlcourse.runs.run:Run"),
    "independent-team": ("rlcourse.teams.agents:IndependentTeam", "rlcourse.teams.runs:TeamRun"),
    "central-team": ("rlcourse.teams.agents:CentralTeam", "rlcourse.teams.runs:TeamRun"),
    "navigation": ("rlcourse.navigation.agent:NavAgent", "rlcourse.navigation.runs:NavRun"),
}
_SPACES = ("observation_space", "action_space")


def to_arrays(agent: nn.Module) -> dict[str, np.ndarray]:
    """The weights and the normalisers' statistics, by name."""
    arrays = {name: t.cpu().contiguous().numpy() for name, t in agent.state_dict().items()}
    for path, normalizer in _normalizers(agent).items():
        arrays |= {f"{path}.{name}": np.array(value) for name, value in vars(normalizer).items()}
    return arrays


def rebuild(spec: dict[str, Any], arrays: dict[str, np.ndarray]) -> nn.Module:
    """The agent, on the CPU. Raises if the arrays do not fit the spec."""
    options = {**spec, "hidden": tuple(spec["hidden"])}
    kind = pkgutil.resolve_name(KINDS[options.pop("kind")][0])
    names = options.pop("names", None)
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


def _normalizers(agent: nn.Module) -> dict[str, RunningNormalizer]:
    return {
        f"{path}.normalizer".lstrip("."): module.normalizer
        for path, module in agent.named_modules()
        if isinstance(module, Agent)
    }
