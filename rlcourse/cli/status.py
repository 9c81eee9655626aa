"""`rlcourse status`."""

from rlcourse.cli.arguments import Parser
from rlcourse.course.saving import stale_save_warning
from rlcourse.course.syllabus import lessons
from rlcourse.course.workspace import Workspace
from rlcourse.grading.grade import grade_workspace


def main(argv: list[str]) -> int:
    Parser("status").read(argv)
    workspace = Workspace.find()
    if workspace is None:
        print("There is no workspace here. Go to yours, or begin with: rlcourse start")
        return 0
    results = grade_workspace(workspace)
    marks = {"passed": "#", "not_started": "."}
    print(f"Workspace: {workspace.root}\n")
    for lesson in lessons():
        bar = "".join(marks.get(r.status, "x") for r in results if r.exercise in lesson.exercises)
        print(f"  {lesson.number} {lesson.title:<20}{bar:<8}{bar.count('#')}/{len(bar)}")
    left = [result for result in results if result.status != "passed"]
    print(f"\n{len(results) - len(left)} of {len(results)} passed (# passed, x wrong, . to do).")
    for lesson in dict.fromkeys(result.exercise.lesson for result in left):
        if warning := stale_save_warning(workspace, lesson):
            print(warning)
    if wrong := [result for result in left if result.status != "not_started"]:
        exercise = wrong[0].exercise
        file = workspace.exercise_file(exercise.lesson)
        print(f'Next: mend {exercise.name}. To see what is wrong: rlcourse grade "{file}"')
    elif left:
        exercise = left[0].exercise
        print(f"Next: {exercise.name} (about {exercise.minutes} minutes), in {exercise.link}")
    return 0
