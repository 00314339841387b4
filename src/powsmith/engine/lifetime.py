"""Engines and their threads at the two ends of a process: exit and fork."""

import atexit
import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING

# First, so that its exit handler runs after ours: a thread that we wait for may need the compiler.
import powsmith.devices.cpu  # noqa: F401

if TYPE_CHECKING:
    from powsmith.engine.engine import Engine

engines: "weakref.WeakSet[Engine]" = weakref.WeakSet()
sharing = threading.Lock()  # Guards the table of shared engines.
_gpu_threads: weakref.WeakSet[threading.Thread] = weakref.WeakSet()


def wait_at_exit(thread: threading.Thread) -> None:
    """A thread that is inside a GPU's driver while the process tears that down can crash it."""
    _gpu_threads.add(thread)


def gpus_busy() -> bool:
    return any(thread.is_alive() for thread in list(_gpu_threads))


def in_background(function: Callable[[], None], gpu: bool = True) -> threading.Thread:
    """The process's exit waits a little for a function that may be calling a `gpu`'s driver."""
    thread = threading.Thread(target=function, name="powsmith set-up", daemon=True)
    if gpu:
        wait_at_exit(thread)
    thread.start()
    return thread


@atexit.register
def _close_all() -> None:
    for engine in list(engines):
        engine.close()
    deadline = time.monotonic() + 5
    for thread in list(_gpu_threads):
        if thread.is_alive():
            thread.join(max(0, deadline - time.monotonic()))


def close_first() -> None:
    """Exit handlers run last to first."""
    atexit.unregister(_close_all)
    atexit.register(_close_all)


def _after_fork() -> None:
    global sharing
    sharing = threading.Lock()
    _gpu_threads.clear()
    for engine in engines:
        if not engine.scheduler.closed:
            engine.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
