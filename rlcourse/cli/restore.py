"""`rlcourse restore`."""

from rlcourse.cli.arguments import Parser
from rlcourse.course.saving import Answer
from rlcourse.course.syllabus import find_exercise
from rlcourse.course.workspace import Workspace


def main(argv: list[str]) -> int:
    parser = Parser("restore")
    parser.add_argument("exercise", help="its function's name, such as clipped_loss")
    parser.add_argument("version", type=int, help="its number in rlcourse history")
    args = parser.read(argv)
    exercise = find_exercise(args.exercise)
    version = Answer(Workspace.require(), exercise).restore(args.version)
    print(f"exercises/{exercise.lesson.file} now holds {exercise.name}, {version}.")
    return 0
