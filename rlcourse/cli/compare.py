"""`rlcourse compare`."""

import dataclasses
import json
from pathlib import Path

from rlcourse.cli.arguments import Parser, new_file, path
from rlcourse.cli.figures import SOURCES, SUFFIXES, add_columns, save_figure


def main(argv: list[str]) -> int:
    parser = Parser("compare")
    parser.epilog = (
        "Two RUNS are two sets. One, or three and more, are one set, and so is any number with "
        "--algo, --env or --against. Exit status 1: below the band, and no setting explains it."
    )
    parser.add_argument("runs", nargs="+", metavar="RUNS", help=SOURCES)
    parser.add_argument(
        "--against", nargs="+", action="extend", metavar="RUNS", help="the second set"
    )
    parser.add_argument("--algo", metavar="A", help="the band's algorithm, for CSV files")
    parser.add_argument("--env", metavar="ID", help="the band's env, if the files do not say")
    parser.add_argument("--out", type=path, metavar="FILE", help="default: a new compare.png here")
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    words = "for a log that does not say: each value is the mean of the last N episodes"
    parser.add_argument("--window", type=int, metavar="N", help=words)
    add_columns(parser)
    args = parser.read(argv)
    out = new_file(args.out, Path("compare.png"), SUFFIXES)

    from rlcourse.debug import compare

    runs, other = args.runs, args.against
    if len(runs) == 2 and not (other or args.algo or args.env):
        runs, other = runs
    columns = {"x": args.x, "y": args.y, "lengths": args.lengths, "window": args.window}
    result = compare(runs, other, algo=args.algo, env=args.env, **columns)
    save_figure(result.plot(), out)
    if args.json:
        record = {"verdict": result.outcome, "side": result.side, "message": result.verdict}
        scores = [values.tolist() for values in result.scores]
        findings = [dataclasses.asdict(finding) for finding in result.findings]
        facts = {"steps": round(result.at[-1]), "scores": scores, "findings": findings}
        print(json.dumps({**record, **facts, **result.numbers, "figure": str(out)}))
    else:
        print(f"{result}\nSaved {out}")
    return 1 if result.bugs else 0
