"""Which runs belong together, and the words that set one such group apart from the others."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from rlcourse.runs.curves import NOT_USED, Curve

Traits = tuple[tuple[str, str], ...]  # (what it is, its words), as in ("gamma", "gamma=0.9")


def pooled(curves: Sequence[Curve], sources: Sequence[str] = ()) -> dict[Traits, list[Curve]]:
    """Runs that differ only in their seeds.

    A log holds no settings, so it is pooled only with logs from the same one of `sources`.
    """
    groups: dict[Traits, list[Curve]] = {}
    mixed = len({curve.measure for curve in curves}) > 1
    settings = {curve: _settings(curve) for curve in curves}
    for curve, source in itertools.zip_longest(curves, sources):
        env = curve.env or curve.factory
        peers = [
            c for c in curves if (c.algo, c.env or c.factory) == (curve.algo, env) and c.config
        ]
        traits = {
            "source": "" if curve.config else source or curve.name,
            "task": " on ".join(filter(None, [curve.algo, env])),
            "spaces": curve.spaces if any(p.spaces != curve.spaces for p in peers) else "",
        }
        for name, value in settings[curve].items():
            lacking = ... if name.startswith("env.") else value  # a setting newer than the run
            if any(settings[peer].get(name, lacking) != value for peer in peers):
                traits[f"{name}="] = f"{name}={value}"
        traits["measure"] = curve.measure if mixed else ""
        groups.setdefault(tuple((k, v) for k, v in traits.items() if v), []).append(curve)
    return groups


def label_of(traits: Iterable[tuple[str, str]]) -> str:
    return ", ".join(words for _, words in traits)


def _settings(curve: Curve) -> dict[str, Any]:
    """Under the names that a sweep's grid has for them. JSON stores a tuple as a list."""
    config = NOT_USED | curve.config if curve.config else {}
    idle = ("seed",) if config.get("until") else ("seed", "eval_every")
    settings = {name: value for name, value in config.items() if name not in idle}
    settings |= {f"env.{k}": v for k, v in sorted((settings.pop("env_kwargs", None) or {}).items())}
    return {name: list(x) if isinstance(x, tuple) else x for name, x in settings.items()}
