"""The user's code in a sweep, and whether stored runs and workers have the same."""

import json
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from rlcourse._system.errors import UsageError
from rlcourse._system.words import listed
from rlcourse.parallel.pickling import env_registrar
from rlcourse.runs.run import Run
from rlcourse.sweeps.fingerprint import UNKNOWN, fingerprint
from rlcourse.sweeps.format_1 import is_same_rule

_verdicts: dict[str, list[str]] = {}  # in a worker: what differed when it imported the modules


class SweepCode:
    """The swapped rules by name, with "env" for a factory, and the `named` code.

    That is each env id, wrapper and network, by the name that a run stores.
    """

    def __init__(self, rules: dict[str, Any], named: dict[str, Any]) -> None:
        self._given, self._named = rules, named
        self._rules = {name: fingerprint(rule) for name, rule in rules.items()}
        self._envs = {name: fingerprint(named[name]) for name in sorted(named)}
        self._all = [*self._rules.values(), *self._envs.values()]

    def record(self, stored: dict[str, Any]) -> dict[str, Any]:
        """For sweep.json. `stored` has the envs of runs that this request leaves out."""
        envs = {env: found.record() for env, found in self._envs.items()}
        rules = {name: found.record() for name, found in self._rules.items()}
        return {"rules": rules, "envs": stored.get("envs", {}) | envs}

    def difference(self, stored: dict[str, Any], runs: list[Run]) -> str | None:
        """Why runs with this sweep.json, cannot be taken for this code's."""
        theirs = stored.get("rules", {})
        for name in sorted(theirs.keys() | self._rules.keys()):
            if name not in theirs or name not in self._rules:
                return f"its runs were trained with another {name}"
            if "parts" in theirs[name]:
                if reason := _changed(name, theirs[name]["parts"], self._rules[name].parts):
                    return reason
            elif not is_same_rule(theirs[name], self._given[name]):
                return _unrecorded(name)
        trained_on = json.dumps([run.config for run in runs])
        for env in (name for name in self._envs if json.dumps(name) in trained_on):
            ours = self._envs[env].parts
            if record := stored.get("envs", {}).get(env):
                if reason := _changed(
                    "env" if env is self._named[env] else env, record.get("parts", {}), ours
                ):
                    return reason
            elif ours:
                return _unrecorded(env)
        return None

    def warn_of_unknowns(self) -> None:
        if names := [name for found in self._all for name in _unknown(found.parts)]:
            print(f"This sweep cannot be resumed: {_unreadable(names)}.", file=sys.stderr)

    def worker_set_up(self) -> list[Callable[[], None]]:
        """To call in a worker before each run."""
        steps = [env_registrar(env) for found in self._all for env in found.env_ids]
        if expected := {name: found.parts[name] for found in self._all for name in found.on_disk}:
            steps.append(
                partial(_check_modules, [*self._given.values(), *self._named.values()], expected)
            )
        return steps


def _check_modules(code: list[Any], expected: dict[str, str]) -> None:
    """A worker imports the user's modules anew, and must find there what the caller has."""
    # Once: the worker keeps what it has imported, whatever is edited afterwards.
    if (key := repr(expected)) not in _verdicts:
        here = {name: part for thing in code for name, part in fingerprint(thing).parts.items()}
        _verdicts[key] = [name for name, part in expected.items() if here.get(name, part) != part]
    if names := _verdicts[key]:
        raise UsageError(
            f"A worker, which imports anew, differs in {listed(sorted(names))}. After an edit, "
            "restart Python. To set a value from outside its module, use functools.partial."
        )


def _changed(what: str, theirs: dict[str, str], ours: dict[str, str]) -> str | None:
    if names := _unknown(theirs) or _unknown(ours):
        return f"its runs may have been trained with another {what}, as {_unreadable(names)}"
    # What was added or dropped follows from an edit elsewhere, so the edits come first.
    edited = [name for name in ours if theirs.get(name, ours[name]) != ours[name]]
    if names := edited or sorted(theirs.keys() ^ ours.keys()):
        return f"its runs were trained with another {what} (changed: {listed(names)})"
    return None


def _unknown(parts: dict[str, str]) -> list[str]:
    return [name for name, found in parts.items() if found == UNKNOWN]


def _unreadable(names: list[str]) -> str:
    return f"{listed(names)} cannot be pickled, and so not compared"


def _unrecorded(what: str) -> str:
    return f"it does not record enough to tell that {what} is unchanged"
