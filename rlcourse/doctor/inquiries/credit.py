"""credit-misassigned, and rewards that cross an episode's end: which steps one reward reaches."""

import contextlib
import dataclasses
import statistics
from collections import Counter
from collections.abc import Collection, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from rlcourse.doctor.inquiries.pool import Twins, Undecided, cut_short
from rlcourse.doctor.inquiries.reward_flow import Flow, flows
from rlcourse.doctor.probe.experiments.credit import ChangeOneReward, Pulls, ReadPulls
from rlcourse.doctor.probe.places import Place
from rlcourse.doctor.probe.verdicts import NOT_LEARNING, Verdicts

CREDIT = "credit-misassigned"
# Each of these lets a row's gradient reach another row, even where it is only a note.
DISTORTED_BY = {"target-grad-leak", "broadcast-loss", "wrong-axis", "obs-stale"}
AGE, LATER = 3, 5  # the step whose reward is changed, and how many must follow it
NO_EFFECT = "a change of the env's reward changed no loss"


def judge(twins: Twins, say: Verdicts) -> None:
    Credit(twins).judge(say)


class Credit:
    def __init__(self, twins: Twins) -> None:
        self.twins = twins

    @cached_property
    def control(self) -> Pulls:
        pulls: Pulls = self.twins.answer(ReadPulls())
        if not any(slopes for batch in pulls.batches for slopes in batch.slopes.values()):
            why = "the rows of its losses could not be matched to single env steps"
            raise Undecided(why if pulls.losses else cut_short(pulls.why, NOT_LEARNING))
        return pulls

    @cached_property
    def read(self) -> dict[int, tuple[int, int]]:
        """For each moment that a loss pulled at: the first such loss, and its round."""
        found: dict[int, tuple[int, int]] = {}
        for batch in reversed(self.control.batches):
            for slopes in batch.slopes.values():
                found |= dict.fromkeys(slopes, (batch.loss, batch.round))
        return found

    @cached_property
    def episodes(self) -> dict[int, list[int]]:
        found: dict[int, list[int]] = {}
        for number, moment in enumerate(self.control.moments):
            found.setdefault(moment.episode, []).append(number)
        return found

    def judge(self, say: Verdicts) -> None:
        experiment = self._in_mid_episode()
        episode = self.episodes[self.control.moments[experiment.moment].episode]
        if not self._reached(experiment):  # a clip or a robust loss may be at its lower limit
            experiment = dataclasses.replace(experiment, raised=True)
        if not (reached := self._reached(experiment)):
            raise Undecided(NO_EFFECT)
        told = "In a twin run with frozen weights, one step of an episode got a huge reward."
        for tried in (experiment, *self._next_steps(experiment, episode, reached)):
            for wrong, words in _WRONG.items():
                if wrong in self._reached(tried).values():
                    say.bug(CREDIT, self._loop(tried), f"{told} {words}")
                    return
            if self._reached(tried).keys() - reached.keys():
                raise Undecided("one step's reward reached no action, though a later step's did")
        policies = [how for layer, how in reached.items() if layer not in self.control.critics]
        if "all" in reached.values():
            self._judge_whole_episodes(experiment, episode, told, say)
        elif None in (policies or reached.values()):  # a robust loss may blur a critic's rows
            raise Undecided("the reward changed every row of a batch, and stood out in none")
        else:
            say.fine(CREDIT)

    def leak(self, ending: str) -> Place | None:
        """If the first step of an episode reaches back across such an ending, the line of that."""
        experiment = self._at_start(ending)
        layers = flows(self.control, self.twins.answer(experiment))
        if not layers:
            raise Undecided(NO_EFFECT)
        own, moments = experiment.moment, self.control.moments
        last, episode = moments[own].previous, self.episodes[own]
        verdicts = [_best(_crossing(f, own, last, episode) for f in one) for one in layers.values()]
        if "crossed" in verdicts:
            return self._loop(experiment)
        if None in verdicts:
            raise Undecided("a changed reward changed every row of a batch, and stood out in none")
        return None

    def endings(self) -> set[str]:
        """The kinds of ending of which the steps on both sides were read."""
        return {self.control.moments[n].after for n in self._starts()}

    def start_leaks(self) -> None:
        self.twins.start(*map(self._at_start, sorted(self.endings())))

    def first_sum(self) -> Place | None:
        """The line at which a reward first goes into a target or a return."""
        return next(iter(self._sums(self._in_mid_episode(), 1)), None)

    def _reached(self, experiment: ChangeOneReward) -> dict[str, str | None]:
        """For each last layer that the reward reached, how it did."""
        own, layers = experiment.moment, flows(self.control, self.twins.answer(experiment))
        episode = self.episodes[self.control.moments[own].episode]
        return {name: _best(_reach(f, own, episode) for f in one) for name, one in layers.items()}

    def _next_steps(
        self, first: ChangeOneReward, episode: list[int], reached: Collection[str]
    ) -> list[ChangeOneReward]:
        """If the reward reached a critic but not the policy, the critic proves nothing."""
        control, own = self.control, first.moment
        pulled = {b.layer for b in control.batches if any(own in s for s in b.slopes.values())}
        if control.replay or not control.weighs_actions or pulled <= set(reached):
            return []
        later = [n for n in episode if n > own and n in self.read][:2]
        return [self._changing(n, [own], raised=first.raised) for n in later]

    def _sums(self, experiment: ChangeOneReward, turns: int) -> list[Place]:
        """If no line of torch or Python had the reward so many times, NumPy's are looked at too."""
        sums: list[Place] = self.twins.answer(experiment).sums
        if max(Counter(sums).values(), default=0) < turns:
            with contextlib.suppress(Undecided):  # a finding must not be lost for its line
                sums = (
                    self.twins.answer(dataclasses.replace(experiment, in_numpy=True)).sums or sums
                )
        return sums

    def _loop(self, experiment: ChangeOneReward) -> Place:
        """The line that carries the reward on."""
        sums = Counter(self._sums(experiment, 2))
        return sums.most_common(1)[0][0] if sums else self.control.objective

    def _starts(self) -> list[int]:
        moments = self.control.moments
        return [
            n for n in sorted(self.read) if moments[n].after and moments[n].previous in self.read
        ]

    def _together(self, moment: int, others: list[int]) -> int:
        """How many of `others` were read in one round with `moment`, or at all from a replay."""
        read, replay = self.read, self.control.replay
        return sum(n in read and (replay or read[n][1] == read[moment][1]) for n in others)

    def _changing(self, moment: int, near: list[int], **more: Any) -> ChangeOneReward:
        """It runs until these moments have been read, and on a rollout to the end of that round."""
        last, round = max(self.read[n] for n in (moment, *near) if n in self.read)
        end = max(batch.loss for batch in self.control.batches if batch.round == round)
        last = min(end, last + 3) if self.control.replay else end  # a batch may serve many losses
        return ChangeOneReward(moment, last, **more)

    def _at_start(self, ending: str) -> ChangeOneReward:
        moments = self.control.moments
        starts = [n for n in self._starts() if moments[n].after == ending]
        if not starts:
            why = f"no loss was read on both sides of an ending where the env said {ending}"
            raise Undecided(cut_short(self.control.why, why))

        def worth(n: int) -> tuple[int, ...]:
            inside = moments[moments[n].previous].round == moments[n].round
            return (
                inside,
                self._together(n, [moments[n].previous]),
                self._together(n, self.episodes[n][1:6]),
            )

        own = max(starts, key=worth)
        heads = frozenset(self.control.heads)
        return self._changing(own, [moments[own].previous], shown=moments[own].shown, heads=heads)

    def _in_mid_episode(self) -> ChangeOneReward:
        def around(n: int) -> tuple[list[int], list[int]]:
            episode = self.episodes[self.control.moments[n].episode]
            at = episode.index(n)
            return episode[max(at - AGE, 0) : at], episode[at + 1 : at + 1 + LATER]

        def worth(n: int) -> tuple[int, ...]:
            before, after = around(n)
            next_to = self._together(n, before[-1:] + after[:1])
            few = min(self._together(n, after), LATER if not self.control.replay else 1)
            return next_to, few, self.control.replay or self._together(n, before)

        moments = [n for n in sorted(self.read) if 0 < self.control.moments[n].age < 100]
        if not moments:
            raise Undecided("no step in the middle of an episode was seen in a loss")
        own = max(moments, key=worth)
        before, after = around(own)
        return self._changing(own, before[-1:] + after[:1])

    def _judge_whole_episodes(
        self, first: ChangeOneReward, episode: list[int], told: str, say: Verdicts
    ) -> None:
        """Weighting all steps by the episode's return is noisy, but right."""
        later = episode[episode.index(first.moment) + AGE + 1]
        sizes = []
        for experiment in (first, dataclasses.replace(first, moment=later)):
            layers = flows(self.control, self.twins.answer(experiment)).values()
            found = [f for one in layers for f in one if _reach(f, first.moment, episode) == "all"]
            sizes.append(max((abs(f.levels[later]) for f in found if later in f.levels), default=0))
        told += " All its steps got the same credit, also those that came after it."
        if sizes[1] > 1.3 * sizes[0]:
            told += (
                " A later reward got more, so the returns are summed before they meet the steps."
            )
            say.bug(CREDIT, self.control.objective, told)
        else:
            told += " That is right on average, but returns from each step on are less noisy."
            say.note(CREDIT, self.control.objective, told)


_WRONG = {
    "later": "It was credited to actions that came after it.",
    "not own": "The action that earned it got no credit, and others did.",
}


def _best(verdicts: Iterable[str | None]) -> str | None:
    """Of the operations after a layer, one holds the advantage. The others blur it."""
    found = set(verdicts)
    return next((v for v in ("right", "all", *_WRONG, "crossed") if v in found), None)


def _reach(flow: Flow, own: int, episode: list[int]) -> str | None:
    """It is "right", "all" for all steps alike, a key of _WRONG, or None if it cannot be read."""
    after = [n for n in episode if n > own and n in flow.levels]
    if own in flow.changed and max(flow.changed) == own:
        return "right"
    if flow.witnesses and own in flow.changed and not flow.changed.intersection(after):
        return "right"
    if flow.witnesses and own in flow.unchanged and not flow.changed.isdisjoint(after):
        return "later"
    # A robust loss may be at its limit for this row in both runs.
    if flow.witnesses and own in flow.unchanged and flow.huge:
        return "not own"
    known = [n for n in episode if n in flow.levels]
    if own not in known or not after:
        return None
    levels = np.array([flow.levels[n] for n in known])
    if flow.scalar and flow.huge and len(after) > AGE and np.ptp(levels) < 1e-3 * abs(levels[0]):
        return "all"
    if not (flow.dwarfs_all(known) or (not flow.witnesses and flow.dwarfs_all(flow.levels))):
        return None
    exact = flow.witnesses and flow.huge  # rows that were not reached then lie at 0
    if len(after) < 3 and not exact:
        return None
    base = statistics.median(flow.levels[n] for n in after) if len(after) >= 3 else 0.0
    height, span = flow.levels[own] - base, max(np.ptp(levels), abs(flow.levels[own] - base))
    if abs(height) < 0.1 * span:
        return (
            "later" if np.ptp([flow.levels[n] for n in (own, *after)]) > 0.5 * span else "not own"
        )
    highest = max((flow.levels[n] - base) / height for n in after)
    return "later" if highest > 0.5 else "right" if highest < 0.25 else None


def _crossing(flow: Flow, own: int, last: int, episode: list[int]) -> str | None:
    """The step before an ending is "right" or "crossed", or None if it cannot be read."""
    if last not in flow.changed:
        return "right"
    if flow.witnesses.intersection(episode) or (
        flow.witnesses
        and flow.huge
        and own in flow.changed
        and abs(flow.levels[last]) > 0.1 * abs(flow.levels[own])
    ):
        return "crossed"
    after = [flow.levels[n] for n in episode[1:] if n in flow.levels]
    if own not in flow.levels or not after or not flow.dwarfs_all(flow.levels):
        return None
    base = statistics.median(after)
    height = abs(flow.levels[own] - base)
    if height < 0.3 * np.ptp(list(flow.levels.values())) or np.ptp(after) > 0.25 * height:
        return None
    share = abs(flow.levels[last] - base) / height
    if share > (0.1 if flow.huge else 0.2) and share > 3 * np.ptp(after) / height:
        return "crossed"
    return "right" if share < 0.07 else None
