"""The reference client's wallet file.

The lock is held for one edit at a time, and each edit starts from what is then on disk. So the reference
client can spend from a wallet while it is being mined into.
"""

import contextlib
import logging
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

from powsmith.errors import PowsmithError
from powsmith.webcash import storage
from powsmith.webcash.contents import Contents
from powsmith.webcash.tokens import Chain, Token

log = logging.getLogger(__name__)

_MOST_BYTES = 512 << 20  # A million coins take 90 MB.


class Wallet:
    """`contents` is the file as it was last read or written. Reading needs no lock: writers rename."""

    def __init__(self, path: Path) -> None:
        self._name = _unfollowed(path)
        self.path = self._name.resolve()  # A rename must replace a link's target, not the link.
        self._written = b""
        self.contents = _decode(self.path, _read(self.path), spare_master=secrets.token_bytes(32))

    @classmethod
    def create(cls, path: Path, server: str, master: bytes | None = None) -> "Wallet":
        """Make a wallet, unless one has appeared at `path`."""
        name = _unfollowed(path)
        target = name.resolve()
        if not target.parent.is_dir():
            raise storage.StorageError(f"cannot create {target}: there is no folder {target.parent}")
        with _locked(name):
            if not target.exists():
                storage.write(target, Contents.new(server, master).encode(), target)
        return cls(path)

    @property
    def names(self) -> set[Path]:
        return _names(self._name)

    def secret(self, chain: Chain, depth: int) -> str:
        return self.contents.secret(chain, depth)

    def require_writable(self) -> None:
        """As far as can be told without writing."""
        storage.require_writable(self.path)
        with _locked(self._name):
            pass

    @contextlib.contextmanager
    def edit(self) -> Iterator[Contents]:
        """Yield a draft. Unless this raises, the draft is then safely on disk and has become `contents`."""
        with _locked(self._name):
            path = self._name.resolve()
            found = _read(path)
            if (path, found) != (self.path, self._written):
                self._take_up(path, found)
            draft = self.contents.copy()
            draft.fields.setdefault("master_secret", draft.master.hex())
            yield draft
            data = draft.encode()
            # Only what this process wrote is known to have been synced.
            if data != found or found != self._written:
                self._written = b""
                storage.write(self.path, data, self.path)
            if not self.contents.has_master:
                log.warning("%s now has a master secret, for new coins only: back it up again", self.path)
            self.contents, self._written = draft, data

    def _take_up(self, path: Path, data: bytes) -> None:
        """Go on from what another program has written."""
        known = self.contents
        found = _decode(path, data, None if known.has_master else known.master)
        if found.master != known.master:
            raise PowsmithError(f"{path} has been replaced by another wallet")
        if found.server not in (None, known.server):
            raise PowsmithError(f"{path} has been replaced by a wallet that belongs to {found.server}")
        found.server = known.server
        # Depths only grow, unless an older copy is written back, as the reference `merge` does: it takes no
        # lock. The coins that are missing then were either merged or overlooked, which `check` tells apart.
        if any(found.depths.get(chain, 0) < depth for chain, depth in known.depths.items()):
            found.depths |= {c: max(depth, found.depths.get(c, 0)) for c, depth in known.depths.items()}
            found.doubt([Token(units, s) for s, units in known.coins.items() if s not in found.coins])
            log.warning("%s was overwritten by an older copy: `check` completes its balance", path)
        if path != self.path:  # The reference client saves by renaming, which puts a file in a link's place.
            log.warning("%s no longer leads to %s: the wallet is now %s", self._name, self.path, path)
        self.path, self.contents, self._written = path, found, b""


def _read(path: Path) -> bytes:
    if not path.is_file():
        raise ValueError(f"there is no wallet file at {path}")
    try:
        return storage.read(path, _MOST_BYTES)
    except ValueError as error:
        raise ValueError(f"{path} is no wallet: {error}") from None


def _decode(path: Path, data: bytes, spare_master: bytes | None) -> Contents:
    try:
        return Contents.decode(data, spare_master)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is damaged or no wallet, and was left as it is: {error}") from None


def _unfollowed(path: Path) -> Path:
    """The path in its real folder. The file itself may still be a link."""
    path = path.expanduser()
    name = path.parent.resolve() / path.name
    if "LOCK" in (name.name.upper(), name.resolve().name.upper()):
        raise ValueError("a wallet cannot be named LOCK: its lock is")
    return name


def _names(name: Path) -> set[Path]:
    """Where the reference client may be run on this wallet: at the file, or at a link that it can replace."""
    return {name.resolve(), name} if os.access(name.parent, os.W_OK) else {name.resolve()}


def _locked(name: Path) -> contextlib.AbstractContextManager[None]:
    locks = {path.with_name("LOCK") for path in _names(name)}
    return storage.locked(locks, name, f"{name} is locked: another program holds {{lock}}")
