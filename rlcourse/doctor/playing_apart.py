"""A random policy's returns for a `watch`, after which the user's process goes on."""

import json
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import cloudpickle

from rlcourse.doctor.probe.observers.random_play import Spare, random_returns

SECONDS = 10  # for another process, with its imports
_SELF_CONTAINED = ("gymnasium", "gym", "rlcourse")
_CHILD = "import pickle, sys; i = sys.stdin.buffer; sys.path[:] = pickle.load(i); pickle.load(i)()"


def play_apart(spare: Spare, horizon: int) -> list[float]:
    """The user's own env may print, or write to global variables, so another process plays it."""
    if spare.kind.__module__.partition(".")[0] in _SELF_CONTAINED:
        return random_returns(spare.make, horizon)
    with tempfile.TemporaryDirectory(prefix="rlcourse-", ignore_cleanup_errors=True) as folder:
        answer = Path(folder, "returns.json")
        try:
            env = spare.make()
            job = cloudpickle.dumps(
                lambda: answer.write_text(json.dumps(random_returns(lambda: env, horizon)), "utf-8")
            )
            subprocess.run(
                [sys.executable, "-c", _CHILD],
                input=pickle.dumps([str(Path(entry).resolve()) for entry in sys.path]) + job,
                cwd=folder,
                capture_output=True,
                timeout=SECONDS,
            )
            return json.loads(answer.read_bytes())
        except Exception:  # copying runs the user's code
            return []
