"""Committing to a prediction. Nothing is revealed before that."""

from rlcourse.course.syllabus import Choice, Lesson, Prediction
from rlcourse.course.workspace import Workspace


def commit(lesson: Lesson, name: str, letter: str, workspace: Workspace) -> str:
    """Markdown that says why `letter` is right or wrong. Without one, the first that was given."""
    prediction, key = lesson.prediction(name), f"{lesson.name}.{name}"
    choices = {choice.letter: choice for choice in prediction.choices}
    first = str(workspace.recall("predictions").get(key, ""))
    letter = str(letter).strip(" .()").lower() or first
    if letter not in choices:
        *most, last = choices
        return f"No prediction yet. Put {', '.join(most)} or {last} in the quotes, and run again."
    if not first:
        workspace.remember("predictions", {key: letter})

    again = (
        f"\n\nYour first prediction was {first}." if first in choices and first != letter else ""
    )
    return feedback(prediction, choices[letter]) + again


def feedback(prediction: Prediction, choice: Choice) -> str:
    """Markdown: why this choice is right, or why it is wrong and another is right."""
    (right,) = (x for x in prediction.choices if x.letter == prediction.right)
    if choice == right:
        return f"✓ **{choice.letter} is right.** {choice.why}"
    return f"✗ **Not {choice.letter}.** {choice.why}\n\n**It is {right.letter}.** {right.why}"
