"""Making a PettingZoo parallel env from an id or a factory, with errors that say what to do."""

import importlib
from typing import Any

import gymnasium as gym

from rlcourse._system.errors import UsageError, first_line, unknown
from rlcourse._system.extras import install_command
from rlcourse.core.named import from_json
from rlcourse.core.settings import EnvSource
from rlcourse.envs.games import MatrixGame
from rlcourse.envs.ids import CLIMBING_GAME, team_id
from rlcourse.envs.recipes import Recipe

_ALONE = "iql and maddpg need a PettingZoo parallel env. For one agent, use dqn, td3, sac or ppo."


def make_team_env(source: EnvSource, *, render: bool = False) -> Any:
    """A new env. With `render`, an id's env draws RGB frames."""
    recipe = Recipe.of(source)
    options = from_json(recipe.arguments) | ({"render_mode": "rgb_array"} if render else {})
    env = _from_id(team_id(recipe.env), options) if isinstance(recipe.env, str) else recipe.env()
    if isinstance(env, gym.Env):
        raise UsageError(f"This is a Gymnasium env, and {_ALONE}")
    if hasattr(env, "agent_iter"):
        raise UsageError("This env's agents take turns. Make it with parallel_env() instead.")
    if not getattr(env, "possible_agents", None):
        raise UsageError(f"The env must list its possible_agents, and {type(env)} does not.")
    if len(set(map(str, env.possible_agents))) < len(env.possible_agents):
        raise UsageError("Two of the env's possible_agents have the same name. Rename one.")
    return env


def _from_id(name: str, options: dict[str, Any]) -> Any:
    if name == CLIMBING_GAME:
        if options.keys() - {"render_mode"}:
            raise UsageError(f"{name} takes no env_kwargs. Leave them out.")
        return MatrixGame()
    if name in gym.registry:
        raise UsageError(f"{name} is a Gymnasium env, and {_ALONE}")
    module, _, env_id = name.removesuffix("+continuous").rpartition(":")
    if name.endswith("+continuous"):
        options["continuous_actions"] = True
    try:
        import mpe2  # noqa: F401  (registers its tasks)
        import pettingzoo
    except ImportError as error:
        command = install_command("multi-agent")
        raise UsageError(f"The env {name!r} needs mpe2 and PettingZoo. Run: {command}") from error
    from pettingzoo.env_registry.exceptions import PettingZooRegistryError

    try:
        if module:
            importlib.import_module(module)
        if env_id not in pettingzoo.parallel_registry:
            # PettingZoo would guess a version, and the preset would be missed.
            known = sorted(pettingzoo.parallel_registry, key=lambda i: not i.startswith("mpe/"))
            raise unknown("team env", env_id, [CLIMBING_GAME, *known])
        return pettingzoo.make("parallel", env_id, **options)
    except UsageError:
        raise
    except (PettingZooRegistryError, ImportError, TypeError, ValueError) as error:
        raise UsageError(f"Cannot make env {name!r}: {first_line(error)}.") from error
