"""Files that hold money: private, locked, and replaced whole or not at all."""

import contextlib
import os
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

import filelock

from powsmith.errors import PowsmithError


class StorageError(PowsmithError):
    """A file cannot be locked or written now. It still holds its old contents or, whole, its new ones."""


def _sync(descriptor: int) -> None:
    if sys.platform == "darwin":  # There, fsync leaves the data in the drive's cache.
        import fcntl

        with contextlib.suppress(OSError):  # Not every file system can.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def write(path: Path, data: bytes) -> None:
    """Needs the lock that guards `path`. Once this returns, `data` outlasts a power cut."""
    # The lock makes a fixed name safe, and with it crashes leave at most one stray copy of the secrets.
    draft = path.with_name(path.name + ".tmp")
    try:
        # Renaming asks leave of the folder alone, so it would replace a file that its owner has protected.
        if path.exists() and not (path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):
            raise StorageError(f"cannot write {path}: it is read-only")
        draft.unlink(missing_ok=True)
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
            file.flush()
            _sync(file.fileno())
        draft.replace(path)
        if sys.platform != "win32":  # Windows cannot open a folder.
            folder = os.open(path.parent, os.O_RDONLY)
            try:
                _sync(folder)
            finally:
                os.close(folder)
    except OSError as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise StorageError(f"cannot write {path}: {error.strerror}") from None


class Lock:
    """A re-entrant lock between processes. The system releases it when its holder dies."""

    def __init__(self, path: Path, when_taken: str) -> None:
        self._lock = filelock.FileLock(path, mode=0o600)
        self._when_taken = when_taken

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        try:
            self._lock.acquire(timeout=1, poll_interval=0.01)
        except filelock.Timeout:
            raise StorageError(self._when_taken) from None
        except OSError as error:
            raise StorageError(f"cannot write {self._lock.lock_file}: {error.strerror}") from None
        try:
            yield
        finally:
            self._lock.release()
