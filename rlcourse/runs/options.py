"""What `rlcourse.train` asks of a run beyond its settings. It passes the algorithm by."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from rlcourse.core.events import Observer
from rlcourse.runs.run import Run
from rlcourse.runs.tables import Table


@dataclass(frozen=True)
class Options:
    """The `Training` that starts within `applied()` takes these.

    Attributes:
        folder: Where the run is kept as it trains.
        resumed: The run that is there already.
        observers: Who hears of its `Progress`.
        instruments: Tables to store with it, by name.
        rules: The names of the swapped rules, which resuming will need again.
    """

    folder: Path | None = None
    resumed: Run | None = None
    observers: Sequence[Observer] = ()
    instruments: Mapping[str, Callable[[], Table]] = field(default_factory=dict)
    rules: Sequence[str] = ()
    tensorboard: bool = False

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        token = _waiting.set([self])
        try:
            yield
        finally:
            _waiting.reset(token)


_waiting: ContextVar[list[Options]] = ContextVar("options")


def take_options() -> Options:
    """Once only: a rule or an observer may train something of its own."""
    waiting = _waiting.get([])
    return waiting.pop() if waiting else Options()
