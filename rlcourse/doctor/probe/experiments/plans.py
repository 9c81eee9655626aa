"""What passes between the doctor and the processes that run the script."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from rlcourse.doctor.probe.places import NOWHERE, Place
from rlcourse.doctor.probe.verdicts import Verdicts

Constants = dict[str, list[float]]
HUGE = 1e6


class Probe(NamedTuple):
    """The first step of an episode, and the targets and advantages of the next loss."""

    call: int = -1
    lane: int = 0
    obs: str = ""
    shown: str = ""  # what the networks were given for it
    ending: str = ""  # of the episode before
    loss: int = 0
    constants: Constants | None = None


@dataclass
class Record:
    """The watched run. An event is "terminated", "truncated" or "only_reset".

    Attributes:
        fingerprints: Of the weights, after each optimizer step.
        draws, horizons: About how often an event had been trained on, by which optimizer step.
        inputs: Whether the networks get the "raw" observations, a "fixed" map of them, or "other".
    """

    steps: int = 0
    updates: int = 0
    backwards: int = 0
    fingerprints: list[bytes] = field(default_factory=list)
    events: dict[str, int] = field(default_factory=dict)
    draws: dict[str, float] = field(default_factory=dict)
    horizons: dict[str, int] = field(default_factory=dict)
    probes: dict[str, Probe] = field(default_factory=dict)
    first_fit: Probe | None = None
    heads: list[int] = field(default_factory=list)
    inputs: Literal["raw", "fixed", "other"] = "other"
    vector: bool = False
    bootstraps: bool = False
    shows_time: bool = False
    step_place: Place = NOWHERE
    target_place: Place | None = None


class Watched(NamedTuple):
    """`stopped` is "finished", "crashed", "enough" or "time"."""

    verdicts: Verdicts
    record: Record
    stopped: str
    crash: str | None = None


class Change(NamedTuple):
    """What a twin does differently. With nothing set, it is the control.

    Attributes:
        swap: This kind of ending is reported as the other.
        final: The last observation of such endings is poisoned.
        in_networks: Not as the env returns it, but where a network meets it. That leaves
            normalisers and shaped rewards alone.
        reward: The reward of this kind of step is poisoned.
        leak: The reward and value of the first step after such an ending are made huge.
        shift: All values are raised.
        sink: From the first truncation on, each pays a huge reward, and all values sink far below
            that. So a target stays huge only if a truncated step was not bootstrapped.
    """

    swap: str = ""
    final: str = ""
    in_networks: bool = False
    reward: str = ""
    leak: str = ""
    shift: bool = False
    sink: bool = False

    @property
    def reads_targets(self) -> bool:
        """Whether the twin answers with a loss's constants, and not by comparing weights."""
        return bool(self.leak or self.shift or self.sink)


class Outcome(NamedTuple):
    """`changed`: the weights left those of the watched run. None: the twin did not get that far."""

    changed: bool | None = None
    constants: Constants | None = None
    rounding: bool = False  # they did leave them, but only in the last bits
    met_in_batches: bool = False  # a network met a poisoned observation in a training batch

    @property
    def identical(self) -> bool:
        return not (self.changed or self.rounding)
