"""Compiled kernels and tuning results on disk. A bad or unwritable cache only costs time."""

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

from powsmith import compiler
from powsmith.compiler.render import Source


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


def read(key: object) -> bytes | None:
    """Only what passes its checksum, since a damaged object file would crash the process."""
    path = _path(key)
    with suppress(OSError):
        stored = path.read_bytes()
        if stored[:32] == _checksum(path, stored[32:]):
            return stored[32:]
    return None


def write(key: object, payload: bytes) -> None:
    path = _path(key)
    partial = path.with_suffix(f".{os.urandom(6).hex()}")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        partial.write_bytes(_checksum(path, payload) + payload)
        partial.replace(path)
    except OSError:
        with suppress(OSError):
            partial.unlink()


def built(
    key: object, source: Callable[[], Source], build: Callable[[str], bytes] = str.encode
) -> tuple[bytes, Source]:
    """A kernel's code and its source's figures (without the text), made only if they are not on disk."""
    if (payload := read(key)) is None:
        made = source()
        payload = json.dumps(made._replace(text="")).encode() + b"\n" + build(made.text)
        write(key, payload)
    figures, code = payload.split(b"\n", 1)
    return code, Source(*json.loads(figures))
