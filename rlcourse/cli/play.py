"""`rlcourse play`."""

import rlcourse
from rlcourse.cli.arguments import KEYWORDS, Parser, find_envs_here, new_file, path


def main(argv: list[str]) -> int:
    parser = Parser("play")
    parser.add_argument("run", type=path, help="the folder that train wrote")
    parser.add_argument("--out", type=path, metavar="FILE", help="default: play.gif in the run")
    parser.add_argument("--steps", type=int, default=500, help="the most to record; default: 500")
    parser.add_argument("--seed", type=int, default=0, help="of the episode; default: 0")
    parser.add_argument("--env", help="a Gymnasium id; default: the run's")
    parser.add_argument("--env-kwargs", help="arguments to change", **KEYWORDS)
    args = parser.read(argv)

    out = new_file(args.out, args.run / "play.gif", (".gif",))
    find_envs_here()
    run = rlcourse.Run.load(args.run, strict=False)
    from rlcourse.viz import animate

    env = run.env_for(args.env, args.env_kwargs)
    animation = animate(run, steps=args.steps, seed=args.seed, env=env)
    animation.save(out)
    print(f"{animation.alt}\nSaved {out}")
    return 0
