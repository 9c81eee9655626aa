"""The checks that need no twin run, one a file."""

from rlcourse.doctor.rules.action_scale import ActionScale
from rlcourse.doctor.rules.aliased_observations import AliasedObservations
from rlcourse.doctor.rules.broadcasts import Broadcasts
from rlcourse.doctor.rules.grad_cut import Cuts
from rlcourse.doctor.rules.gradient_sums import GradientSums
from rlcourse.doctor.rules.optimizers import Optimizers
from rlcourse.doctor.rules.probs_as_logits import Logits
from rlcourse.doctor.rules.ratios import Ratios
from rlcourse.doctor.rules.seeds import Seeds
from rlcourse.doctor.rules.stale_observations import StaleObservations
from rlcourse.doctor.rules.taken_actions import TakenActions
from rlcourse.doctor.rules.tanh_correction import Squashing
from rlcourse.doctor.rules.target_grad_leak import Leaks
from rlcourse.doctor.rules.targets import Targets
from rlcourse.doctor.rules.train_mode import TrainMode
from rlcourse.doctor.rules.wrong_axis import Axes

RULES = (
    *(ActionScale, AliasedObservations, Axes, Broadcasts, Cuts, GradientSums, Leaks, Logits),
    *(Optimizers, Ratios, Seeds, Squashing, StaleObservations, TakenActions, Targets, TrainMode),
)
