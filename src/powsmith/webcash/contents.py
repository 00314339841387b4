"""What a wallet file says, in the reference client's format. Nothing here touches a file."""

import dataclasses
import json
import secrets
from collections.abc import Callable, Iterable
from typing import Annotated, Any

import msgspec

from powsmith.text import hex_number
from powsmith.webcash.tokens import Chain, Token, derive, secret_token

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
                    value = entry.get(field)
                    texts += value if isinstance(value, list) else [value]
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
