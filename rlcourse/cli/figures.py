"""What the subcommands that draw learning curves share."""

import io
from pathlib import Path
from typing import TYPE_CHECKING

from rlcourse._system.files import write_atomically
from rlcourse.cli.arguments import Parser

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SUFFIXES = (".png", ".svg", ".pdf")
SOURCES = "a run, a sweep, another library's log, a folder of runs or of logs, or a glob pattern"


def add_columns(parser: Parser) -> None:
    group = parser.add_argument_group("for a CSV file in no known format")
    group.add_argument("--x", metavar="COLUMN", help="the env steps so far")
    group.add_argument("--y", metavar="COLUMN", help="the returns")
    group.add_argument("--lengths", metavar="COLUMN", help="in place of --x: episode lengths")


def save_figure(figure: "Figure", path: Path) -> None:
    content = io.BytesIO()
    figure.savefig(content, format=path.suffix[1:].lower(), dpi=120)
    write_atomically(path, content.getvalue())
