"""`rlcourse plot`."""

from pathlib import Path
from typing import TYPE_CHECKING

import rlcourse
from rlcourse.cli.arguments import Parser, new_file, path
from rlcourse.cli.figures import SUFFIXES, save_figure
from rlcourse.core.errors import UsageError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from rlcourse.runs.run import Run


def main(argv: list[str]) -> int:
    parser = Parser("plot")
    parser.add_argument("runs", nargs="+", type=path, help="folders that train or sweep wrote")
    parser.add_argument("--out", type=path, metavar="FILE", help="default: plot.png in the first")
    parser.add_argument("--update", type=int, metavar="N", help="draw the inside of this update")
    args = parser.read(argv)

    out = new_file(args.out, args.runs[0] / "plot.png", SUFFIXES)
    runs = [rlcourse.load(folder) for given in args.runs for folder in _folders(given)]
    save_figure(_draw(runs, args.update), out)
    print(f"Saved {out}")
    return 0


def _folders(given: Path) -> list[Path]:
    """The runs of a sweep's folder, or else the folder itself."""
    from rlcourse.sweeps.folder import run_folders

    if (given / "run.json").exists():
        return [given]
    folders = run_folders(given)
    if not folders and (given / "sweep.json").exists():
        raise UsageError(f"The sweep in {given} has no finished run. Run it again.")
    return folders or [given]


def _draw(runs: list["Run"], update: int | None) -> "Figure":
    from rlcourse.debug.kl import verdict as trace_verdict
    from rlcourse.debug.kl.figure import run_figure, trace_figure
    from rlcourse.debug.kl.table import stored_trace
    from rlcourse.debug.targets import verdict as target_verdict
    from rlcourse.debug.targets.figure import audited_run_figure
    from rlcourse.debug.targets.table import stored_audit
    from rlcourse.viz.curves import grouped, learning_curves

    trace = stored_trace(runs[0].tables) if len(runs) == 1 else {}
    if not trace:
        if update is not None:
            raise UsageError(
                "--update needs one run, saved with a KL/ratio trace by rlcourse train."
            )
        if len(runs) == 1 and (audit := stored_audit(runs[0].tables)):
            print(target_verdict.judge(audit))
            return audited_run_figure(runs[0], audit)
        return learning_curves(grouped(runs))
    print(trace_verdict.judge(trace, update))
    return run_figure(runs[0], trace) if update is None else trace_figure(trace, update)
