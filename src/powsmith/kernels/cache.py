"""Compiled kernels and tuning results on disk. A bad or unwritable cache only costs time."""

import hashlib
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import count
from pathlib import Path

from platformdirs import user_cache_path

from powsmith import compiler

MAX_BYTES, MAX_FILES = 256 << 20, 2048  # Past either, the entries that were used longest ago go.
_PRUNE_EVERY = 64  # Writes. A process's first one prunes too.
_OURS = "[0-9a-f]" * 40 + "*"  # The user may have named a folder that holds other things.
_writes = count()


def directory() -> Path:
    return Path(os.environ.get("POWSMITH_CACHE") or user_cache_path("powsmith"))


@cache
def _own_code() -> bytes:
    """Whatever makes kernels is part of every key, so an upgrade or an edit never finds a stale one."""
    digest = hashlib.sha256()
    for package in Path(compiler.__file__).parent, Path(__file__).parent:
        for path in sorted(package.rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.digest()


def _path(key: object) -> Path:
    return directory() / hashlib.sha256(_own_code() + repr(key).encode()).hexdigest()[:40]


def _checksum(path: Path, payload: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + payload).digest()


def _private(status: os.stat_result) -> bool:
    """Entries hold machine code, so nobody else may have written them. Windows has no such bits."""
    if not stat.S_ISREG(status.st_mode):
        return False
    others_write = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return not hasattr(os, "geteuid") or (status.st_uid == os.geteuid() and not others_write)


def _opener(path: str, flags: int) -> int:
    """A pipe in an entry's place must not block the opening."""
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0), 0o600)


def read(key: object) -> bytes | None:
    """Only what passes its checksum, since a damaged object file would crash the process."""
    path = _path(key)
    try:
        with open(path, "rb", opener=_opener) as file:
            stored = file.read() if _private(os.fstat(file.fileno())) else b""
    except OSError:
        return None
    if stored[:32] != _checksum(path, stored[32:]):
        return None
    with suppress(OSError):
        os.utime(path)
    return stored[32:]


def write(key: object, payload: bytes) -> None:
    path = _path(key)
    partial = path.with_suffix(f".{os.urandom(6).hex()}")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(partial, "xb", opener=_opener) as file:
            file.write(_checksum(path, payload) + payload)
        partial.replace(path)
    except OSError:
        with suppress(OSError):
            partial.unlink()
    if next(_writes) % _PRUNE_EVERY == 0:
        _prune()


def remembered(key: object, make: Callable[[], bytes]) -> bytes:
    payload = read(key)
    if payload is None:
        payload = make()
        write(key, payload)
    return payload


def _prune() -> None:
    entries = []
    with suppress(OSError):
        for path in directory().glob(_OURS):
            with suppress(OSError):  # Another process may be pruning too.
                status = path.stat()
                if len(path.stem) == 40:
                    entries.append((status.st_mtime, status.st_size, path))
    kept_bytes = 0
    for number, (_, size, path) in enumerate(sorted(entries, reverse=True)):
        kept_bytes += size
        if number >= MAX_FILES or kept_bytes > MAX_BYTES:
            with suppress(OSError):
                path.unlink()
