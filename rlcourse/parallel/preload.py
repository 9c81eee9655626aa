"""Sets up the fork server of `starting.py`, which can be told only to import a module."""

import atexit
import os
import signal
import sys

from rlcourse.core.processes import importing, silence

if any("multiprocessing.forkserver import" in word for word in sys.orig_argv):
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches us too; the parent decides
    silence(1, 2)  # or whoever reads the parent's output would wait for this process too
    with importing():
        import gymnasium  # noqa: F401
        import torch  # noqa: F401
    atexit.register(os._exit, 0)  # a tidy exit takes most of a second once torch is loaded
