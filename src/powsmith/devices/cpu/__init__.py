"""The CPU: LLVM vector code on a pool of threads."""

import atexit
import os
import threading

from powsmith.devices.base import Device

# Held while LLVM works. A child forked in the middle would inherit its locks taken, and an exit in the
# middle would run its destructors under it. The engine imports this first, so that the exit takes
# the lock only after the engine has waited for its threads, which may need it.
LLVM_BUSY = threading.RLock()
atexit.register(LLVM_BUSY.acquire)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=LLVM_BUSY.acquire,
        after_in_parent=LLVM_BUSY.release,
        after_in_child=LLVM_BUSY._at_fork_reinit,  # type: ignore[attr-defined]
    )


def discover(threads: int | None = None) -> list[Device]:
    from powsmith.devices.cpu.device import CpuDevice

    return [CpuDevice(threads)]
