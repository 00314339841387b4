"""Join the Ray cluster that the user names. Left to itself, Ray would look for one, or start one."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import ray
from ray._private import ray_constants, utils

from powsmith.errors import DeviceError

_connecting = threading.Lock()
_connected_by: int | None = None


def require() -> None:
    """Before any call of Ray's: once the program has shut Ray down, the next call would start it again."""
    if not ray.is_initialized():
        raise DeviceError("this process has left the Ray cluster")


def connect() -> None:
    """Use the program's own connection if it has one, and otherwise RAY_ADDRESS."""
    global _connected_by
    with _connecting:
        if _connected_by not in (None, os.getpid()):
            raise DeviceError("ray cannot run in a child forked after it was connected: use spawn")
        if not ray.is_initialized():
            _join(_address())
        _connected_by = os.getpid()


def _address() -> str:
    address = os.environ.get("RAY_ADDRESS", "").strip()
    if not address:
        raise DeviceError(
            "ray is not available: set RAY_ADDRESS to the HOST:PORT of a running cluster's head"
        )
    if address == "auto":
        return address
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port:
        raise ValueError(
            f"RAY_ADDRESS must be the HOST:PORT of a cluster's head, not {address!a}; "
            "run powsmith on a node of that cluster"
        )
    try:  # Ray would go on trying for minutes.
        socket.create_connection((host, port), timeout=10).close()
    except OSError as error:
        raise DeviceError(f"no Ray cluster answers at {address}: {error}") from error
    return address


@contextmanager
def _replaced(module: object, name: str, value: object) -> Iterator[None]:
    """If a later Ray has no such name, this raises, and nothing is joined."""
    original = getattr(module, name)
    setattr(module, name, value)
    try:
        yield
    finally:
        setattr(module, name, original)


def _join(address: str) -> None:
    with ExitStack() as restore:
        # Ray publishes its driver's command line to the whole cluster, and ours may hold a pool's password.
        # It has no option for that.
        restore.enter_context(_replaced(utils, "get_entrypoint_name", lambda: "powsmith"))
        # It also takes over SIGTERM, which is the program's to handle.
        restore.enter_context(_replaced(ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True))
        if threading.current_thread() is threading.main_thread():
            handler = signal.getsignal(signal.SIGTERM) or signal.SIG_DFL
            restore.callback(signal.signal, signal.SIGTERM, handler)
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except Exception as error:
            raise DeviceError(
                f"cannot join the Ray cluster at {address}, of which this machine must be a node "
                f"(ray start --address {address}): {error}"
            ) from error
