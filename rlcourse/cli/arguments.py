"""Parsing a subcommand's arguments, with one-line errors."""

import argparse
import re
import sys
from pathlib import Path
from typing import Any, Literal, NoReturn, get_origin

from rlcourse._system.errors import UsageError, unknown
from rlcourse._system.files import unused_name
from rlcourse.cli import COMMANDS
from rlcourse.core.settings import EnvSource, Settings


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str) -> None:
        # An abbreviation that works today would break when a later flag starts the same way.
        super().__init__(f"rlcourse {command}", description=COMMANDS[command], allow_abbrev=False)

    def read(self, argv: list[str]) -> argparse.Namespace:
        flags, words = list(self._option_string_actions), list[str]()
        for word in argv:
            if word.startswith("--") and word != "--":
                flag, equals, value = word.partition("=")
                if flag.replace("_", "-") not in flags:
                    raise unknown("flag", flag, flags)
                word = flag.replace("_", "-") + equals + value
            # argparse would take -1e-3 for a flag.
            if re.fullmatch(r"-([\d.].*|inf|nan)", word) and words and words[-1] in flags:
                word = f"{words.pop()}={word}"
            words.append(word)
        return self.parse_args(words)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[0].upper()}{message[1:]}. See: {self.prog} --help")


def add_settings(parser: Parser, config: type[Settings], skip: tuple[str, ...] = ()) -> None:
    """A flag for each field. One that is not given stays out of the result, so presets apply."""
    for name, (kind, setting) in config.declared().items():
        if name in skip:
            continue
        how: dict[str, Any] = {"type": number, "metavar": "N"}
        if kind is bool:
            how = {"action": argparse.BooleanOptionalAction}
        elif kind == tuple[int, ...]:
            how["nargs"] = "+"
        elif kind in (str, EnvSource) or get_origin(kind) is Literal:
            how = {}
        usual = "none" if setting.usual == "" else setting.usual
        flag, words = "--" + name.replace("_", "-"), f"{setting.help} (usual: {usual})"
        parser.add_argument(flag, default=argparse.SUPPRESS, help=words, **how)


def path(text: str) -> Path:
    return Path(text).expanduser()


def number(text: str) -> float:
    """Reads 50000, 50_000 and 5e4 alike. The setting itself checks the range."""
    try:
        return int(text)
    except ValueError:
        return float(text)


def new_file(chosen: Path | None, default: Path, suffixes: tuple[str, ...]) -> Path:
    """Where a picture goes: never over an existing file."""
    if chosen is None:
        return unused_name(default)
    if chosen.exists():
        raise UsageError(f"{chosen} already exists. Choose a new name.")
    if chosen.suffix.lower() not in suffixes:
        raise UsageError(f"{chosen} must end in {' or '.join(suffixes)}.")
    return chosen


def find_envs_here() -> None:
    """Let an id such as `my_module:MyEnv-v0` find its module in the current folder."""
    sys.path.append(str(Path.cwd()))
