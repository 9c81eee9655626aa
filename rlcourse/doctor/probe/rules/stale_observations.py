"""obs-stale: the acting network is not shown the env's latest observation."""

from typing import ClassVar

import numpy as np

from rlcourse.doctor.probe.observers.network_inputs import misfit, rescaled
from rlcourse.doctor.probe.rules.rule import Rule

KIND = "obs-stale"


class StaleObservations(Rule):
    KINDS: ClassVar = {
        KIND: "what the acting network was shown could not be matched to the env's observations"
    }

    def conclude(self, finished: bool) -> None:
        env, seen = self.ledger.main, self.network_inputs
        if env is None:
            return
        fresh, stale = seen.fresh.copy(), seen.stale.copy()
        for first, is_stale in self._transformed():
            (stale if is_stale else fresh)[first] += 1
        everywhere = stale[False] >= max(5, 0.3 * fresh[False])
        at_starts = stale[True] >= max(2, 2 * fresh[True])
        shown = "the acting network was shown an earlier observation, and not the one that"
        if (everywhere or at_starts) and seen.restored:
            words = "The script wrote an earlier observation into the array that step returned, "
            self.say.bug("obs-aliased", seen.restored, f"{words}and the agent then acted on it.")
        elif everywhere:
            count = f"At {stale[False]:,} of {stale[False] + fresh[False]:,} steps"
            self.say.bug(KIND, env.step_place, f"{count}, {shown} step had just returned.")
        elif at_starts:
            count = f"At the start of {stale[True]:,} of {stale[True] + fresh[True]:,} episodes"
            self.say.bug(KIND, env.reset_place, f"{count}, {shown} reset had just returned.")
        elif fresh[False] >= 20 and fresh[True]:
            self.say.fine(KIND)
        elif fresh[False] >= 20:
            self.say.unseen(KIND, "no network was seen to act at the start of a second episode")

    def _transformed(self) -> list[tuple[bool, bool]]:
        """(first step, stale) for inputs that the script has normalised or rescaled."""
        if self.network_inputs.raw or len(self.network_inputs.others) < 30:
            return []
        shown, obs, previous = self.network_inputs.table()
        others = self.network_inputs.others
        if np.mean([other.unchanged for other in others]) > 0.5:
            return [(other.first, other.unchanged) for other in others]
        errors = []
        for source in (obs, previous):
            errors.append(misfit(shown, rescaled(source, source, shown)))
        if min(errors) > 0.2:
            return []
        if errors[1] < errors[0] / 4:
            return [(other.first, True) for other in others]
        # A running normaliser drifts, so only a clear difference counts.
        new, old = (((shown - rescaled(x, obs, shown)) ** 2).sum(axis=1) for x in (obs, previous))
        clear = np.maximum(new, old) > 9 * np.minimum(new, old)
        rows = zip(others, new > old, clear, strict=True)
        return [(s.first, bool(stale and s.first)) for s, stale, ok in rows if ok or not s.first]
