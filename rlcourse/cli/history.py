"""`rlcourse history`."""

from rlcourse.cli.arguments import Parser
from rlcourse.course.history import History
from rlcourse.course.syllabus import find_exercise
from rlcourse.course.workspace import Workspace


def main(argv: list[str]) -> int:
    parser = Parser("history")
    parser.add_argument("exercise", help="its function's name, such as clipped_loss")
    parser.add_argument("version", nargs="?", type=int, help="show this one in full")
    args = parser.read(argv)
    print(History(Workspace.require(), find_exercise(args.exercise)).listing(args.version))
    return 0
