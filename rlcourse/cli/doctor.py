"""`rlcourse doctor`."""

import json
import sys

from rlcourse._system import confinement
from rlcourse._system.errors import UsageError
from rlcourse._system.files import write_atomically
from rlcourse.cli.arguments import Parser, number, path
from rlcourse.doctor.refusals import UNCONFINED

LAST_LINES = 10


def main(argv: list[str]) -> int:
    parser = Parser("doctor")
    parser.usage = (
        "%(prog)s (SCRIPT | -m MODULE) [--python PATH] [--seconds N] [--log FILE] [--json] [--yes] "
        "[-- ARGS]"
    )
    parser.epilog = (
        "ARGS go to the script. Exit status 1: a bug was found, or the script crashed. "
        "2: no env or no training was seen, or the request was bad."
    )
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument(
        "script",
        nargs="?",
        type=path,
        metavar="SCRIPT",
        help="a Python file or notebook that trains",
    )
    what.add_argument("-m", dest="module", metavar="MODULE", help="run this as `python -m` does")
    parser.add_argument(
        "--python",
        metavar="PATH",
        help="the script's interpreter (usual: the active environment's, or the project's)",
    )
    parser.add_argument(
        "--seconds", type=number, default=60, metavar="N", help="in all (usual: 60)"
    )
    parser.add_argument("--log", type=path, metavar="FILE", help="keep what the script printed")
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    parser.add_argument(
        "--yes", action="store_true", help="do not ask, where the system cannot refuse writes"
    )
    cut = argv.index("--") if "--" in argv else len(argv)
    try:
        args = parser.read(argv[:cut])
    except UsageError as error:
        if not str(error).startswith(("Unknown flag", "Unrecognized")):
            raise
        raise UsageError(f"{error}\nThe script's own arguments go after --.") from None
    if args.log and args.log.exists():
        raise UsageError(f"{args.log} already exists. Choose a new name.")

    from rlcourse.doctor.examination import examine

    if not (args.yes or confinement.available()):
        _ask(can_ask=not args.json and sys.stdin.isatty() and sys.stderr.isatty())
    if sys.stderr.isatty():
        name = args.script.name if args.script else args.module
        print(f"Running {name}, for at most {args.seconds} seconds...", file=sys.stderr)
    report = examine(
        args.script,
        argv[cut + 1 :],
        module=args.module,
        python=args.python,
        seconds=args.seconds,
        yes=True,
    )
    print(json.dumps(report.as_json()) if args.json else report)
    if report.crash is not None and report.output.strip():
        last = "\n".join(line[:200] for line in report.output.splitlines()[-LAST_LINES:])
        print(f"\nThe script's last output:\n{last}", file=sys.stderr)
    if args.log:
        write_atomically(args.log, report.output)
    if report.bugs or report.crash is not None:
        return 1
    return 2 if report.blind or (report.stopped == "refused" and not report.checked) else 0


def _ask(can_ask: bool) -> None:
    if not can_ask:
        raise UsageError(f"{UNCONFINED} To run it all the same, add --yes.")
    print(f"{UNCONFINED}\nRun it? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise UsageError("Nothing was run.")
