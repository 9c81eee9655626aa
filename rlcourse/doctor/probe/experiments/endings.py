"""The three kinds of bug at an episode's end, told apart by which changes move the weights."""

import numpy as np

from rlcourse.bugs.kinds import ENDINGS
from rlcourse.doctor.probe.experiments.plans import Change, Record
from rlcourse.doctor.probe.experiments.pool import Twins, Undecided
from rlcourse.doctor.probe.experiments.reward_flow import rows_reached, unbootstrapped
from rlcourse.doctor.probe.verdicts import NOT_LEARNING, Verdicts, distorted_by

MASK, AUTORESET, TRUNCATION = ENDINGS
FEWEST_DRAWS = 3  # with fewer, a step may never have been in a batch


def judge_endings(record: Record, twins: Twins, say: Verdicts) -> None:
    if not record.fingerprints:
        why = "no torch optimizer took a step" if record.backwards else NOT_LEARNING
        for kind in ENDINGS:
            say.unseen(kind, why)
    elif not set(ENDINGS) <= say.hidden().keys():
        _Inquiry(record, twins, say).run()


class _Inquiry:
    def __init__(self, record: Record, twins: Twins, say: Verdicts) -> None:
        self.record, self.twins, self.say = record, twins, say
        self.trained = {event for event, draws in record.draws.items() if draws >= FEWEST_DRAWS}
        self.place = record.target_place or record.step_place
        raw = record.inputs == "raw"
        # Right code ignores both of these, so one twin can try the two together.
        self.ignored = Change(
            final="terminated" if "terminated" in self.trained else "",
            in_networks=raw,
            reward="only_reset" if "only_reset" in self.trained else "",
        )
        self.final = Change(final="truncated", in_networks=raw)
        self.repeatable = False

    def run(self) -> None:
        first = [self.ignored] * bool(self.trained) + [self.final] * (
            "truncated" in self.record.draws
        )
        self.twins.start(*first, *(Change(leak=ending) for ending in self.record.probes))
        for kind, check in (
            (MASK, self.mask),
            (AUTORESET, self.autoreset),
            (TRUNCATION, self.truncation),
        ):
            try:
                if kind not in self.say.hidden():
                    check()
            except Undecided as why:
                self.say.passed.discard(kind)
                self.say.unseen(kind, str(why))

    def matters(self, change: Change) -> bool:
        """Whether the weights differ with this change, and only because of it."""
        outcome = self.twins.outcome(change)
        if not self.repeatable and not outcome.identical:
            others = [self.ignored] * bool(self.trained) + [Change()]
            if not any(self.twins.outcome(other).identical for other in others):
                raise Undecided(
                    "the script is not repeatable: two runs with the same seeds gave other "
                    "weights. Look for a seed taken from the clock, or for threads"
                )
            self.repeatable = True
        return bool(outcome.changed)

    def leak(self, ending: str) -> int:
        probe = self.record.probes.get(ending)
        if probe is None:
            return 0
        constants = self.twins.outcome(Change(leak=ending)).constants
        if constants is None:
            self.matters(Change())
            raise Undecided("the twin run did not come to the same episode")
        found = rows_reached(constants, probe.constants or {})
        return found if found >= 3 else 0

    def mask(self) -> None:
        for ending in ("terminated", "truncated"):
            reached = self.leak(ending)
            if reached and not (ending == "truncated" and self.bootstraps_from_reset()):
                self.say.bug(
                    MASK,
                    self.place,
                    f"In a twin run, the first step of an episode got a huge reward and value. "
                    f"That reached the targets of at least {reached} earlier steps, across an "
                    f"ending where the env said {ending}.",
                )
                self.say.unseen(AUTORESET, distorted_by(MASK))
                return
        if "terminated" not in self.trained:
            raise Undecided("no episode that terminated was trained on")
        if self.trains_on_resets():
            raise Undecided(distorted_by(AUTORESET))
        if not self.matters(self.ignored):
            self.say.fine(MASK)
            return
        words = "In a twin run, poisoning each terminal observation changed the weights"
        if self.matters(Change(swap="terminated")):
            if "truncated" in self.trained and not self.matters(self.final):
                swapped = (
                    "and poisoning the final one at a time limit did not: the flags are swapped"
                )
                self.say.bug(MASK, self.place, f"{words}, {swapped}.")
                return
            raise Undecided("terminal observations reach the weights, perhaps through a normaliser")
        words += ". Reporting terminations as truncations changed nothing"
        if self.record.inputs == "other":
            raise Undecided("the script treats both endings alike, and its normaliser hides how")
        self.say.bug(MASK, self.place, f"{words}: it bootstraps from states that have no future.")

    def trains_on_resets(self) -> bool:
        resets = "only_reset" in self.trained and self.matters(self.ignored)
        return resets and self.matters(Change(reward="only_reset"))

    def bootstraps_from_reset(self) -> bool:
        """Whether it tells a time limit from a termination, but ignores the final observation."""
        ignores = "truncated" in self.record.draws and self.ignores_final()
        return ignores and self.matters(Change(swap="truncated")) and self.bootstraps()

    def ignores_final(self) -> bool:
        if self.matters(self.final):
            return False
        self.twins.start(
            Change(final="truncated"), Change(reward="truncated"), Change(swap="truncated")
        )
        if (
            self.matters(Change(final="truncated"))
            and not self.twins.outcome(self.final).met_in_batches
        ):
            raise Undecided(
                "final observations reach the weights by a way that could not be followed"
            )
        if not self.matters(Change(reward="truncated")):
            raise Undecided("no step that ended at a time limit was trained on")
        return True

    def bootstraps(self) -> bool:
        """Whether some target is made from a learned value."""
        fit = self.record.first_fit
        if self.record.bootstraps:
            return True
        if not self.record.heads:  # a value loss of a form that the tape does not know
            return self.twins.outcome(self.final).met_in_batches
        if not (fit and fit.constants):
            return False
        before = np.array(fit.constants["targets"])
        after = np.array(
            (self.twins.outcome(Change(shift=True)).constants or {}).get("targets", [])
        )
        return before.shape == after.shape and not np.allclose(before, after, rtol=1e-3, atol=1e-2)

    def autoreset(self) -> None:
        if self.say.proven(MASK):
            raise Undecided(distorted_by(MASK))
        if self.trains_on_resets():
            self.say.bug(
                AUTORESET,
                self.record.step_place,
                "After an ending, this env spends one step on the reset: it ignores the action and "
                "pays 0. In a twin run, changing that step's reward changed the weights, so it is "
                "learned from.",
            )
        elif self.bootstraps_from_reset():
            self.say.bug(
                AUTORESET,
                self.place,
                "The script bootstraps at a time limit, but not from the final observation. In "
                "twin runs, reporting truncations as terminations changed the weights, and "
                "poisoning the final observations changed nothing.",
            )
        elif "only_reset" in self.trained:
            self.say.fine(AUTORESET)
        elif "truncated" not in self.record.draws or not self.matters(self.final):
            unseen = "no bootstrap at a time limit was seen"
            raise Undecided(unseen if self.record.vector else "no env reset by itself")
        elif self.record.inputs == "other":
            raise Undecided("a normaliser could hide which observation is bootstrapped from")
        else:
            self.say.fine(AUTORESET)

    def truncation(self) -> None:
        if not self.record.events.get("truncated"):
            raise Undecided("no truncation happened. A shorter max_episode_steps would show one")
        if "truncated" not in self.record.draws:
            raise Undecided("no update came after the first truncation")
        if self.say.proven(AUTORESET):
            raise Undecided(distorted_by(AUTORESET))
        alike = Change(swap="truncated")
        if not self.ignores_final():
            if self.say.proven(MASK) and not self.matters(alike):
                raise Undecided(distorted_by(MASK))
            if self.record.inputs != "other" or self.matters(alike):
                self.say.fine(TRUNCATION)
                return
            sunk = self.twins.outcome(Change(sink=True)).constants or {}
            if unbootstrapped(sunk.get("targets", [])) and not self.record.shows_time:
                self.say.bug(
                    TRUNCATION,
                    self.place,
                    "In a twin run, reporting truncations as terminations left the weights "
                    "as they were. In another, lowering all values lowered the targets, but not "
                    "those of the steps at the time limit.",
                )
                return
            self.say.note(
                TRUNCATION,
                self.place,
                "In a twin run, reporting truncations as terminations changed nothing. That is "
                "right only if the script always bootstraps, in an env that never terminates. It "
                "transforms its observations, which hides whether it does.",
            )
        elif self.record.shows_time:
            # The agent can see the clock, so the limit is part of the task.
            self.say.fine(TRUNCATION)
        elif not self.bootstraps():
            words = "Returns stop at the time limit, and no target was seen to use a learned value."
            self.say.note(TRUNCATION, self.place, f"{words} For Monte Carlo returns that is usual.")
        elif self.matters(alike):
            raise Undecided(
                "the script tells the two endings apart, but ignores the final observation"
            )
        else:
            self.say.bug(
                TRUNCATION,
                self.place,
                f"{self.record.events['truncated']:,} episodes were cut off by the time limit. "
                "In twin runs, reporting those as terminations and poisoning their final "
                "observations both left the weights as they were. Elsewhere the script bootstraps.",
            )
