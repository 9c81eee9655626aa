"""Committing to a prediction. Nothing is revealed before that."""

from rlcourse.course.syllabus import Lesson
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

    mine, right = choices[letter], choices[prediction.right]
    if mine is right:
        parts = [f"✓ **{letter} is right.** {mine.why}"]
    else:
        parts = [f"✗ **Not {letter}.** {mine.why}", f"**It is {right.letter}.** {right.why}"]
    if first in choices and first != letter:
        parts.append(f"Your first prediction was {first}.")
    return "\n\n".join(parts)
