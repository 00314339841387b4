"""What passes between a source of work and the miner."""

import abc
import enum
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from powsmith.errors import PowsmithError
from powsmith.mining import headers
from powsmith.mining.endpoint import Endpoint

ALL_NONCES = range(2**32)


class Unavailable(PowsmithError):
    """The server gives no work now. It may later, though not within `wait` seconds."""

    def __init__(self, reason: str, wait: float = 0) -> None:
        super().__init__(reason)
        self.wait = wait


class Refused(Unavailable):
    """Trying again will not help unless someone changes something: a password, a certificate."""


class Headers(Protocol):
    """A numbered supply of headers that differ in more than their version and nonce."""

    @property
    def count(self) -> int: ...

    def header(self, index: int) -> bytes: ...


class Share(NamedTuple):
    """A solved header, which the host has checked. It was header number `number` of its work."""

    number: int
    header: bytes
    value: int  # The proof-of-work hash, as a number.


@dataclass(frozen=True)
class Work:
    algorithm: str
    headers: Headers
    target: int
    submit: Callable[[Share], None]
    clean: bool  # Shares of earlier work are worthless from now on.
    version_mask: int = 0
    nonces: range = ALL_NONCES
    shares_per_search: int = 256  # On average at most, so that an easy target cannot bury the miner.
    ask_for_more: Callable[[], None] | None = None  # Called when every header has been handed out.


Offer = Callable[[Work | None], None]


class Verdict(enum.StrEnum):
    ACCEPTED = enum.auto()
    REJECTED = enum.auto()
    STALE = enum.auto()  # Too late, or lost with its connection.


class State(enum.StrEnum):
    UNUSED = enum.auto()
    CONNECTING = enum.auto()
    MINING = enum.auto()
    STANDING_BY = "standing by"
    DOWN = enum.auto()
    STOPPED = enum.auto()


class Block(NamedTuple):
    height: int | None  # None only from a pool whose coinbase has no height.
    hash: str  # As explorers print it.


class Result(NamedTuple):
    """What became of a share."""

    verdict: Verdict
    reason: str
    share: Share
    target: int
    block: Block | None  # If the share is one.


@dataclass
class Tally:
    """One source's record. When mining solo, the shares are blocks."""

    unit: int = headers.DIFFICULTY_ONE  # The target that this source calls difficulty 1.
    state: State = State.UNUSED
    failure: str = ""  # The latest.
    shares: Counter[Verdict] = field(default_factory=Counter)
    blocks: int = 0
    difficulty: float | None = None
    accepted_difficulty: float = 0.0
    accepted_hashes: float = 0.0  # The work that the accepted shares stand for.
    best_share: float = 0.0
    last_share_time: float = 0.0

    def count(self, result: Result, now: float) -> None:
        verdict, _, share, target, block = result
        self.shares[verdict] += 1
        self.best_share = max(self.best_share, headers.difficulty_of(share.value, self.unit))
        if verdict is Verdict.ACCEPTED:
            self.accepted_difficulty += headers.difficulty_of(target, self.unit)
            self.accepted_hashes += headers.expected_hashes(target)
            self.last_share_time = now
            self.blocks += block is not None


class Source(abc.ABC):
    """One pool or node."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.tally = Tally()
        self.on_result: Callable[[Source, Result], None] = lambda *_: None

    def record(self, result: Result) -> None:
        self.tally.count(result, time.time())
        self.on_result(self, result)

    @abc.abstractmethod
    async def run(self, offer: Offer) -> None:
        """Connect once, and offer work until that fails with `Unavailable`.

        Offering None withdraws the work. Returning means that the whole run has reached its goal.
        """

    async def close(self) -> None:  # noqa: B027
        """Finish whatever outlives a connection."""
