"""Making what was written outlast a power cut."""

import contextlib
import errno
import os
import sys
from pathlib import Path


def sync_file(descriptor: int) -> None:
    """The contents of an open file, which the caller has flushed. Raises `OSError`."""
    if sys.platform == "darwin":  # There, fsync leaves the data in the drive's cache.
        import fcntl

        with contextlib.suppress(OSError):  # Not every file system can.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def sync_folder(folder: Path) -> None:
    """The names in a folder, after a file was created or renamed there. Raises `OSError`."""
    if sys.platform == "win32":  # Windows cannot open a folder.
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        sync_file(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # The file system has no such call, as in some shared folders.
            raise
    finally:
        os.close(descriptor)
