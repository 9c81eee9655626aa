"""What a lesson's notebook uses: its exercises, their grades, and the package's source."""

from rlcourse.notebook.case import Case
from rlcourse.notebook.display import show_diff, show_source
from rlcourse.notebook.lesson import Lesson

__all__ = ["Case", "Lesson", "show_diff", "show_source"]
