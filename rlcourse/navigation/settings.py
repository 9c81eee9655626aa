"""The settings that describe a navigation task. The env takes them too, as keywords."""

from dataclasses import dataclass
from pathlib import Path

from rlcourse._system.errors import UsageError
from rlcourse.core.settings import EnvSource, Settings, setting
from rlcourse.envs.ids import NAVIGATION

HISTORY = 4  # the frames in an observation
MIN_SIDE, MAX_SIDE = 8, 128  # of the pictures that an agent trains on


@dataclass(frozen=True, kw_only=True)
class NavSettings(Settings):
    """The task depends on `scene_seed` and not on `seed`, so that seeds can be compared."""

    ACTIONS = ("discrete", "bounded", "unbounded")
    ENVS = "navigation"

    env: EnvSource = setting(NAVIGATION, "The navigation env's id.")
    action_masks: bool = setting(False, "Not for navigation or imitation.")
    hidden: tuple[int, ...] = setting(
        (128, 128, 128), "Widths of the siamese, fusion and scene layers.", at_least=1, at_most=4096
    )
    normalize_obs: bool = setting(False, "Not for navigation, whose features come scaled.")

    scenes: int = setting(4, "Generated scenes.", at_least=1, at_most=64)
    room_size: int = setting(6, "Cells along a generated room's side.", at_least=3, at_most=16)
    scene_seed: int = setting(
        0, "The first scene's seed. It picks the targets too.", at_least=0, at_most=2**31
    )
    dumps: str = setting("", "A scene dump (.h5) or a folder of them, instead of generated scenes.")
    targets: int = setting(5, "Targets to train on, in each scene.", at_least=1)
    held_out: int = setting(10, "Targets never trained on, in each scene.", at_least=0)
    target_states: tuple[int, ...] = setting(
        (), "Your own choice of targets: `targets` state ids for each scene in turn.", at_least=0
    )
    max_steps: int = setting(100, "An episode fails after this many.", at_least=1, at_most=10_000)
    goal_reward: float = setting(1.0, "For the step that arrives.")
    collision_reward: float = setting(-0.01, "For a step into a wall or furniture.")
    step_reward: float = setting(-0.01, "For any other step.")
    pixels: bool = setting(False, "See pictures and learn an encoder, instead of fixed features.")
    picture_size: tuple[int, ...] = setting(
        (), "With pixels: height and width, if not the scenes' own.",
        at_least=MIN_SIDE, at_most=MAX_SIDE,
    )  # fmt: skip

    start_from: str = setting("", "A saved navigation run, whose shared layers to start from.")
    freeze: bool = setting(False, "Train only the scenes' heads, and not the shared layers.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.refuse("navigation or imitation", "action_masks")
        if not self.navigates:
            return
        self.refuse(
            "navigation, which has settings of its own", "env_kwargs", "wrappers", "network"
        )
        if self.dumps:  # so that a saved run finds its scenes from any folder
            object.__setattr__(self, "dumps", str(Path(self.dumps).expanduser().absolute()))
        if len(self.hidden) != 3:
            raise UsageError("hidden must be three widths: the siamese, fusion and scene layers'.")
        if self.picture_size and not (self.pixels and len(self.picture_size) == 2):
            raise UsageError("picture_size must be a height and a width, and needs pixels.")
        if self.normalize_obs:
            raise UsageError("normalize_obs would scale view and goal apart. Leave it off.")

    @property
    def navigates(self) -> bool:
        return self.env == NAVIGATION

    def require_navigation(self, algo: str) -> None:
        if not self.navigates:
            raise UsageError(f"{algo} trains on {NAVIGATION} alone. For other scenes, set dumps.")


TASK_FIELDS = (
    *("scenes", "room_size", "scene_seed", "dumps", "targets", "held_out", "target_states"),
    *("max_steps", "goal_reward", "collision_reward", "step_reward", "pixels", "picture_size"),
)
