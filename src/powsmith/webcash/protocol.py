"""The server's messages and what they mean. Nothing here touches a socket, a file or a clock."""

import enum
import hashlib
import json
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Annotated, Literal, NamedTuple, TypeVar

import msgspec

from powsmith.errors import PowsmithError
from powsmith.text import printable
from powsmith.webcash.tokens import Token, parse_amount, public_hash

FRESH_SECONDS = 2 * 3600  # How far a preimage's timestamp may be from the server's clock.
HEALTH_BATCH = 25  # The most tokens that the reference wallet asks about at once.

_LEGALESE = {"terms": True}
_T = TypeVar("_T")


class Unclear(PowsmithError):
    """The request may have taken effect, may yet do so, or may never."""


class Refused(Unclear):
    """The server said no. Even that settles nothing: it may be refusing to repeat what it has done."""


class Target(NamedTuple):
    """What a solution must meet and what it pays, in units."""

    bits: int
    keep: int
    subsidy: int


class State(enum.Enum):
    """A secret's life on the server. It only ever moves down this list."""

    UNKNOWN = None
    UNSPENT = False
    SPENT = True


class Health(NamedTuple):
    state: State
    units: int = 0  # Known only while unspent.


class Step(enum.Enum):
    REPORT = "the solution has not been paid"
    MOVE = "the reward is on the secret that the preimage reveals"
    MOVE_ELSEWHERE = "as MOVE, but something else has used the secret that it was to move to"
    CREDIT = "the reward is on its new secret"
    FORGET = "the reward reached its new secret, and has been spent from there"
    LOST = "someone else spent the reward from the revealed secret"


def next_step(keep: State, change: State) -> Step:
    """What is left to do, given the secret that a solution pays and the one that its reward moves to."""
    match keep, change:
        case State.UNKNOWN, _:
            return Step.REPORT
        case State.UNSPENT, _:
            return Step.MOVE if change is State.UNKNOWN else Step.MOVE_ELSEWHERE
        case _, State.UNKNOWN:
            return Step.LOST
    return Step.CREDIT if change is State.UNSPENT else Step.FORGET


def why_stale(mined_for: Target, timestamp: int, target: Target, now: float) -> str | None:
    """Why the server would refuse a solution now, if it would. Refusing takes it longer than paying."""
    if abs(now - timestamp) > FRESH_SECONDS:
        return "it has expired"
    if mined_for.bits < target.bits:
        return "the difficulty has risen"
    if (mined_for.keep, mined_for.subsidy) != (target.keep, target.subsidy):
        return "the reward has changed"
    return None


def opening(keep: Token, subsidy: Token, bits: int) -> bytes:
    """The preimage's JSON, up to where the puzzle adds the timestamp and the nonce."""
    subsidies = [subsidy.reveal()] if subsidy.units else []
    fields = {"legalese": _LEGALESE, "webcash": [keep.reveal(), *subsidies], "subsidy": subsidies}
    return json.dumps(fields | {"difficulty": bits}).encode().removesuffix(b"}") + b","


def report_request(preimage: str) -> object:
    work = int.from_bytes(hashlib.sha256(preimage.encode()).digest())
    return {"preimage": preimage, "work": work, "legalese": _LEGALESE}


def replace_request(old: Token, new: Token) -> object:
    return {"webcashes": [old.reveal()], "new_webcashes": [new.reveal()], "legalese": _LEGALESE}


def health_request(secrets: Sequence[str]) -> object:
    return [f"e1:public:{public_hash(secret)}" for secret in secrets]  # The amount is ignored.


def redacted(text: str) -> str:
    """Outside text with nothing left in it that could be a secret or a preimage echoed back."""
    return printable(re.sub(r"[A-Za-z0-9+/]{32,}=*|[0-9A-Fa-f]{8,}", "<hidden>", text), 200)


class _Error(msgspec.Struct):
    error: str


class _Success(msgspec.Struct):
    status: Literal["success"]


class _Reported(_Success):
    difficulty_target: object = None


class _Target(msgspec.Struct):
    difficulty_target_bits: Annotated[int, msgspec.Meta(ge=0, le=256)]
    mining_amount: Decimal
    mining_subsidy_amount: Decimal


class _Result(msgspec.Struct):
    spent: bool | None  # No default: silence must never read as "never seen".
    amount: Decimal | None = None


class _Results(_Success):
    results: dict[str, _Result]


def _read(status: int, body: bytes, kind: type[_T]) -> _T:
    """Raises `ValueError` for a success that is malformed. The content type is no guide, so it is ignored."""
    try:
        error = redacted(msgspec.json.decode(body, type=_Error).error)
    except ValueError:
        if status != 200:
            raise Unclear(f"HTTP {status}") from None
        return msgspec.json.decode(body, type=kind)
    # The production server refuses with 400, and webcashd with 500. Any other status is a proxy's.
    raise Refused(f"refused: {error}") if status in (200, 400, 500) else Unclear(f"HTTP {status}: {error}")


def read_success(status: int, body: bytes) -> None:
    _read(status, body, _Success)


def read_report(status: int, body: bytes) -> object:
    """Return the difficulty for the next report, as the server gave it."""
    return _read(status, body, _Reported).difficulty_target


def read_target(status: int, body: bytes) -> Target:
    reply = _read(status, body, _Target)
    total, subsidy = parse_amount(str(reply.mining_amount)), parse_amount(str(reply.mining_subsidy_amount))
    if total <= subsidy:
        raise ValueError("the reward leaves nothing for the miner")
    return Target(reply.difficulty_target_bits, total - subsidy, subsidy)


def read_health(secrets: Sequence[str], status: int, body: bytes) -> list[Health]:
    # The server rewrites the amount in each key, so results are matched by hash.
    results = {key.rpartition(":")[2]: value for key, value in _read(status, body, _Results).results.items()}
    healths = []
    for secret in secrets:
        if (result := results.get(public_hash(secret))) is None:
            raise ValueError("a token that was asked about is missing")
        state = State(result.spent)
        units = parse_amount(str(result.amount)) if state is State.UNSPENT else 0
        if state is State.UNSPENT and not units:
            raise ValueError("an unspent token is worth nothing")
        healths.append(Health(state, units))
    return healths
