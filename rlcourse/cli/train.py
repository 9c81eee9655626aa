"""`rlcourse train`."""

import contextlib
import json
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlcourse import algos
from rlcourse._system.errors import UsageError, WorkerError
from rlcourse._system.files import unused_name
from rlcourse.cli.arguments import Parser, add_settings, find_envs_here, path
from rlcourse.cli.eval import navigation_figures
from rlcourse.core.settings import Settings

if TYPE_CHECKING:
    from rlcourse.runs.run import Run


def main(argv: list[str]) -> int:
    settings = vars(_parser(config_named_in(argv)).read(argv))
    algo, out, as_json = (settings.pop(name) for name in ("algo", "out", "json"))
    module = algos.module_of(algo)
    config = module.Config(**settings)

    from rlcourse.runs.storage import check_free

    name = re.sub(r"[^\w-]+", "-", f"{algos.known_name(algo)}-{config.env}-seed{config.seed}")[:100]
    check_free(out or unused_name(Path("runs", name)))
    find_envs_here()
    instrument, title = _instrument(config)

    def keep(run: "Run") -> Path:
        if instrument and (table := instrument.table()):
            run.tables[config.INSTRUMENT] = table
        return _save(run, out, Path("runs", name))

    with contextlib.redirect_stdout(sys.stderr):  # an env may print
        try:
            run = module.train(config, observe=instrument)
        except KeyboardInterrupt as stop:
            if not hasattr(stop, "run"):  # training had not begun
                raise
            run = stop.run
            print(f"Interrupted at step {run.steps:,}; keeping the agent.")
        except WorkerError as error:
            raise WorkerError(f"{error} The run so far is in {keep(error.run)}.") from error
        folder = keep(run)
        score = run.evaluate()
    extra = navigation_figures(run, score)

    if as_json:
        record = {"algo": run.algo, "env": config.env, "seed": config.seed, "steps": run.steps}
        record |= {"train_seconds": run.train_seconds, "eval_return": score.mean}
        print(json.dumps(record | extra | {"run": str(folder), "stopped": run.stopped}))
    else:
        print(f"{run.algo} on {config.env}, seed {config.seed}, device {run.device}")
        how = "With sampled actions" if extra else "Greedy return"
        print(f"Trained {run.steps:,} steps in {run.train_seconds:.1f} s. {how}: {score}")
        if extra:
            print(f"A random walk's SPL is {extra['random_spl']:.2f}.")
        if instrument:
            print(f"{title}: {instrument.report().verdict}")
        if table := run.tables.get("staleness"):
            stale = table["staleness"]
            print(
                f"Gradient staleness: {stale.mean():.2f} updates on average, {stale.max()} at most."
            )
        print(f"Saved to {folder}, for rlcourse plot, play and eval.")
    return 0


def config_named_in(argv: list[str]) -> type[Settings]:
    """The flags depend on the algorithm, so it is found before they are parsed."""
    named = [w for i, w in enumerate(argv) if w.lower() in algos.NAMES or (i == 0 and w[:1] != "-")]
    return algos.module_of(named[0]).Config if named else Settings


def _instrument(config: Settings) -> tuple[Any, str]:
    """What watches the run, and its title."""
    from rlcourse.debug import KLTrace, TargetAudit

    if config.INSTRUMENT == "kl_trace":
        return KLTrace(), "KL/ratio trace"
    if config.INSTRUMENT == "target_audit":
        return TargetAudit(), "Target audit"
    return None, ""


def _parser(config: type[Settings]) -> Parser:
    parser = Parser("train")
    parser.epilog = "rlcourse train ALGO --help lists all of an algorithm's settings."
    if config.PRESETS:
        parser.epilog = f"Presets change the usual values on {' and '.join(config.PRESETS)}."
    parser.add_argument("algo", help=", ".join(algos.NAMES))
    parser.add_argument("--out", type=path, metavar="DIR", help="A new folder. (usual: in runs/)")
    parser.add_argument("--json", action="store_true", help="Print one JSON document.")
    add_settings(parser, config)
    return parser


def _save(run: "Run", out: Path | None, default: Path) -> Path:
    """The folder was free before training. If it no longer is, the run is not lost for that."""
    try:
        return run.save(out or unused_name(default))
    except UsageError as error:
        print(f"rlcourse: {error} Using {default.parent}/ instead.", file=sys.stderr)
        return run.save(unused_name(default))
