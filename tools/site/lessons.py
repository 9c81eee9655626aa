"""A committed notebook, as a page to read."""

import itertools
import re

import nbformat
from nbformat.v4 import new_markdown_cell

from rlcourse.course.notebooks import CLAIM, exercise_name, has_tag
from rlcourse.course.predictions import feedback
from rlcourse.course.syllabus import Exercise, Lesson, Prediction, find_exercise
from tools import cloud
from tools.starters import (
    END_OF_FOLD,
    EXPLANATION,
    FOLD,
    PREDICT,
    QUESTION,
    notebook_path,
    unfolded,
)

HINTS = ("a question", "the idea", "nearly the code")
STAND_IN = re.compile(
    r"(?m)^(\w+ is not written yet, so the reference stands in|Made with the reference .*)\.\n"
)


def for_reading(lesson: Lesson, address: str) -> nbformat.NotebookNode:
    """Exercises get their hints, and what only a running notebook needs is left out.

    What answers a prediction is folded, outputs too.
    """
    notebook = nbformat.read(notebook_path(lesson), as_version=4)
    left_out = (cloud.TAG, CLAIM, QUESTION)
    shown = [cell for cell in notebook.cells if not any(has_tag(cell, tag) for tag in left_out)]
    cells = []
    for explains, group in itertools.groupby(shown, lambda cell: has_tag(cell, EXPLANATION)):
        readable = [_readable(cell, lesson) for cell in group]
        if explains:
            fold = FOLD.replace("<details>", '<details class="explanation">')
            readable = [new_markdown_cell(fold), *readable, new_markdown_cell(END_OF_FOLD)]
        cells += readable
    title, _, rest = cells[0].source.partition("\n")
    cells[0].source = f"{title}\n\n{_ways_to_run(lesson, address)}\n{rest}"
    notebook.cells = cells
    notebook.metadata.language_info.pygments_lexer = "python"
    return notebook


def _readable(cell: nbformat.NotebookNode, lesson: Lesson) -> nbformat.NotebookNode:
    if cell.cell_type == "markdown":
        return new_markdown_cell(
            unfolded(cell.source) if has_tag(cell, EXPLANATION) else cell.source
        )
    if name := exercise_name(cell.source):
        code = cell.source.partition("\n")[2]
        return new_markdown_cell(f"```python\n{code}\n```\n\n{_hints(find_exercise(name))}")
    if asked := PREDICT.search(cell.source):
        return new_markdown_cell(_question(lesson.prediction(asked[1])))
    for output in cell.outputs:
        if "text" in output:
            output.text = STAND_IN.sub("", output.text)
    cell.outputs = [output for output in cell.outputs if _says_something(output)]
    return cell


def _says_something(output: nbformat.NotebookNode) -> bool:
    """To a reader, who has no progress to be told of."""
    html = output.get("data", {}).get("text/html", "")
    return output.get("text") != "" and ": not started</b>" not in html


def _ways_to_run(lesson: Lesson, address: str) -> str:
    ways = [
        f"{{download}}`Download the notebook <../downloads/{lesson.notebook}>`",
        "[Run it on your machine](../docs/setup.md)",
        *(f"[{name}]({url})" for name, url in cloud.links(address, lesson.notebook).items()),
    ]
    return " · ".join(ways)


def _question(prediction: Prediction) -> str:
    """Opening a choice commits to it: `site.js` then opens the explanation."""
    choices = (
        f'<details class="choice"><summary>\n\n**{choice.letter}.** {choice.says}\n\n</summary>\n\n'
        f"{feedback(prediction, choice)}\n\n</details>"
        for choice in prediction.choices
    )
    opening = f'<div class="prediction">\n\n**Predict.** {prediction.question} Choose one:'
    return "\n\n".join([opening, *choices, "</div>"])


def _hints(exercise: Exercise) -> str:
    return "\n\n".join(
        f'<details class="hint"><summary>Hint {number}: {kind}</summary>\n\n{hint}\n\n</details>'
        for number, (kind, hint) in enumerate(zip(HINTS, exercise.hints, strict=True), 1)
    )
