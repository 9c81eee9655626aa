"""The instructor's secret, and what is drawn from it. No draw gives away the secret, or another."""

import hmac
import json
from dataclasses import dataclass, field

from rlcourse._system.errors import UsageError
from rlcourse.classroom.assignment import Assignment

MIN_LENGTH = 16


@dataclass(frozen=True)
class Key:
    """The secret of one assignment. Another with the same secret and a new name has a new key."""

    value: bytes = field(repr=False)

    def digest(self, *about: object) -> bytes:
        return hmac.digest(self.value, json.dumps(about).encode(), "sha256")

    def inputs(self, name: str, attempt: int = 0) -> int:
        """The seed that the whole class is marked on. Seed 0 is the public one."""
        return 1 + int.from_bytes(self.digest("inputs", name, attempt)) % 2**30


def read_key(assignment: Assignment) -> Key:
    path = assignment.secret
    if not path.is_file():
        raise UsageError(
            f"The secret {path} is missing. Put back the one that the bundles were made with, or "
            "for a new assignment run: rlcourse class init"
        )
    with path.open("rb") as file:
        secret = file.read(4096).removeprefix(b"\xef\xbb\xbf").strip()
    if len(secret) < MIN_LENGTH:
        raise UsageError(f"The secret in {path} could be guessed. Use {MIN_LENGTH}+ characters.")
    return Key(Key(secret).digest("assignment", assignment.name))
