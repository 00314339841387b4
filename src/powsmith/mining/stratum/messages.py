"""The shapes of a pool's messages. Each reader returns checked values or raises `ValueError`."""

import math
import re
import secrets
import struct
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec

from powsmith.mining import headers, serial
from powsmith.mining.work import Share
from powsmith.text import hex_bytes, hex_number

MAX_EXTRANONCE = 100  # Bytes; a coinbase's whole script may be no longer.
MAX_TIME_ROLL = 3600  # Seconds. Pools allow about two hours.

_STALE, _UNAUTHORIZED, _NOT_SUBSCRIBED = 21, 24, 25
_STALE_WORDS = re.compile(r"stale|job not found|(invalid|unknown|expired).(job|work\b)", re.I)
_BAD_SHARE_WORDS = re.compile(r"diff|target|duplicate|nonce|time|version", re.I)
_LOST_SESSION_WORDS = re.compile(r"(un|not.)(authori[sz]ed|authenticated|subscribed)", re.I)

T = TypeVar("T")


class Message(msgspec.Struct):
    id: int | str | None = None
    method: str | None = None
    params: Any = None
    result: Any = None
    error: Any = None
    reject_reason: Any = msgspec.field(default=None, name="reject-reason")


def read_message(line: bytes) -> Message:
    try:
        return msgspec.json.decode(line, type=Message)
    except RecursionError as error:
        raise ValueError(error) from None


def _convert(value: object, shape: type[T]) -> T:
    """Not strictly, since pools put numbers in strings. Extra values at the end of a list are ignored."""
    return msgspec.convert(value, shape, strict=False)


class Extranonce(NamedTuple):
    prefix: bytes  # The pool's part, extranonce1.
    size: int  # Bytes in our part, extranonce2.


class _Extranonce(msgspec.Struct, array_like=True):
    prefix: str
    size: int


def read_extranonce(params: object) -> Extranonce:
    given = _convert(params, _Extranonce)
    if not 0 <= given.size <= MAX_EXTRANONCE:
        raise ValueError(f"the extranonce2 size must be 0 to {MAX_EXTRANONCE} bytes, not {given.size}")
    return Extranonce(hex_bytes(given.prefix, "extranonce1"), given.size)


def read_subscription(result: object) -> tuple[str | None, Extranonce]:
    """The session id, if the pool names one, and the extranonce."""
    if isinstance(result, str):  # ckpool's way to say that it is full, or still starting.
        raise ValueError(result)
    if not isinstance(result, list) or not result:
        raise ValueError("expected a list of subscriptions, extranonce1 and a size")
    subscriptions, extranonce = result[0], read_extranonce(result[1:])
    pairs = [subscriptions, *subscriptions] if isinstance(subscriptions, list) else []  # One, or several.
    for pair in pairs:
        match pair:
            case ["mining.notify", str(session_id), *_]:
                return session_id, extranonce
    return None, extranonce


class Notify(NamedTuple):
    id: str | int
    parent: bytes
    before_extranonce: bytes
    after_extranonce: bytes
    branch: tuple[bytes, ...]
    version: int
    bits: int
    time: int


class _Notify(msgspec.Struct, array_like=True):
    id: str | int
    parent: str
    coinb1: str
    coinb2: str
    branch: Annotated[list[str], msgspec.Meta(max_length=32)]
    version: str
    bits: str
    time: str
    clean: bool | None = None


def read_notify(params: object) -> tuple[Notify, bool]:
    """The job, and whether it ends all earlier ones."""
    given = _convert(params, _Notify)
    notify = Notify(
        given.id,
        headers.swap_words(hex_bytes(given.parent, "the previous hash", 32)),
        hex_bytes(given.coinb1, "coinb1"),
        hex_bytes(given.coinb2, "coinb2"),
        tuple(hex_bytes(sibling, "a merkle branch", 32) for sibling in given.branch),
        hex_number(given.version, "the version", 32),
        hex_number(given.bits, "nbits", 32),
        hex_number(given.time, "ntime", 32),
    )
    return notify, bool(given.clean)


class _Difficulty(msgspec.Struct, array_like=True):
    value: float


def read_difficulty(params: object) -> float:
    difficulty = _convert(params, _Difficulty).value
    if not 0 < difficulty < math.inf:
        raise ValueError(f"a difficulty must be a positive number, not {difficulty}")
    return difficulty


class _Text(msgspec.Struct, array_like=True):
    value: str


def read_text(params: object) -> str:
    return _convert(params, _Text).value


def read_mask(params: object) -> int:
    return hex_number(read_text(params), "the version mask", 32)


class Reconnect(msgspec.Struct, array_like=True, frozen=True):
    """None, an empty host and port 0 all mean the same place, now."""

    host: str | None = None
    port: Annotated[int, msgspec.Meta(ge=0, le=65535)] | None = None
    wait: Annotated[float, msgspec.Meta(ge=0)] | None = None


def read_reconnect(params: object) -> Reconnect:
    return _convert(params or [], Reconnect)


class Refusal(NamedTuple):
    reason: str
    is_stale: bool
    ends_session: bool


def read_refusal(reply: Message) -> Refusal:
    """The words decide, since the numbers differ: 24 and 25 mean a lost session, but to yiimp a bad share."""
    code, words = _code_and_words(reply.error or reply.reject_reason)
    start = words[:200]
    is_stale = _STALE_WORDS.search(start) or (code == _STALE and not _BAD_SHARE_WORDS.search(start))
    ends_session = _LOST_SESSION_WORDS.search(start) if words else code in (_UNAUTHORIZED, _NOT_SUBSCRIBED)
    reason = words or ("no reason given" if code is None else f"error {code}")
    return Refusal(reason, bool(is_stale), bool(ends_session))


def _code_and_words(error: object) -> tuple[int | None, str]:
    match error:
        case [int(code), str(words), *_] | {"code": int(code), "message": str(words)}:
            return code, words
        case [int(code), *_] | {"code": int(code)}:
            return code, ""
        case str(words) | {"message": str(words)} | [_, str(words), *_]:
            return None, words
    return None, ""


@dataclass(frozen=True)
class Job:
    """A notify, with the extranonce and the target that were in force when it came.

    Its headers run through every extranonce2, and then do so again with the time one second later.
    """

    notify: Notify
    extranonce: Extranonce
    target: int
    first: int = field(default_factory=lambda: secrets.randbits(64))  # The extranonce2 of header 0.

    @property
    def count(self) -> int:
        return min(MAX_TIME_ROLL + 1, 2**32 - self.notify.time) << 8 * self.extranonce.size

    @property
    def height(self) -> int | None:
        return serial.height_of(self.notify.before_extranonce)

    def _extranonce2(self, index: int) -> bytes:
        size = self.extranonce.size
        return ((self.first + index) % (1 << 8 * size)).to_bytes(size, "big")

    def header(self, index: int) -> bytes:
        job = self.notify
        extranonce = self.extranonce.prefix + self._extranonce2(index)
        root = headers.merkle_root(job.before_extranonce + extranonce + job.after_extranonce, job.branch)
        time = job.time + (index >> 8 * self.extranonce.size)
        return headers.pack(job.version, job.parent, root, time, job.bits)

    def submission(self, share: Share) -> list[str | int]:
        """What follows the user in `mining.submit`, up to the version bits."""
        time, nonce = struct.unpack("<68xI4xI", share.header)
        return [self.notify.id, self._extranonce2(share.number).hex(), f"{time:08x}", f"{nonce:08x}"]
