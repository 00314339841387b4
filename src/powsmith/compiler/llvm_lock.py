"""The lock that is held while LLVM works. It stands apart, since importing LLVM takes time.

A child forked in the middle would inherit LLVM's own locks taken, and an exit in the middle would run its
destructors under it. Hold it for whole functions, since freeing their variables calls LLVM too.
"""

import os
import threading
from typing import Any

LLVM_BUSY = threading.RLock()


def hold_during_forks(lock: Any) -> None:
    """Once for each re-entrant lock, the innermost first. A fork takes them in the opposite order.

    The hooks are methods of C's, since Ctrl-C could end one of Python's before it releases the lock. Python
    drops a Ctrl-C that strikes while a hook waits, and forks without that lock.
    """
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock._at_fork_reinit
        )
