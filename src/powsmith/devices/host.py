"""What this process may really use of the machine: affinity and control groups count."""

import math
import mmap
import os
import weakref
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# By id. A WeakSet cannot be read while another thread adds to it.
scratchpads: weakref.WeakValueDictionary[int, mmap.mmap] = weakref.WeakValueDictionary()


def _control_groups(controller: str, root: Path) -> Iterator[Path]:
    """This process's group and its ancestors, each of which may set a limit (cgroup v2 and v1)."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(path.lstrip("/"))
                for ancestor in (group, *group.parents):
                    yield root / "sys/fs/cgroup" / controllers / ancestor


def _numbers(group: Path, *names: str) -> list[int]:
    """Nothing if a file is absent or says "max"."""
    try:
        return [int(word) for name in names for word in (group / name).read_text().split()]
    except (OSError, ValueError):
        return []


def cores(root: Path = Path("/")) -> int:
    allowed = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for group in _control_groups("cpu", root):
        quota = _numbers(group, "cpu.max") or _numbers(group, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if quota and quota[0] > 0:
            allowed.append(math.ceil(quota[0] / quota[1]))
    return min(allowed)


def _cold_file_bytes(group: Path) -> int:
    """The kernel drops these before it kills. Sandboxes may have limits but no statistics."""
    try:
        stat = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
    except OSError:
        return 0
    return int(stat.get("total_inactive_file", stat.get("inactive_file", 0)))


def free_memory(root: Path = Path("/")) -> int:
    """Bytes that can be touched without swapping or being killed."""
    import psutil

    free = [psutil.virtual_memory().available]
    for group in _control_groups("memory", root):
        for files in ("max", "current"), ("high", "current"), ("limit_in_bytes", "usage_in_bytes"):
            if pair := _numbers(group, *(f"memory.{name}" for name in files)):
                free.append(pair[0] - pair[1] + _cold_file_bytes(group))
    process = psutil.Process()
    # Pages count as free until they are touched, so the next plan would spend them a second time.
    promised = 0
    for reference in scratchpads.valuerefs():
        with suppress(ValueError):  # It has been closed.
            promised += len(reference() or b"")
    free = [min(free) - max(0, promised - process.memory_info().rss)]
    if (
        hasattr(psutil, "RLIMIT_AS")
        and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY
    ):
        free.append(limit - process.memory_info().vms)
    return max(0, min(free))


def pad_budget(asked: int | None) -> int:
    """Half of the free memory, or what the user asks for, short of a margin for the rest of the process."""
    free = free_memory()
    return min(asked, free * 7 // 8) if asked else free // 2
