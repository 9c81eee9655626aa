"""Run notebooks as a new learner would, with no exercise done, and store their outputs.

python -m tools.notebooks [LESSON ...]
"""

import os
import sys
import tempfile
import time

import nbformat
from nbclient import NotebookClient

from rlcourse._system.files import write_atomically
from rlcourse.course.syllabus import Lesson, find_lesson, lessons
from rlcourse.course.workspace import VARIABLE
from tools.starters import notebook_path, with_starters

METADATA = {
    "kernelspec": {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


def execute(lesson: Lesson) -> None:
    notebook = with_starters(lesson)
    notebook.metadata = nbformat.from_dict(METADATA)
    with tempfile.TemporaryDirectory() as folder:
        client = NotebookClient(
            notebook, timeout=300, record_timing=False, store_widget_state=False
        )
        client.execute(cwd=folder, env=os.environ | {VARIABLE: folder})
    notebook.metadata = nbformat.from_dict(METADATA)
    for cell in notebook.cells:
        if cell.cell_type == "code":  # a finished progress bar leaves an empty output
            cell.outputs = [out for out in cell.outputs if out.get("data") != {}]
    write_atomically(notebook_path(lesson), nbformat.writes(notebook) + "\n")


def main() -> None:
    for lesson in [*map(find_lesson, sys.argv[1:])] or lessons():
        start = time.perf_counter()
        execute(lesson)
        size = notebook_path(lesson).stat().st_size
        print(f"{lesson.notebook}: {time.perf_counter() - start:.0f} s, {size / 1000:.0f} kB")


if __name__ == "__main__":
    main()
