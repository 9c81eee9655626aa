"""A lesson's notebook as the learner gets it, and the answers in one that they have used."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from rlcourse.course.source import Source
from rlcourse.course.syllabus import MATERIAL, Lesson

MAGIC = "%%exercise "
CLAIM = "claim"  # the tag of a cell that asserts what the text claims. Only the tests run it.
Notebook = dict[str, Any]


def learners_copy(lesson: Lesson) -> Notebook:
    """With no outputs and no claims, since both give results away."""
    notebook = json.loads((MATERIAL / "notebooks" / lesson.notebook).read_bytes())
    notebook["cells"] = [cell for cell in notebook["cells"] if not has_tag(cell, CLAIM)]
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            cell |= {"outputs": [], "execution_count": None}
    return notebook


def as_bytes(notebook: Notebook) -> bytes:
    """As Jupyter writes it."""
    return (json.dumps(notebook, indent=1, sort_keys=True, ensure_ascii=False) + "\n").encode()


def has_tag(cell: Mapping[str, Any], tag: str) -> bool:
    return tag in cell["metadata"].get("tags", [])


def exercise_name(cell_text: str) -> str | None:
    """The exercise that an `%%exercise` cell names."""
    magic = re.match(rf"\s*{MAGIC}\s*(\w+)", cell_text)
    return magic[1] if magic else None


def code_cells(content: bytes) -> list[str]:
    """The text of each. Raises ValueError if this is no notebook."""
    try:
        cells = json.loads(content)["cells"]
        return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    except (LookupError, TypeError, RecursionError) as error:
        raise ValueError("it is not a notebook") from error


def cell_source(text: str, translate: Callable[[str], str] = lambda line: "") -> Source:
    """A cell as Python, line for line. `translate` rewrites lines such as `%time` or `!ls`."""
    text = re.sub(rf"\A\s*{MAGIC}.*", "", text)
    try:
        return Source(text, "cell")
    except SyntaxError:
        return Source(re.sub(r"(?m)^[%!].*", lambda line: translate(line[0]), text), "cell")
