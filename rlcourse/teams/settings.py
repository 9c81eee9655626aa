"""The settings of the algorithms that train several agents, and the names of their tasks."""

from dataclasses import dataclass

from rlcourse.core.settings import EnvSource, ReplaySettings, Setting, setting
from rlcourse.envs.ids import team_id

TEAM_ENV = setting(
    "mpe/simple_speaker_listener-v4", "A PettingZoo id (from Python, also a factory)."
)


@dataclass(frozen=True, kw_only=True)
class TeamSettings(ReplaySettings):
    """A step is one step of the whole team, and a return is the mean over its agents."""

    ENVS = "team"

    env: EnvSource = TEAM_ENV

    def __post_init__(self) -> None:
        if isinstance(self.env, str):
            object.__setattr__(self, "env", team_id(self.env))
        if isinstance(self.action_masks, Setting):  # not given
            object.__setattr__(self, "action_masks", False)
        super().__post_init__()
        self.refuse("teams", "wrappers", "network", "action_masks")
