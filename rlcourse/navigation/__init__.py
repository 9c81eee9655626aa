"""Target-driven visual navigation. Importing this registers "rlcourse/Navigation-v0"."""

from rlcourse.navigation.dumps import read_scenes, write_scene
from rlcourse.navigation.env import NavigationEnv
from rlcourse.navigation.rooms import corridor, generate_scene
from rlcourse.navigation.scene import Scene, oracle
from rlcourse.navigation.scores import baselines, score
from rlcourse.navigation.tasks import Task

__all__ = [
    "NavigationEnv",
    "Scene",
    "Task",
    "baselines",
    "corridor",
    "generate_scene",
    "oracle",
    "read_scenes",
    "score",
    "write_scene",
]
