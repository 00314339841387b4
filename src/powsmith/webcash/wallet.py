"""The reference client's wallet file.

The lock is held for one edit at a time, and each edit starts from what is then on disk. So the reference
client can spend from a wallet while it is being mined into.
"""

import contextlib
import dataclasses
import json
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec

from powsmith.errors import PowsmithError
from powsmith.text import hex_number
from powsmith.webcash import storage
from powsmith.webcash.tokens import Chain, Token, derive, secret_token

Depth = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]


class _Known(msgspec.Struct):
    """The fields that are read. Every other field is carried along."""

    master_secret: str
    legalese: dict[str, Any] = {}
    webcash: list[str] = []
    unconfirmed: list[str] = []
    walletdepths: dict[str, Depth] = {}


@dataclasses.dataclass(repr=False)
class Contents:
    master: bytes
    legalese: dict[str, Any]
    coins: dict[str, int]  # Units by secret, so that no coin can be counted twice.
    unconfirmed: list[str]  # Text, since the reference client also leaves things here that are not tokens.
    depths: dict[str, int]
    fields: dict[str, Any]

    @classmethod
    def new(cls, master: bytes | None = None) -> "Contents":
        fields = {"version": "1.0", "master_secret": (master or secrets.token_bytes(32)).hex()}
        return cls.decode(json.dumps(fields).encode())

    @classmethod
    def decode(cls, data: bytes) -> "Contents":
        fields = json.loads(data)  # The reference client's own parser: stricter ones refuse some memos.
        known = msgspec.convert(fields, _Known)
        return cls(
            parse_master(known.master_secret),
            {"terms": None} | known.legalese,
            {token.secret: token.units for token in map(Token.parse, known.webcash)},
            known.unconfirmed,
            {chain.name: 0 for chain in Chain} | known.walletdepths,
            {"log": []} | fields,
        )

    def encode(self) -> bytes:
        ours = {
            "legalese": self.legalese,
            "webcash": [secret_token(secret, units) for secret, units in self.coins.items()],
            "unconfirmed": self.unconfirmed,
            "walletdepths": self.depths,
        }
        return json.dumps(self.fields | ours).encode()

    def copy(self) -> "Contents":
        parts = self.legalese.copy(), self.coins.copy(), self.unconfirmed.copy(), self.depths.copy()
        return Contents(self.master, *parts, self.fields)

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


def parse_master(text: str) -> bytes:
    try:
        return hex_number(text, "", 256).to_bytes(32)
    except ValueError:  # Its message quotes the text.
        raise ValueError("the master secret is not a number of up to 64 hex digits") from None


class Wallet:
    """`contents` is the file as it was last read or written. Reading needs no lock: writers rename."""

    def __init__(self, path: Path) -> None:
        self.path = path = path.expanduser().resolve()  # A rename must replace a link's target, not the link.
        self.lock = _lock_for(path)
        self._written = b""
        self.contents = self._decode(self._read())

    @classmethod
    def create(cls, path: Path, master: bytes | None = None) -> "Wallet":
        """Make a wallet, unless one has appeared at `path`."""
        path = path.expanduser().resolve()
        if not path.parent.is_dir():
            raise storage.StorageError(f"cannot create {path}: there is no folder {path.parent}")
        with _lock_for(path).held():
            if not path.exists():
                storage.write(path, Contents.new(master).encode())
        return cls(path)

    def secret(self, chain: Chain, depth: int) -> str:
        return derive(self.contents.master, chain, depth)

    @contextlib.contextmanager
    def edit(self) -> Iterator[Contents]:
        """Yield a draft. Unless this raises, the draft is then safely on disk and has become `contents`."""
        with self.lock.held():
            if (found := self._read()) != self._written:
                contents = self._decode(found)
                if contents.master != self.contents.master:
                    raise PowsmithError(f"{self.path} has been replaced by another wallet")
                self.contents = contents
            draft = self.contents.copy()
            yield draft
            data = draft.encode()
            # Only what this process wrote is known to have been synced.
            if not data == found == self._written:
                self._written = b""
                storage.write(self.path, data)
            self.contents, self._written = draft, data

    def _read(self) -> bytes:
        if not self.path.is_file():
            raise ValueError(f"there is no wallet file at {self.path}")
        return self.path.read_bytes()

    def _decode(self, data: bytes) -> Contents:
        try:
            return Contents.decode(data)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{self.path} is damaged or no wallet, and was left as it is: {error}") from None


def _lock_for(wallet: Path) -> storage.Lock:
    path = wallet.parent / "LOCK"
    if wallet.name.upper() == path.name:
        raise ValueError(f"a wallet cannot be named {wallet.name}: its lock is")
    return storage.Lock(path, f"{wallet} is locked: another program holds {path}")
