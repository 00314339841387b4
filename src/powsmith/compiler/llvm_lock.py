"""The lock that is held while LLVM works. It stands apart, since importing LLVM takes time.

A child forked in the middle would inherit LLVM's own locks taken, and an exit in the middle would run its
destructors under it. Hold it for whole functions, since freeing their variables calls LLVM too.
"""

import os
import threading
from typing import Any

LLVM_BUSY = threading.RLock()
_locks: list[Any] = [LLVM_BUSY]  # In the order in which they are taken.


def hold_during_forks(lock: Any) -> None:
    """A further re-entrant lock, which is taken inside this one or alone."""
    with LLVM_BUSY:
        _locks.append(lock)


def _before_fork() -> None:
    for lock in _locks:
        lock.acquire()


def _in_parent() -> None:
    for lock in reversed(_locks):
        lock.release()


def _in_child() -> None:
    for lock in _locks:
        lock._at_fork_reinit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
