"""Files that hold money: private, locked, and replaced whole or not at all."""

import contextlib
import errno
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import filelock

from powsmith import disk
from powsmith.errors import PowsmithError
from powsmith.net import TooLarge


class StorageError(PowsmithError):
    """A file cannot be locked or written now. It still holds its old contents or, whole, its new ones."""


def read(path: Path, most_bytes: int) -> bytes:
    """Raises `ValueError` for what cannot be one of our files."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise ValueError("it is not a plain file")
        if status.st_size > most_bytes:  # Known without reading any of it.
            raise TooLarge("it", most_bytes)
        return path.read_bytes()
    except OSError as error:
        raise StorageError(f"cannot read {path}: {_cause(path, error)}") from None


def require_writable(path: Path) -> None:
    """Renaming asks leave of the folder alone, so it would replace a file that its owner has protected."""
    if path.exists() and not (path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):
        raise StorageError(f"cannot write {path}: {_foreign(path) or 'it is read-only'}")


def write(path: Path, data: bytes, wallet: Path) -> None:
    """Needs the lock that guards `path`. Once this returns, `data` outlasts a power cut."""
    # The lock makes a fixed name safe, and with it crashes leave at most one stray copy of the secrets.
    draft = path.with_name(path.name + ".tmp")
    try:
        require_writable(path)
        draft.unlink(missing_ok=True)
        with _create(draft, wallet) as file:
            file.write(data)
            file.flush()
            disk.sync_file(file.fileno())
        draft.replace(path)
        disk.sync_folder(path.parent)
    except OSError as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise StorageError(f"cannot write {path}: {_cause(path, error)}") from None


def _create(path: Path, wallet: Path) -> BinaryIO:
    """A new private file. It belongs to whoever owns `wallet`, so a run as root does not lock them out."""
    file = open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
    try:
        if sys.platform != "win32" and wallet.exists():
            owner = wallet.stat()
            if owner.st_uid != os.fstat(file.fileno()).st_uid:
                os.fchown(file.fileno(), owner.st_uid, owner.st_gid)
    except OSError as error:
        file.close()
        path.unlink()
        raise StorageError(f"cannot use {wallet}: {_cause(wallet, error)}") from None
    return file


def _foreign(path: Path) -> str | None:
    with contextlib.suppress(OSError):
        if sys.platform != "win32" and (owner := path.stat().st_uid) != os.geteuid():
            return f"it belongs to another user ({owner}): run as that user, or take it back with chown"
    return None


def _cause(path: Path, error: OSError) -> str | None:
    if error.errno == errno.EBUSY:
        return "it is mounted as a single file, which cannot be replaced safely: mount its folder instead"
    return (_foreign(path) if isinstance(error, PermissionError) else None) or error.strerror


@contextlib.contextmanager
def locked(paths: Iterable[Path], wallet: Path, when_taken: str) -> Iterator[None]:
    """Hold locks between processes, in one order. The system releases them when their holder dies."""
    with contextlib.ExitStack() as held:
        for path in sorted(paths):
            try:
                with contextlib.suppress(FileExistsError):  # Made here, to give it its owner.
                    _create(path, wallet).close()
                held.enter_context(filelock.FileLock(path, mode=0o600).acquire(timeout=1, poll_interval=0.01))
            except filelock.Timeout:
                raise StorageError(when_taken.replace("{lock}", str(path))) from None
            except OSError as error:
                raise StorageError(f"cannot write {path}: {_cause(path, error)}") from None
        yield
