"""The far side of `isolation.py`.

It writes a line once it is ready, then reads a line of JSON and writes one, until it is ended.
"""

import contextlib
import json
import os
import pkgutil
import sys
from pathlib import Path
from typing import BinaryIO

from rlcourse._system.confinement import give_up_capabilities
from rlcourse._system.own_process import silence

MAX_FILE = 100 << 20  # bytes in one file that a child writes; Windows has no such limit


def prepare() -> None:
    import gymnasium  # noqa: F401
    import torch

    torch.optim.SGD([torch.zeros(1)])  # the first optimizer spends a second on imports


def guarded(requests: BinaryIO, replies: BinaryIO, folder: Path) -> None:
    give_up_capabilities()
    answer(requests, replies, folder)


def answer(requests: BinaryIO, replies: BinaryIO, folder: Path) -> None:
    (folder / "work").mkdir()
    os.chdir(folder / "work")  # so ".." is scratch too
    if sys.platform != "win32":
        import resource

        for limit, size in ((resource.RLIMIT_FSIZE, MAX_FILE), (resource.RLIMIT_CORE, 0)):
            with contextlib.suppress(ValueError):  # it is lower already
                resource.setrlimit(limit, (size, size))
    silence(1, 2)
    own_id = os.getpid()
    replies.write(b"ready\n")
    replies.flush()
    for line in requests:
        request = json.loads(line)
        sys.path[:] = request["path"]
        reply = pkgutil.resolve_name(request["target"])(**request["arguments"])
        if os.getpid() != own_id:  # a fork that the function made has no answer to give
            break
        replies.write(json.dumps(reply).encode() + b"\n")
        replies.flush()
