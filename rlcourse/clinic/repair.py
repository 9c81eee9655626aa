"""Grading a script by what it does. The child runs it, and this process judges the record."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rlcourse._system.errors import UsageError
from rlcourse._system.words import printable
from rlcourse.clinic.audit import DIFFERS, Audit, Rejected, require
from rlcourse.clinic.catalogue import Family, load
from rlcourse.clinic.curves import own_torch
from rlcourse.clinic.disguise import roll
from rlcourse.clinic.form import Missing, read_text
from rlcourse.clinic.recorder import FILE
from rlcourse.clinic.referees import REFEREES
from rlcourse.grading.doubts import about_reply
from rlcourse.grading.isolation import call_isolated

SECONDS = 20  # of CPU time, for scripts that need one or two
STOPPED = {
    "time": f"It ran for more than {SECONDS} seconds. Take slow instruments out of train().",
    "clock": f"It stood still for {3 * SECONDS} seconds. Take any sleep or wait out of it.",
    "memory": "It used too much memory.",
    "crash": "It ended its process, or trained far more than the sheet says.",
}
NO_UPDATE = "It no longer learns: no update is made, or train() does not return what it did."


class Objection(NamedTuple):
    words: str  # "" if the script is right
    doubt: str = ""  # why this computer may be at fault, and not the script


def objection(family: Family, folder: Path, *, inputs: int = 0, referee: bool = True) -> Objection:
    """Why the folder's script is not a right one of the family.

    Without the `referee`, only what is true of every case is required: that it runs, that it has
    the settings that it came with, and that it makes updates.
    """
    try:
        text = read_text(folder, FILE)
    except UsageError as error:
        return Objection(str(error), "" if isinstance(error, Missing) else str(error))
    return _examine(family, text, inputs, referee)


def objection_to_text(family: Family, text: str, *, inputs: int = 0, referee: bool = True) -> str:
    """The words of the `objection` to a script's text."""
    return _examine(family, text, inputs, referee).words


def _examine(family: Family, text: str, inputs: int, referee: bool) -> Objection:
    names = load(family.healthy)
    arguments = {
        "text": text,
        "seed": roll(2**28, "run", inputs),
        "rows": 4 * names.get("BATCH", 0),
    }
    record = call_isolated("rlcourse.clinic.recorder:record", arguments, SECONDS)
    try:
        _require_a_fair_run(record, family, names)
        if referee:
            with own_torch():
                REFEREES[family.name](Audit(record, names, roll(2**64, "audit", inputs)))
    except Rejected as rejection:
        return Objection(str(rejection), about_reply(record))
    except Exception:
        return Objection(DIFFERS)  # a record of another form than any right script leaves
    return Objection("")


def _require_a_fair_run(record: dict[str, Any], family: Family, names: dict[str, Any]) -> None:
    if "stopped" in record:
        raise Rejected(STOPPED[record["stopped"]])
    if "error" in record:
        words = printable(str(record["error"])[:300])
        raise Rejected(f"It does not run: {words.rstrip('. ')}.")
    for name, value in names.items():
        if name.isupper() and name in record["settings"]:
            same = record["settings"][name] == np.ravel(value).tolist()
            require(same, f"{name} has changed. Settings are no repair, so put back {value}.")
    if "torch.optim" in family.healthy:
        require(any(weight["times"] for weight in record["weights"]), NO_UPDATE)
    else:
        require(len(set(record["model"] or ())) > 1, NO_UPDATE)
