"""A new navigation agent, which may start from the shared layers of a saved run."""

from typing import Any

from rlcourse.core.errors import UsageError
from rlcourse.navigation.agent import NavAgent
from rlcourse.navigation.settings import MAX_SIDE, MIN_SIDE, NavSettings
from rlcourse.runs.run import Run


def new_navigator(config: NavSettings, *args: Any, **options: Any) -> NavAgent:
    """`NavAgent(*args, **options)`, after `start_from` and `freeze`. Its heads are always new."""
    agent = NavAgent(*args, **options)
    if agent.picture and not all(MIN_SIDE <= side <= MAX_SIDE for side in agent.picture[:2]):
        raise UsageError(
            f"The scenes' pictures are {_sees(agent)}, and training takes {MIN_SIDE} to {MAX_SIDE} "
            "a side. Set picture_size, to 60 80 for instance."
        )
    if config.start_from:
        source = Run.load(config.start_from).agent
        if not isinstance(source, NavAgent):
            raise UsageError(f"{config.start_from} is no navigation run. Give one as start_from.")
        if source.picture != agent.picture:
            raise UsageError(
                f"{config.start_from} sees {_sees(source)}, and this run {_sees(agent)}. "
                "Use the same pixels and picture_size."
            )
        widths = [(a.features, *a.spec["hidden"][:2]) for a in (source, agent)]
        if widths[0] != widths[1]:
            raise UsageError(
                f"The features and shared layers of {config.start_from} are {widths[0]} wide, and "
                f"this run's {widths[1]}. Use the same hidden, and the same kind of scene."
            )
        agent.trunk.load_state_dict(source.trunk.state_dict())
    agent.trunk.requires_grad_(not config.freeze)
    return agent


def _sees(agent: NavAgent) -> str:
    return "{} x {} pixels".format(*agent.picture) if agent.picture else "fixed features"
