"""Which columns of a file hold a curve: those that its format or the user names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from rlcourse._system.errors import UsageError
from rlcourse._system.words import listed, printable
from rlcourse.runs.curves import SINCE_LAST_ROW

SB3_WINDOW = 100  # its `stats_window_size`, by default

# Columns are named here by `key`.
STEPS = """step steps timestep timesteps totalstep totalsteps totaltimesteps timetotaltimesteps
    globalstep envstep envsteps numtimesteps timestepstotal totalenvinteracts frame frames"""
LENGTHS = "length episodelength episodiclength"
_EPISODES = """return returns episodereturn episodicreturn chartsepisodicreturn epreturn
    episodereward epreward totalreward"""
_UNSAID = """reward rewards score meanreturn averagereturn meanreward averagereward
    episodereturnmean episoderewardmean"""
# Returns, each with its window. A file is read by the first group that it has a column of.
RETURNS: list[dict[str, int | None]] = [
    dict.fromkeys(_EPISODES.split(), 1),
    {"rollouteprewmean": SB3_WINDOW, "eprewmean": SB3_WINDOW, "averageepret": SINCE_LAST_ROW},
    dict.fromkeys(_UNSAID.split()),
    {"evalmeanreward": 1, "averagetestepret": 1},
]
WINDOWS = {name: window for group in RETURNS for name, window in group.items()}


@dataclass
class Columns:
    """What the user says of the files. One that lacks a column named here is read by its format.

    Attributes:
        x, y: The columns of env steps so far, and of returns.
        lengths: In place of x, a column of episode lengths.
        seen: The columns of the files that were read so far.
    """

    x: str | None = None
    y: str | None = None
    lengths: str | None = None
    seen: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not all(isinstance(name, str) for name in self.named):
            raise UsageError("x, y and lengths are the names of columns, as text.")
        if self.x and self.lengths:
            raise UsageError("Give --x or --lengths, not both: the lengths add up to the steps.")

    @property
    def named(self) -> list[str]:
        return [name for name in (self.x, self.y, self.lengths) if name is not None]

    def check_found(self) -> None:
        """Once every file is read: a name that none of them has is a typo."""
        for name in self.named:
            if not places(self.seen, name):
                have = (
                    f"The columns are {quoted(self.seen)}" if self.seen else "It is for CSV files"
                )
                raise UsageError(f"No file has a column {name!r}. {have}.")


def key(name: str) -> str:
    """A column's name without case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def places(header: Sequence[str], name: str | None) -> list[int]:
    """Where the header has this column: as typed, or else by its key."""
    if not name:
        return []
    exact = [i for i, cell in enumerate(header) if cell == name]
    return exact or [i for i, cell in enumerate(header) if key(cell) == key(name) != ""]


def among(header: Sequence[str], keys: str) -> list[int]:
    return [i for i, cell in enumerate(header) if key(cell) in keys.split()]


def return_places(header: Sequence[str], y: str | None) -> list[int]:
    known = (among(header, " ".join(group)) for group in RETURNS)
    return places(header, y) or next(filter(None, known), [])


def is_evaluation(name: str) -> bool:
    """Whether a column's or a file's name has a word such as eval or test."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)
    return any(re.fullmatch(r"eval.*|test|val|valid.*", word.lower()) for word in words)


def quoted(names: Sequence[str]) -> str:
    return listed((repr(printable(name[:60])) for name in dict.fromkeys(names) if name), 30)
