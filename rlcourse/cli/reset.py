"""`rlcourse reset`."""

from rlcourse.cli.arguments import Parser
from rlcourse.course import answers
from rlcourse.course.syllabus import find_lesson
from rlcourse.course.workspace import Workspace


def main(argv: list[str]) -> int:
    parser = Parser("reset")
    parser.add_argument("lesson", help="its name, such as ppo, or its number")
    lesson, workspace = find_lesson(parser.read(argv).lesson), Workspace.require()
    backup = answers.reset(lesson, workspace)
    print(f"exercises/{lesson.file} is fresh." + (f" Your old file is {backup}" if backup else ""))
    return 0
