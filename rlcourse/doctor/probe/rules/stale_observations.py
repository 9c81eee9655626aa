"""obs-stale: the acting network is not shown the env's latest observation."""

from __future__ import annotations

from collections import Counter
from typing import ClassVar

import numpy as np

from rlcourse.doctor.probe.observers.ledger import Env
from rlcourse.doctor.probe.observers.network_inputs import Site
from rlcourse.doctor.probe.observers.transforms import misfit, rescaled
from rlcourse.doctor.probe.places import NOWHERE, Place
from rlcourse.doctor.probe.rules.rule import Rule

KIND = "obs-stale"
SHOWN = "the acting network was shown an earlier observation, and not the one that"


class StaleObservations(Rule):
    KINDS: ClassVar = {
        KIND: "what the acting network was shown could not be matched to the env's observations"
    }
    NEEDS = ("rows",)

    def conclude(self, finished: bool) -> None:
        env, seen = self.ledger.main, self.network_inputs
        if env is None:
            return
        if not seen.raw:
            self._transformed(env)
        elif seen.matched:
            self._matched(env, list(seen.sites.values()))
        elif env.form and not seen.asked:
            self.say.unseen(
                KIND, "no module was called between an update or an env step and the next step"
            )

    def _matched(self, env: Env, sites: list[Site]) -> None:
        most = max(_within(site.fresh) for site in sites)
        lagging = [site for site in sites if _within(site.stale) >= max(5, 0.3 * most)]
        others = [site for site in sites if site not in lagging]
        verdicts = {site: self._acts(site) for site in lagging}
        if acting := [site for site in lagging if verdicts[site]]:
            site = max(acting, key=lambda site: _within(site.stale))
            self._judge(env, site.fresh, site.stale, self.network_inputs.place_of(site))
        elif None in verdicts.values():
            why = "some calls were on earlier observations, and it is unclear if those act"
            self.say.unseen(KIND, why)
        else:
            fresh, stale, place = Counter[str](), Counter[str](), NOWHERE
            for site in (site for site in others if _is_for_acting(site, others)):
                self._accuse(env, site.fresh, site.alone, self.network_inputs.place_of(site))
                fresh |= site.fresh
                if sum(site.alone.values()) >= sum(stale.values()):
                    stale, place = site.alone, self.network_inputs.place_of(site)
            self._judge(env, fresh, stale, place)

    def _acts(self, site: Site) -> bool | None:
        """Whether actions come from its calls on old observations. A log makes such calls too."""
        seen = self.network_inputs
        if _within(site.stale) - _within(site.alone) < 3:  # no other call could have chosen them
            return seen.choosers["stale"] > 0 or seen.choosers["none"] < 5 or None
        fresh, stale = seen.contested["fresh"], seen.contested["stale"]
        if stale >= 5 * max(fresh, 1):
            return True
        return False if fresh >= max(3, 2 * stale) else None

    def _accuse(self, env: Env, fresh: Counter[str], stale: Counter[str], place: Place) -> None:
        everywhere = _within(stale) >= max(5, 0.3 * _within(fresh))
        at_starts, at_updates = (
            stale[moment] >= max(least, 2 * fresh[moment])
            for moment, least in (("start", 2), ("update", 3))
        )
        if (everywhere or at_starts) and (restored := self.network_inputs.restored):
            words = "The script wrote an earlier observation into the array that step returned, "
            self.say.bug("obs-aliased", restored, f"{words}and the agent then acted on it.")
        elif everywhere:
            count = f"At {_within(stale):,} of {_within(stale) + _within(fresh):,} steps"
            self.say.bug(KIND, place, f"{count}, {SHOWN} step had just returned.")
        elif at_starts:
            count = f"At the start of {stale['start']:,} of {(stale + fresh)['start']:,} episodes"
            self.say.bug(KIND, env.reset_place, f"{count}, {SHOWN} reset had just returned.")
        elif at_updates:
            count = f"After {stale['update']:,} of {(stale + fresh)['update']:,} updates"
            self.say.bug(KIND, place, f"{count}, {SHOWN} the env had last returned.")

    def _judge(self, env: Env, fresh: Counter[str], stale: Counter[str], place: Place) -> None:
        self._accuse(env, fresh, stale, place)
        if sum(stale.values()) >= max(5, 0.01 * _within(fresh)):
            count = f"At {sum(stale.values()):,} of {sum((stale + fresh).values()):,} steps"
            self.say.note(KIND, place, f"{count}, {SHOWN} the env had last returned.")
        elif _within(fresh) < 20:
            self.say.unseen(KIND, "a network was seen to choose fewer than 20 actions")
        elif fresh["start"]:
            self.say.fine(KIND)
        else:
            self.say.unseen(KIND, "no network was seen to act at the start of a second episode")

    def _transformed(self, env: Env) -> None:
        """The script has normalised, rescaled or redrawn its observations."""
        seen = self.network_inputs
        steps = list(seen.transforms.steps)
        if len(steps) < 30:
            return
        place = seen.acting_place if seen.acting_place is not NOWHERE else env.step_place
        within = [step for step in steps if not step.first]
        held = np.mean([step.unchanged for step in within]) if within else 0
        changes = [step for step in steps[1:] if not step.unchanged and step.obs != step.previous]
        if held > (0.5 if seen.transforms.featurewise else 0.9):
            # Coarse features hold still as well, but then the same few come up again and again.
            if len(changes) > 2 and np.mean([step.novel for step in changes]) > 0.9:
                self._count(env, [(step.first, step.unchanged) for step in steps], place)
            elif len({step.shown for step in steps}) == 1:
                words = f"In {len(steps):,} steps the observations changed, and the input did not."
                what = "the network's input never changes"
                self.say.symptom(KIND, place, what, words, ["obs-destroyed"])
        elif seen.transforms.featurewise:
            self._count(env, self._rescaled(), place)

    def _count(self, env: Env, steps: list[tuple[bool, bool]], place: Place) -> None:
        fresh, stale = Counter[str](), Counter[str]()
        for first, is_stale in steps:
            (stale if is_stale else fresh)["start" if first else "step"] += 1
        if steps:
            self._judge(env, fresh, stale, place)

    def _rescaled(self) -> list[tuple[bool, bool]]:
        """(first step, stale), by whether this observation or the last explains the input."""
        shown, obs, previous = self.network_inputs.transforms.table()
        steps = self.network_inputs.transforms.steps
        errors = [misfit(shown, rescaled(source, source, shown)) for source in (obs, previous)]
        if not min(errors) <= 0.2:
            return []
        if errors[1] < errors[0] / 4:
            return [(step.first, True) for step in steps]
        # A running normaliser drifts, so only a clear difference counts.
        new, old = (((shown - rescaled(x, obs, shown)) ** 2).sum(axis=1) for x in (obs, previous))
        clear = np.maximum(new, old) > 9 * np.minimum(new, old)
        rows = zip(steps, new > old, clear)
        return [(s.first, bool(stale and s.first)) for s, stale, ok in rows if ok or not s.first]


def _is_for_acting(site: Site, sites: list[Site]) -> bool:
    """It is mostly fresh within episodes, or else the only one for their first steps."""
    if _within(site.stale) or _within(site.fresh) > 1:
        return _within(site.fresh) >= max(5, _within(site.stale))
    rivals = any(other.fresh["start"] for other in sites if other is not site)
    return not (site.stale and rivals)


def _within(counts: Counter[str]) -> int:
    """Those within an episode."""
    return counts["step"] + counts["update"]
