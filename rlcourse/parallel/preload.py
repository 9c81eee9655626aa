"""What the fork server imports once, so that its workers need not.

Nothing here may touch CUDA, or even ask whether there is a GPU: no fork could use one afterwards.
"""

import os
import signal

from rlcourse._system.own_process import importing

os.environ.pop("PYTHONSAFEPATH", None)  # it was for the server's own start, not for its children
usual = signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches us too; the parent decides
with importing():
    import gymnasium  # noqa: F401
    import torch

    torch.optim.Adam([torch.zeros(1)])  # a process's first optimizer takes a second of imports
signal.signal(signal.SIGINT, usual)
