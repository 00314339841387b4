"""Engines and their threads at the two ends of a process: exit and fork."""

import atexit
import gc
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from powsmith.compiler.llvm_lock import LLVM_BUSY

engines: "weakref.WeakSet[Any]" = weakref.WeakSet()
sharing = threading.Lock()  # Guards the table of shared engines.
# A finished command sets its status here. Its exit then waits for no compiler and no GPU.
hurried_status: int | None = None


class _GpuThread(threading.Thread):
    pass


def in_background(function: Callable[[], object], name: str, gpu: bool = False) -> threading.Thread:
    """The exit waits a little for a thread that may be in a `gpu`'s driver, which could crash meanwhile."""
    kind = _GpuThread if gpu else threading.Thread
    thread = kind(target=function, name=f"powsmith {name}", daemon=True)
    thread.start()
    return thread


def signals_strike_here() -> bool:
    """Whether a handler may raise in this thread, such as Ctrl-C's or one that calls `sys.exit`."""
    return threading.current_thread() is threading.main_thread()


def _close_all(patience: float = 1) -> None:
    for engine in list(engines):
        engine.close(patience)


def close_first() -> None:
    """Close the engines before the exit handlers that have been added so far."""
    atexit.unregister(_close_all)
    atexit.register(_close_all)


def _finish() -> None:
    gpu_threads = [thread for thread in threading.enumerate() if isinstance(thread, _GpuThread)]
    if hurried_status is not None and (gpu_threads or not LLVM_BUSY.acquire(blocking=False)):
        _close_all(patience=0)
        for stream in sys.stdout, sys.stderr:
            with suppress(OSError, ValueError):
                stream.flush()
        os._exit(hurried_status)
    _close_all(patience=1 if hurried_status is None else 0)
    deadline = time.monotonic() + 5
    for thread in gpu_threads:
        with suppress(RuntimeError):  # It is only just starting.
            thread.join(max(0, deadline - time.monotonic()))
    LLVM_BUSY.acquire()  # For good. Only now, since a thread that was waited for may have needed it.
    if hurried_status is not None:
        gc.freeze()  # Python's last collections would take a tenth of an easy command's time.


class _LastOfAll:
    """Any exit handler may still search. Python drops their arguments once it has called all of them."""

    exiting = False

    def __del__(self) -> None:
        if self.exiting:
            _finish()


atexit.register(setattr, _LastOfAll(), "exiting", True)


def _after_fork() -> None:
    global sharing
    sharing = threading.Lock()
    for engine in engines:
        engine.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
