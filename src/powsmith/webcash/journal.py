"""Solutions that are not coins yet, in a file beside the wallet."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

import msgspec

from powsmith.webcash import storage
from powsmith.webcash.contents import Depth
from powsmith.webcash.protocol import Target
from powsmith.webcash.tokens import Chain, Token, parse_amount
from powsmith.webcash.wallet import Wallet

_MOST_BYTES = 64 << 20  # A solution takes under 1 KiB.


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

    @classmethod
    def for_reward(cls, depth: int, reward: Token) -> "Entry":
        """One that was found paid, and has only to be moved. It is too old ever to be reported."""
        return cls(depth, reward.reveal(), subsidy="0", difficulty=0, timestamp=0, preimage="")

    @property
    def was_paid(self) -> bool:
        """True only if the server has said so. False tells nothing."""
        return self.change_depth is not None or not self.preimage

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
        self.entries = self._read()

    @property
    def path(self) -> Path:
        return _beside(self._wallet.path)

    @contextlib.contextmanager
    def owned(self) -> Iterator["Journal"]:
        """Keep every other powsmith from the wallet. What the files say is not changed."""
        wallet = self._wallet
        wallet.require_writable()
        locks = [_beside(name, ".journal.lock") for name in wallet.names]
        with storage.locked(locks, wallet.path, f"another powsmith is using {wallet.path}"):
            self.entries = self._read()
            if self.path.exists():  # Its last writer may have died before it was synced.
                self._write(self.entries)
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
        storage.write(self.path, msgspec.json.encode(_File(1, list(entries.values()))), self._wallet.path)
        # The reference client may turn a link to the wallet into the wallet. A link beside it then leads to
        # these entries, until the next write takes its place.
        for link in map(_beside, self._wallet.names - {self._wallet.path}):
            with contextlib.suppress(OSError):
                if link.is_symlink() and link.resolve() != self.path:
                    link.unlink()
                link.symlink_to(self.path)
        self.entries = entries

    def _read(self) -> dict[int, Entry]:
        if not self.path.exists():
            return {}
        try:
            entries = msgspec.json.decode(storage.read(self.path, _MOST_BYTES), type=_File).solutions
            for entry in entries:
                if entry.token.secret != self._wallet.secret(Chain.MINING, entry.depth):
                    raise ValueError("it belongs to another wallet")
                parse_amount(entry.subsidy)
        except (ValueError, RecursionError) as error:
            advice = "move it away, then run `powsmith webcash recover` on its wallet"
            raise ValueError(f"cannot use {self.path} ({error}): {advice}") from None
        return {entry.depth: entry for entry in entries}


def _beside(wallet: Path, suffix: str = ".journal") -> Path:
    return wallet.with_name(wallet.name + suffix)
