"""Ray's defaults that do not suit a library, changed for as long as `ray.init` takes.

Several reach out to the network, or wait for minutes, and have no public switch. Those are changed
by their private names, and a name that has gone is an error: Ray would otherwise start unguarded.
"""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator
from functools import partial
from pkgutil import resolve_name
from typing import Any
from unittest import mock

from rlcourse._system.errors import UsageError
from rlcourse._system.extras import install_command

CONNECT_SECONDS = 5


def private(name: str) -> Any:
    """What has this name below `ray._private`."""
    try:
        return resolve_name(f"ray._private.{name}")
    except (ImportError, AttributeError) as error:
        raise UsageError(
            f"This version of Ray has no ray._private.{name}, which rlcourse needs. "
            f"For one that has, run: {install_command('ray')}"
        ) from error


@contextlib.contextmanager
def kept_local() -> Iterator[None]:
    """A Ray node that starts in this block listens on loopback, and asks nothing of the network."""
    find_node = "services.get_node_to_connect_for_driver"
    changes = {
        # Else Ray finds its address by a route to a public DNS server, and listens everywhere.
        "ray_constants.ENABLE_RAY_CLUSTER": False,
        "ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV": False,  # it uploads the current folder
        "worker.listen_error_messages": _nothing,  # it prints each death to standard output
        # The API server asks the clouds' metadata addresses where it is, even with no dashboard
        # and with usage reporting off. The monitors serve the autoscaler and the logs.
        "node.Node.start_api_server": _nothing,
        "node.Node.start_monitor": _nothing,
        "node.Node.start_log_monitor": _nothing,
        find_node: partial(private(find_node), timeout_seconds=CONNECT_SECONDS),
    }
    variables = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, variables))
        os.environ.pop("RAY_REDIS_ADDRESS", None)
        for name, value in changes.items():
            private(name)
            stack.enter_context(mock.patch(f"ray._private.{name}", value))
        yield


@contextlib.contextmanager
def signals_kept() -> Iterator[None]:
    names = [name for name in ("SIGINT", "SIGTERM", "SIGBREAK") if hasattr(signal, name)]
    handlers = {name: signal.getsignal(getattr(signal, name)) for name in names}
    try:
        yield
    finally:
        for name, handler in handlers.items():
            if handler is not None and threading.current_thread() is threading.main_thread():
                signal.signal(getattr(signal, name), handler)


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Until it has a log file, Ray's C++ half writes straight to the process's own output."""
    with contextlib.ExitStack() as stack, open(os.devnull, "w") as nowhere:  # noqa: PTH123
        for number, stream in ((1, sys.__stdout__), (2, sys.__stderr__)):
            if stream:
                stream.flush()
                stack.callback(os.close, saved := os.dup(number))
                stack.callback(os.dup2, saved, number)
                stack.callback(stream.flush)
                os.dup2(nowhere.fileno(), number)
        yield


def _nothing(*args: Any, **keywords: Any) -> None:
    pass
