"""An exercise file made from a notebook that was handed in in its place."""

from rlcourse._system.errors import UsageError
from rlcourse.classroom.archives import Refused
from rlcourse.course import notebooks
from rlcourse.course.answers import is_attempted
from rlcourse.course.merging import merge
from rlcourse.course.source import MAX_BYTES, shipped
from rlcourse.course.syllabus import Exercise, Lesson

MAX_CELLS = 2000


def code_cells(content: bytes) -> list[str]:
    try:
        code = notebooks.code_cells(content)
        size = len("".join(code).encode())
    except ValueError as error:
        raise Refused("is not a notebook that can be read.") from error
    if size > MAX_BYTES or len(code) > MAX_CELLS:
        limit = f"{MAX_BYTES // 1000} kB or {MAX_CELLS:,} cells"
        raise Refused(f"holds over {limit} of code, and was not read.")
    return code


def exercise_file(cells: list[str], lesson: Lesson, broken: list[str]) -> bytes:
    """The starter file, with the cells that were edited. Those that do not parse go to `broken`.

    In the course's notebook only `%%exercise` cells count, and each owns its helpers, as for the
    learner. In any other every cell does, though only what an answer needs is ever run.
    """
    marked = [text for text in cells if notebooks.exercise_name(text)]
    file, plain, owned = shipped(lesson.starter), [], dict[Exercise, str]()
    for text in marked or cells:
        try:
            cell = notebooks.cell_source(text)
        except SyntaxError:
            broken.append(text)
            continue
        defined = [exercise for exercise in lesson.exercises if cell.definition(exercise.name)]
        edited = [exercise for exercise in defined if is_attempted(cell, exercise)]
        if named := [e for e in edited if e.name == notebooks.exercise_name(text)]:
            owned[named[0]] = cell.text
        elif edited or not defined:
            plain.append(cell.text)
    for exercise, text in owned.items():
        try:
            file = merge(file, text, exercise)
        except UsageError:
            plain.append(text)
    return "\n\n".join([file.text, *plain]).encode()
