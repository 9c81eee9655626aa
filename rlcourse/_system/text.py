"""The one place where the bytes of a user's file become text."""

import logging

from rlcourse._system.errors import UsageError

# What editors and spreadsheets save, tried in this order unless there is a byte order mark.
# A statistical detector would now and then take a short UTF-8 roster for something else.
_UNMARKED = ["utf-8", "windows-1252"]
_KNOWN = [*_UNMARKED, "utf-16le", "utf-16be"]

logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # it warns of every empty file


def decode(data: bytes, name: object) -> str:
    """The text, without a byte order mark. `name` is what the error calls the file."""
    from bs4.dammit import UnicodeDammit  # slow to import, and training never needs it

    read = UnicodeDammit(data, user_encodings=_UNMARKED)
    text = read.unicode_markup or ""
    guessed = read.contains_replacement_characters or read.original_encoding not in _KNOWN
    if text and (guessed or "\0" in text):
        raise UsageError(f"{name} cannot be read as text. Save it as UTF-8.")
    return text
