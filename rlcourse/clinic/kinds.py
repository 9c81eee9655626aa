"""What a diagnosis may say."""

from rlcourse.bugs.kinds import BUG_KINDS

NOTHING = "nothing-wrong"

_TITLES = {name: kind.title for name, kind in BUG_KINDS.items() if kind.in_clinic}
CHOICES = dict(sorted((_TITLES | {NOTHING: "the script does what its sheet says"}).items()))
