"""Why Ray could not start a worker's process.

Ray tries again for eleven minutes before it tells the caller. Its log tells after one.
"""

import re
import sys
from pathlib import Path

from rlcourse._system.errors import UsageError
from rlcourse.parallel.ray_defaults import private

_DEAD = re.compile(r"Some workers .* The process is dead.*")


def failed_starts() -> list[str]:
    """The reason for each one on this machine so far, oldest first."""
    found = []
    for log in Path(private("worker._global_node.get_logs_dir_path")()).glob("raylet*.err"):
        last_words = ""
        for line in log.read_text("utf-8", errors="replace").splitlines():
            if dead := _DEAD.search(line):
                found.append((line, f"{dead[0]} {last_words}"))
            elif line.strip() and not line.startswith("["):  # Ray's own lines open with the time
                last_words = f"It said: {line}"
    return [reason for _, reason in sorted(found)]


def cannot_start(number: int, reason: str) -> UsageError:
    way_out = "Mend that, or use backend 'local'."
    first_word, space, _ = sys.executable.partition(" ")
    if space and f"{first_word}:" in reason:  # bash took it for the program
        way_out = (
            "With a runtime_env, Ray does not quote the path of Python. "
            'Add "py_executable": shlex.quote(sys.executable) to it.'
        )
    return UsageError(f"Ray cannot start worker {number}. {reason.strip()}\n{way_out}")
