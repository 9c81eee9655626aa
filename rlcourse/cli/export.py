"""`rlcourse export`."""

import rlcourse
from rlcourse._system.files import unused_name
from rlcourse.cli.arguments import Parser, find_envs_here, path


def main(argv: list[str]) -> int:
    parser = Parser("export")
    parser.add_argument("run", type=path, help="the folder that train wrote")
    words = "a new .pt2 or .onnx file; default: policy.pt2 in the run"
    parser.add_argument("--out", type=path, metavar="FILE", help=words)
    args = parser.read(argv)

    find_envs_here()
    run = rlcourse.Run.load(args.run, strict=False)
    print(f"Saved {run.export(args.out or unused_name(args.run / 'policy.pt2'))}")
    return 0
