"""The limits of the checks that both the doctor and an instrument make."""

# ratio-not-one: a log-ratio up to this is rounding, relative to a log-probability above 1 in size.
RATIO_ROUNDING = 1e-4
# ratio-frozen: a log-ratio above this, after a step, shows that the old policy stayed behind.
RATIO_MOVED = 1e-6


def looks_swapped(tau: float) -> bool:
    """target-update-reversed: whether a measured tau is near 1, yet no copy, as 1 - tau is."""
    return 0.8 < tau < 1 - 1e-5
