"""The one place where the bytes of a user's file become text."""

import charset_normalizer

from rlcourse.core.errors import UsageError

# What editors and spreadsheets save. Offered every encoding, the library misreads short files.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def decode(data: bytes, name: object) -> str:
    """The text, without a byte order mark. `name` is what the error calls the file."""
    match = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1.0).best()
    if match is None:
        raise UsageError(f"{name} cannot be read as text. Save it as UTF-8.")
    return str(match)
