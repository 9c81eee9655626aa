"""`rlcourse record`."""

import rlcourse
from rlcourse.cli.arguments import Parser, find_envs_here, new_file, path


def main(argv: list[str]) -> int:
    parser = Parser("record")
    parser.add_argument("run", type=path, help="the folder that train wrote")
    parser.add_argument("--out", type=path, metavar="FILE", help="default: a file in the run")
    parser.add_argument("--episodes", type=int, help="default: 20, or 100 a navigation target")
    parser.add_argument("--seed", type=int, default=0, help="of the episodes; default: 0")
    parser.add_argument("--env", help="a Gymnasium id; default: the run's")
    parser.add_argument("--oracle", action="store_true", help="the oracle, on the run's targets")
    args = parser.read(argv)

    out = new_file(args.out, args.run / "demonstrations.safetensors", (".safetensors",))
    find_envs_here()
    run = rlcourse.Run.load(args.run, strict=False)
    expert = run.tasks if args.oracle else run
    recorded = rlcourse.Demonstrations.record(expert, args.episodes, seed=args.seed, env=args.env)
    print(f"{repr(recorded).strip('<>')}.\nSaved {recorded.save(out)}")
    return 0
