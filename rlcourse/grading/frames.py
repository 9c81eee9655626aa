"""Telling the learner's frames from those of the grader and the libraries."""

import dis
import sysconfig
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CodeType, TracebackType
from typing import NamedTuple

from rlcourse.course.syllabus import PACKAGE

_STANDARD = Path(sysconfig.get_path("stdlib"))


class Frame(NamedTuple):
    file: str
    line: int
    function: str
    times: int = 1  # how often it is on the stack


def is_learners(file: str) -> bool:
    """Whether code of this file name is a cell's or a file's of the learner, and no library's."""
    if file.startswith("<"):
        return not file.startswith(("<frozen ", "<string>"))
    path = Path(file)
    installed = {"site-packages", "dist-packages"} & set(path.parts)
    return path.is_absolute() and not (installed or {PACKAGE, _STANDARD} & set(path.parents))


def learners_frames(stack: Iterable[Frame], filename: str) -> list[Frame]:
    """Those of this exercise file and of the modules beside it, each once, the innermost last."""
    folder = Path(filename).parent
    own = [
        frame
        for frame in stack
        if frame.file == filename
        or (is_learners(frame.file) and folder in Path(frame.file).parents)
    ]
    counts = Counter(own)
    order = [frame for frame in counts if frame != own[-1]] + own[-1:]
    return [frame._replace(times=counts[frame]) for frame in order]


def learners_traceback(trace: TracebackType | None) -> TracebackType | None:
    """Without the other frames, so that a debugger opens in the learner's. Whole if it has none."""
    kept = None
    for entry in reversed([*entries(trace)]):
        if is_learners((code := entry.tb_frame.f_code).co_filename):
            line = entry.tb_lineno or _loop_line(code, entry.tb_lasti)
            kept = TracebackType(kept, entry.tb_frame, entry.tb_lasti, line)
    return kept or trace


def entries(trace: TracebackType | None) -> Iterator[TracebackType]:
    while trace:
        yield trace
        trace = trace.tb_next


def frame_at(code: CodeType, offset: int, line: int | None) -> Frame:
    return Frame(code.co_filename, line or _loop_line(code, offset), code.co_name)


def _loop_line(code: CodeType, offset: int) -> int:
    """A loop's jump back may have no line, and is just where it gets stopped. Its target has."""
    jumps = {x.offset: x.argval for x in dis.get_instructions(code) if x.opcode in dis.hasjrel}
    lines = (line for _, end, line in code.co_lines() if line and end > jumps.get(offset, offset))
    return next(lines, code.co_firstlineno)
