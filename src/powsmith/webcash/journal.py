"""Solutions that are not coins yet, in a file beside the wallet."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Literal

import msgspec

from powsmith.webcash import storage
from powsmith.webcash.protocol import Target
from powsmith.webcash.tokens import Chain, Token, parse_amount
from powsmith.webcash.wallet import Depth, Wallet


class Entry(msgspec.Struct, frozen=True, omit_defaults=True):
    """One solution. It does not say how far it has got: only the server knows that."""

    depth: Depth  # Of `keep`, on the MINING chain. A secret is paid once, so a depth has one entry.
    keep: str
    subsidy: str  # An amount.
    difficulty: int
    timestamp: int
    preimage: str
    change_depth: Depth | None = None  # Where on the CHANGE chain the reward moves.
    set_aside: str | None = None  # Why it is no longer sent.

    @property
    def token(self) -> Token:
        return Token.parse(self.keep)

    @property
    def target(self) -> Target:
        return Target(self.difficulty, self.token.units, parse_amount(self.subsidy))

    def __repr__(self) -> str:
        return f"<solution at depth {self.depth}>"


class _File(msgspec.Struct):
    version: Literal[1]
    solutions: list[Entry]


class Journal:
    """`entries`, oldest first, changes only after the disk has. To change it, be `owned`."""

    def __init__(self, wallet: Wallet) -> None:
        self._wallet = wallet
        self.path = wallet.path.with_name(wallet.path.name + ".journal")
        self.entries = self._read()

    @contextlib.contextmanager
    def owned(self) -> Iterator["Journal"]:
        """Keep every other process from the journal, and prove that it can be written."""
        path = self.path.with_name(self.path.name + ".lock")
        with storage.Lock(path, f"another powsmith is using {self._wallet.path}").held():
            self._write(self._read())
            yield self

    @property
    def in_flight(self) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.set_aside is None]

    @property
    def set_aside(self) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.set_aside is not None]

    def put(self, entry: Entry) -> Entry:
        self._write(self.entries | {entry.depth: entry})
        return entry

    def remove(self, entries: Iterable[Entry]) -> None:
        if gone := {entry.depth for entry in entries}:
            self._write({depth: entry for depth, entry in self.entries.items() if depth not in gone})

    def _write(self, entries: dict[int, Entry]) -> None:
        storage.write(self.path, msgspec.json.encode(_File(1, list(entries.values()))))
        self.entries = entries

    def _read(self) -> dict[int, Entry]:
        if not self.path.exists():
            return {}
        try:
            entries = msgspec.json.decode(self.path.read_bytes(), type=_File).solutions
            for entry in entries:
                if entry.token.secret != self._wallet.secret(Chain.MINING, entry.depth):
                    raise ValueError("it belongs to another wallet")
                parse_amount(entry.subsidy)
        except (ValueError, RecursionError) as error:
            advice = "move it away, then run `powsmith webcash recover` on its wallet"
            raise ValueError(f"cannot use {self.path} ({error}): {advice}") from None
        return {entry.depth: entry for entry in entries}
