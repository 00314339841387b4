"""The lock that is held while LLVM works. It stands apart, since importing LLVM takes time.

A child forked in the middle would inherit LLVM's own locks taken, and an exit in the middle would run its
destructors under it. Hold it for whole functions, since freeing their variables calls LLVM too.
"""

import os
import threading
from typing import Any

LLVM_BUSY = threading.RLock()


def _hold_during_forks(lock: Any) -> None:
    """The hooks are methods of C's, since Ctrl-C could end one of Python's before it releases the lock."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock._at_fork_reinit
        )


def add_inner_lock(lock: Any) -> None:
    """A further re-entrant lock for forks to wait for, which is taken inside this one or alone."""
    with LLVM_BUSY:
        _hold_during_forks(lock)
        _hold_during_forks(LLVM_BUSY)  # The latest hook runs first, and this lock must be taken first.


_hold_during_forks(LLVM_BUSY)
