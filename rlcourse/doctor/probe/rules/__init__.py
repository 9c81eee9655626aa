"""The checks that need no twin run, one a file."""

from rlcourse.doctor.probe.rules.action_scale import ActionScale
from rlcourse.doctor.probe.rules.aliased_observations import AliasedObservations
from rlcourse.doctor.probe.rules.broadcasts import Broadcasts
from rlcourse.doctor.probe.rules.grad_cut import Cuts
from rlcourse.doctor.probe.rules.gradient_sums import GradientSums
from rlcourse.doctor.probe.rules.optimizers import Optimizers
from rlcourse.doctor.probe.rules.probs_as_logits import Logits
from rlcourse.doctor.probe.rules.ratios import Ratios
from rlcourse.doctor.probe.rules.seeds import Seeds
from rlcourse.doctor.probe.rules.stale_observations import StaleObservations
from rlcourse.doctor.probe.rules.taken_actions import TakenActions
from rlcourse.doctor.probe.rules.tanh_correction import Squashing
from rlcourse.doctor.probe.rules.target_grad_leak import Leaks
from rlcourse.doctor.probe.rules.targets import Targets
from rlcourse.doctor.probe.rules.train_mode import TrainMode
from rlcourse.doctor.probe.rules.wrong_axis import Axes

RULES = (
    *(ActionScale, AliasedObservations, Axes, Broadcasts, Cuts, GradientSums, Leaks, Logits),
    *(Optimizers, Ratios, Seeds, Squashing, StaleObservations, TakenActions, Targets, TrainMode),
)
