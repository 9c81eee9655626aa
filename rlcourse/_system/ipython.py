"""The IPython shell that is running, if any. IPython itself is never imported for this."""

import sys
from typing import Any


def running_shell() -> Any:
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
