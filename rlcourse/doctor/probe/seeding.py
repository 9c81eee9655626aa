"""Twins must repeat the run, so whatever the script leaves unseeded gets a seed of ours."""

from __future__ import annotations

import itertools
import os
import random
from typing import Any

import numpy as np
import torch

from rlcourse.doctor.probe.patches import Original, Patches


def seed_everything() -> None:
    counter, process, patches = itertools.count(1_000_003), os.getpid(), Patches()

    def seeded(original: Original, *args: Any, **kwargs: Any) -> Any:
        unseeded = all(value is None for value in (*args, *kwargs.values()))
        # Forked workers would all count alike.
        if unseeded and os.getpid() == process:
            return original(next(counter))
        return original(*args, **kwargs)

    for owner, name in ((np.random, "default_rng"), (np.random, "seed"), (random, "seed")):
        patches.wrap(owner, name, seeded)
    for name in ("gymnasium.utils.seeding", "gym.utils.seeding"):
        patches.when_imported(name, lambda module: patches.wrap(module, "np_random", seeded))
    random.seed()
    np.random.seed()
    torch.manual_seed(next(counter))
