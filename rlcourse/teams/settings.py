"""The settings of the algorithms that train several agents, and the names of their tasks."""

import re
from dataclasses import dataclass

from rlcourse.core.schedule import ReplaySettings
from rlcourse.core.settings import EnvSource, setting

TEAM_ENV = setting(
    "mpe/simple_speaker_listener-v4", "A PettingZoo id (from Python, also a factory)."
)


@dataclass(frozen=True, kw_only=True)
class TeamSettings(ReplaySettings):
    """A step is one step of the whole team, and a return is the mean over its agents."""

    env: EnvSource = TEAM_ENV

    def __post_init__(self) -> None:
        if isinstance(self.env, str):
            object.__setattr__(self, "env", team_id(self.env))
        super().__post_init__()


def team_id(name: str) -> str:
    """The registry's id for an mpe2 task, which people know by its module: `simple_spread_v4`."""
    task = r"(?:mpe2?[/.:])?(simple\w*|collect_treasure)[-_]v(\d+)(\+continuous)?"
    return re.sub(f"(?i)^{task}$", lambda match: match.expand(r"mpe/\1-v\2\3").lower(), name)
