"""An interrupt ends whatever is running, and takes what was learned along with it.

It stays the plain KeyboardInterrupt that it was. After any subclass, Python exits as after an
error, and a shell's loop would go on to its next script.
"""

from typing import Any

from rlcourse._system.errors import UsageError

_last: Any = None


def carry(stop: KeyboardInterrupt, name: str, result: Any, words: str) -> None:
    """Make `result` the interrupt's attribute `name`. `words` say what it is."""
    global _last
    _last = result
    stop.add_note(f"{words} rlcourse.last_interrupted() returns it.")
    setattr(stop, name, result)
    # IPython shows these lines in place of the frames, which only say where torch happened to be.
    vars(stop)["_render_traceback_"] = lambda: ["KeyboardInterrupt", *stop.__notes__]


def last_interrupted() -> Any:
    """The `Run` or the `Sweep` that was interrupted last, as far as it had got."""
    if _last is None:
        raise UsageError("No run or sweep has been interrupted since this Python started.")
    return _last
