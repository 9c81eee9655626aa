"""The checks that need no twin run, one a file. `RULES` holds every Rule of this folder."""

import importlib
import pkgutil

from rlcourse.doctor.probe.rules.rule import Rule

_MODULES = [
    importlib.import_module(f"{__name__}.{module.name}")
    for module in pkgutil.iter_modules(__path__)
]
RULES = tuple(
    rule
    for module in _MODULES
    for rule in vars(module).values()
    if isinstance(rule, type) and Rule in rule.__mro__[1:] and rule.__module__ == module.__name__
)
