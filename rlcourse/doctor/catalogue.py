"""The kinds of bug that the doctor checks, in the order in which its findings are ranked."""

from rlcourse.bugs.kinds import BUG_KINDS

KINDS = {name: kind for name, kind in BUG_KINDS.items() if kind.fix}
