"""Connecting to Ray: the caller's own, a cluster at an address, or a private one on loopback."""

import contextlib
import importlib
import logging
import os
import shutil
import socket
import sys
import tempfile
from collections.abc import Iterator
from subprocess import DEVNULL, PIPE, Popen
from typing import Any
from unittest import mock

import psutil

from rlcourse._system.errors import UsageError, first_line
from rlcourse._system.extras import install_command
from rlcourse._system.processes import kill
from rlcourse.parallel.cores import usable_cores
from rlcourse.parallel.ray_defaults import (
    CONNECT_SECONDS,
    kept_local,
    private,
    signals_kept,
    silenced,
)

# How a gRPC client opens: the HTTP/2 greeting and an empty SETTINGS frame, whose type is 4.
_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])
# If we are killed outright, Ray's agents spend a minute trying to report it, and its files stay.
_WATCHDOG = """
import contextlib, shutil, sys, psutil
family = [p for p in psutil.process_iter() if str(p.pid) in sys.argv[2:]]
sys.stdin.read()  # until our end of the pipe closes
for process in family:
    with contextlib.suppress(psutil.Error):
        process.kill()
shutil.rmtree(sys.argv[1], ignore_errors=True)
"""


@contextlib.contextmanager
def connected(address: str = "") -> Iterator[Any]:
    """Yields the module `ray`, ready for use. Only what was opened here is closed afterwards."""
    ray = import_ray()
    if ray.is_initialized():
        _check_same(address, ray.get_runtime_context().gcs_address)
        yield ray
        return
    with contextlib.ExitStack() as stack:
        stack.enter_context(signals_kept())
        if address:
            address = _answering(address)
            stack.callback(ray.shutdown)
            _init(ray, address)
        else:
            stack.enter_context(_private(ray))
        yield ray


def import_ray() -> Any:
    hook = sys.excepthook
    try:
        with mock.patch.dict(os.environ):
            return importlib.import_module("ray")
    except ImportError as error:
        raise UsageError(f"The ray backend needs Ray. Run: {install_command('ray')}") from error
    finally:
        sys.excepthook = hook


def node_cores() -> dict[str, float]:
    """The CPUs of each living node that has any, by the node's id."""
    nodes = [node for node in import_ray().nodes() if node["Alive"]]
    return {node["NodeID"]: cpus for node in nodes if (cpus := node["Resources"].get("CPU"))}


def cluster_cores() -> int:
    return int(sum(node_cores().values()))


def _init(ray: Any, address: str, **options: Any) -> None:
    with kept_local(), silenced():
        if address != "local":  # the number of attempts to connect, which is 20 by default
            os.environ["RAY_gcs_server_port_wait_time_s"] = "1"  # noqa: SIM112
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL, **options)
        except Exception as error:
            raise _refusal(address, error) from error


@contextlib.contextmanager
def _private(ray: Any) -> Iterator[None]:
    """A Ray of our own. Its processes and files go afterwards, even if it only half started."""
    # A socket's path may have only about 100 characters, and macOS's own folder takes half.
    short = None if sys.platform == "win32" else os.environ.get("RAY_TMPDIR", "/tmp")
    folder, watchdog = tempfile.mkdtemp(prefix="ray-", dir=short), []
    try:
        _init(
            ray,
            "local",  # with no address, Ray joins RAY_ADDRESS or any cluster that it finds
            include_dashboard=False,
            num_cpus=usable_cores(),
            num_gpus=0,  # workers reserve none, and still see them all
            resources={"TPU": 0},  # on finding one, Ray would ask a metadata address about it
            object_store_memory=200 * 2**20,
            _temp_dir=folder,
        )
        pids = [str(process.pid) for process in _family(folder)]
        command = [sys.executable, "-P", "-c", _WATCHDOG, folder, *pids]
        pipes: Any = {"stdin": PIPE, "stdout": DEVNULL, "stderr": DEVNULL}
        watchdog.append(Popen(command, start_new_session=True, **pipes))
        yield
    finally:
        family = _family(folder)  # with the watchdog
        try:
            ray.shutdown()
        finally:  # which does not wait for the workers, and knows nothing of a failed start
            kill(family)
            for dog in watchdog:
                dog.communicate()
            psutil.wait_procs(family, timeout=1)
            shutil.rmtree(folder, ignore_errors=True)


def _family(folder: str) -> list[psutil.Process]:
    """Our children that were given this folder, and all that they started."""
    family = []
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.Error):
            if any(folder in word for word in child.cmdline()):
                family += [child, *child.children(recursive=True)]
    return family


def _answering(address: str) -> str:
    """HOST:PORT, if a server like Ray's answers there. Ray itself would retry for minutes."""
    if address == "auto":
        try:
            address = private("services.get_ray_address_from_environment")(address, None)
        except ConnectionError as error:
            raise UsageError("Found no running Ray. Give its address as HOST:PORT.") from error
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 2**16) or "/" in host:
        raise UsageError(f"address must be auto, or the head node's HOST:PORT, not {address!r}.")
    try:
        with socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS) as line:
            if os.environ.get("RAY_USE_TLS", "0").lower() not in ("1", "true"):
                line.sendall(_GREETING)
                if line.recv(9)[3:4] != b"\x04":
                    raise ConnectionError("something else answers there")
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or first_line(error)
        raise UsageError(
            f"Found no Ray at {address}: {cause}. Give the address that `ray start --head` printed."
        ) from error
    return address


def _refusal(address: str, error: Exception) -> UsageError:
    if address == "local":
        return UsageError(f"Cannot start Ray: {first_line(error)}. Use backend 'local'.")
    if "No node info found" in str(error.__cause__):
        way_out = f"Join it first: ray start --address {address} --num-cpus 0"
        return UsageError(f"This machine is no node of the Ray at {address}. {way_out}")
    if isinstance(error, import_ray().exceptions.AuthenticationError):
        way_out = "Copy ~/.ray/auth_token here from its head node."
        return UsageError(f"This machine lacks the token of the Ray at {address}. {way_out}")
    return UsageError(f"Cannot use the Ray at {address}: {first_line(error)}.")


def _check_same(address: str, current: str) -> None:
    host, _, port = address.rpartition(":")
    if address in ("", "auto", current):
        return
    if host in ("localhost", "127.0.0.1") and current.endswith(f":{port}"):
        return
    raise UsageError(
        f"This process is connected to the Ray at {current} already, not to {address}. "
        "Leave the address out, or call ray.shutdown() first."
    )
