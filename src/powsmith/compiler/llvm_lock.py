"""The lock that is held while LLVM works. It stands apart, since importing LLVM takes time.

A child forked in the middle would inherit LLVM's own locks taken, and an exit in the middle would run its
destructors under it. Hold it for whole functions, since freeing their variables calls LLVM too.
"""

import os
import threading

LLVM_BUSY = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=LLVM_BUSY.acquire,
        after_in_parent=LLVM_BUSY.release,
        after_in_child=LLVM_BUSY._at_fork_reinit,  # type: ignore[attr-defined]
    )
