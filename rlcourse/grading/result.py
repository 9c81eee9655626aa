"""The grade of one exercise."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, get_args

from rlcourse.course.syllabus import Exercise

Status = Literal["passed", "failed", "not_started", "error", "timeout"]
STATUSES = get_args(Status)


@dataclass(frozen=True)
class Result:
    """In `message`, lines that start with a space are code or values, and the rest is prose."""

    exercise: Exercise
    status: Status
    message: str = ""
    mistake: str | None = None
    case: int | None = None  # the number, from 1, of the case that the message is about
    doubt: str = ""  # why this computer may be at fault, and not the answer

    @property
    def summary(self) -> str:
        """Such as "not started", or "failed [no-clip]"."""
        return self.status.replace("_", " ") + (f" [{self.mistake}]" if self.mistake else "")

    def as_json(self) -> dict[str, Any]:
        return {
            "id": self.exercise.name,
            "file": self.exercise.lesson.file,
            "function": self.exercise.name,
            "status": self.status,
            "mistake": self.mistake,
            "message": self.message,
        }

    def __str__(self) -> str:
        lines = [f"{self.exercise.name}: {self.summary}"]
        for line in self._for_a_terminal():
            hang = " " * (8 if line.startswith(" ") else 2)
            lines += textwrap.wrap(
                line,
                100,
                initial_indent="  ",
                subsequent_indent=hang,
                break_long_words=False,
                break_on_hyphens=False,
            )
        return "\n".join(lines)

    def _for_a_terminal(self) -> Iterator[str]:
        """The message, with the line that a script needs where a notebook has `lesson` already."""
        for line in self.message.splitlines():
            if line.startswith(f'  lesson.case("{self.exercise.name}", {self.case}).'):
                yield "  from rlcourse.notebook import Lesson"
                yield f'  lesson = Lesson("{self.exercise.lesson_name}")'
            yield line
