"""The reference client's wallet file.

The lock is held for one edit at a time, and each edit starts from what is then on disk. So the reference
client can spend from a wallet while it is being mined into.
"""

import contextlib
import dataclasses
import json
import logging
import os
import secrets
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec

from powsmith.errors import PowsmithError
from powsmith.text import hex_number
from powsmith.webcash import storage
from powsmith.webcash.tokens import Chain, Token, derive, secret_token

log = logging.getLogger(__name__)

_MOST_BYTES = 512 << 20  # A million coins take 90 MB.
_SERVER = "powsmith_server"  # The reference client keeps a field here, but sends `legalese` and judges it.
# The kinds of `log` entry that name a coin of this wallet, and the field that does. "doubt" is our own.
_OUR_OUTPUTS = [
    ("insert", "output_webcash"),
    ("merge", "output_webcash"),
    ("change", "webcash"),
    ("doubt", "webcash"),
]

Depth = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]


class _Known(msgspec.Struct):
    """The fields that are read. Every other field is carried along."""

    master_secret: str
    server: str | None = msgspec.field(default=None, name=_SERVER)
    log: list[Any] = []
    legalese: dict[str, Any] = {}
    webcash: list[str] = []
    unconfirmed: list[str] = []
    walletdepths: dict[str, Depth] = {}


@dataclasses.dataclass(repr=False)
class Contents:
    master: bytes
    server: str | None  # The URL of the only server that may hear its secrets.
    legalese: dict[str, Any]
    coins: dict[str, int]  # Units by secret, so that no coin can be counted twice.
    unconfirmed: list[str]  # Text, since the reference client also leaves things here that are not tokens.
    depths: dict[str, int]
    fields: dict[str, Any]

    @classmethod
    def new(cls, server: str, master: bytes | None = None) -> "Contents":
        fields = {
            "version": "1.0",
            "master_secret": (master or secrets.token_bytes(32)).hex(),
            _SERVER: server,
        }
        return cls.decode(json.dumps(fields).encode())

    @classmethod
    def decode(cls, data: bytes, spare_master: bytes | None = None) -> "Contents":
        """A wallet from before 2022 has only random secrets. It is read as if its master were the spare."""
        fields = json.loads(data)  # The reference client's own parser: stricter ones refuse some memos.
        spare = {"master_secret": spare_master.hex()} if spare_master else {}
        known = msgspec.convert(spare | msgspec.convert(fields, dict[Any, Any]), _Known)
        if "master_secret" not in fields and ("webcash" not in fields or any(known.walletdepths.values())):
            raise ValueError("it has no master secret")
        return cls(
            parse_master(known.master_secret),
            known.server,
            {"terms": None} | known.legalese,
            {token.secret: token.units for token in map(Token.parse, known.webcash)},
            known.unconfirmed,
            {chain.name: 0 for chain in Chain} | known.walletdepths,
            fields | {"log": known.log},
        )

    def encode(self) -> bytes:
        ours = {
            "legalese": self.legalese,
            "webcash": [secret_token(secret, units) for secret, units in self.coins.items()],
            "unconfirmed": self.unconfirmed,
            "walletdepths": self.depths,
        }
        return json.dumps(self.fields | ours | ({_SERVER: self.server} if self.server else {})).encode()

    def copy(self) -> "Contents":
        parts = self.legalese.copy(), self.coins.copy(), self.unconfirmed.copy(), self.depths.copy()
        return Contents(self.master, self.server, *parts, self.fields.copy())

    def secret(self, chain: Chain, depth: int) -> str:
        return derive(self.master, chain, depth)

    @property
    def has_master(self) -> bool:
        return "master_secret" in self.fields

    @property
    def unconfirmed_secrets(self) -> set[str]:
        return _secrets_in(self.unconfirmed)

    def holds(self) -> Callable[[str], bool]:
        """A test for secrets that may be money. What one server has never seen may be unspent on another."""
        unconfirmed = self.unconfirmed_secrets
        return lambda secret: secret in self.coins or secret in unconfirmed

    def logged_as_ours(self) -> set[str]:
        """Secrets that the log shows to have been coins here. It alone can tell of those on no chain."""
        texts: list[object] = []
        for entry in self.fields["log"]:
            for kind, field in _OUR_OUTPUTS:
                if isinstance(entry, dict) and entry.get("type") == kind:
                    texts += value if isinstance(value := entry.get(field), list) else [value]
        return _secrets_in(map(str, texts))

    @property
    def balance(self) -> int:
        return sum(self.coins.values())

    @property
    def terms_accepted(self) -> bool:
        return self.legalese["terms"] is True

    # Each change below can be repeated with no further effect, which is what resuming after a crash does.

    def reserve(self, chain: Chain, depth: int) -> None:
        self.depths[chain.name] = max(self.depths[chain.name], depth + 1)

    def add_unconfirmed(self, token: Token) -> None:
        if token.reveal() not in self.unconfirmed:
            self.unconfirmed.append(token.reveal())

    def drop_unconfirmed(self, secret: str) -> None:
        self.unconfirmed = [text for text in self.unconfirmed if not text.endswith(f":secret:{secret}")]

    def credit(self, token: Token) -> None:
        self.coins[token.secret] = token.units
        self.drop_unconfirmed(token.secret)

    def doubt(self, coins: list[Token]) -> None:
        """Take these out of the balance, and log that they were ours, so that they can come back."""
        if not coins:
            return
        texts = [coin.reveal() for coin in coins]
        for coin in coins:
            self.coins.pop(coin.secret, None)
        listed = set(self.unconfirmed)
        self.unconfirmed += [text for text in texts if text not in listed]
        self.fields["log"] = [*self.fields["log"], {"type": "doubt", "webcash": texts}]


def _secrets_in(texts: Iterable[str]) -> set[str]:
    return {text.partition(":secret:")[2] for text in texts} - {""}


def parse_master(text: str) -> bytes:
    try:
        return hex_number(text, "", 256).to_bytes(32)
    except ValueError:  # Its message quotes the text.
        raise ValueError("the master secret is not a number of up to 64 hex digits") from None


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
            if not data == found == self._written:
                self._written = b""
                storage.write(self.path, data, self.path)
            if not self.contents.has_master:
                log.warning(
                    "%s now has a master secret, for new coins only. Back the file up again", self.path
                )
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
