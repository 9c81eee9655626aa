"""Build the site from the committed notebooks and docs. No notebook is run."""

import argparse
import sys
from pathlib import Path

from rlcourse._system.errors import UsageError
from tools.cloud import ROOT, repository
from tools.site.build import build


def main() -> None:
    parser = argparse.ArgumentParser("python run.py site", description=__doc__)
    parser.add_argument("out", nargs="?", type=Path, default=ROOT / "build" / "site", metavar="DIR")
    out = parser.parse_args().out.resolve()
    try:
        build(out, repository())
    except UsageError as error:
        sys.exit(str(error))
    print(f'The site is in {out}. To read it: python -m http.server -b 127.0.0.1 -d "{out}"')


if __name__ == "__main__":
    main()
