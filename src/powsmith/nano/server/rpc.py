"""The work server's messages: a body in, a command out; a result in, a reply out.

Fields, replies and error texts are those of nano-work-server, because clients match on them. Additions
come from the node's own RPC. An error's text never quotes the request.
"""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any, TypeAlias, get_args

import msgspec

from powsmith.nano.difficulty import from_multiplier, network_named
from powsmith.nano.difficulty import threshold as threshold_named
from powsmith.nano.roots import block_root
from powsmith.puzzles import nano as puzzle
from powsmith.text import hex_bytes

Reply: TypeAlias = dict[str, str]


class Refusal(Exception):
    """An error reply.

    A node counts a peer as failed only on HTTP 200 without work; it ignores any other status and keeps
    waiting. So a sound request that gets no work is refused with 200.
    """

    action: str | None = None  # That of a request which was refused for its fields.

    def __init__(self, status: int, error: str, hint: str | None = None) -> None:
        super().__init__(error)
        self.status = status
        self.reply = {"error": error} if hint is None else {"error": error, "hint": hint}


@dataclass(slots=True)
class Generate:
    action = "work_generate"
    root: bytes
    threshold: int


@dataclass(slots=True)
class Precache:
    action = "work_precache"
    roots: list[bytes]
    threshold: int


@dataclass(slots=True)
class Cancel:
    action = "work_cancel"
    root: bytes


@dataclass(slots=True)
class Validate:
    action = "work_validate"
    root: bytes
    work: int
    threshold: int | None


@dataclass(slots=True)
class Benchmark:
    action = "benchmark"
    count: int
    threshold: int


@dataclass(slots=True)
class Status:
    action = "status"


Command: TypeAlias = Generate | Precache | Cancel | Validate | Benchmark | Status
_ACTIONS = [command.action for command in get_args(Command)]


class _Fields(msgspec.Struct):
    """Types are left open, since each field has its own error for a wrong one. Null is absence."""

    action: Any = None
    hash: Any = None
    hashes: Any = None
    work: Any = None
    difficulty: Any = None
    multiplier: Any = None
    count: Any = None
    version: Any = None
    block: Any = None


def _malformed(hint: str | None = None) -> Refusal:
    return Refusal(400, "Failed to deserialize JSON", hint)


def _bad_hash(hint: str) -> Refusal:
    return Refusal(400, "Bad block hash", hint)


def _hash(field: Any) -> bytes:
    if field is None:
        raise _malformed("Hash field missing")
    try:
        root = hex_bytes(field, "hash")
    except ValueError:
        raise _bad_hash("Expecting a hex string") from None
    if not root:
        raise _bad_hash("Hash is empty. Expecting a hex string")
    if len(root) != 32:
        raise _bad_hash(f"Hash is too {'short' if len(root) < 32 else 'long'} (should be 32 bytes)")
    return root


def _root(fields: _Fields) -> bytes:
    if fields.block is None:
        return _hash(fields.hash)
    try:
        root = block_root(fields.block)
    except ValueError:
        raise Refusal(400, "Block is invalid", "Expecting a block with a valid previous or account") from None
    if fields.hash is not None and _hash(fields.hash) != root:
        raise Refusal(400, "Root mismatch for block")
    return root


def _roots(fields: _Fields) -> list[bytes]:
    if fields.hashes is None:
        return [_root(fields)]
    if not isinstance(fields.hashes, list):
        raise _bad_hash("Expecting an array of hex strings for hashes")
    roots = [] if fields.hash is None and fields.block is None else [_root(fields)]
    for index, field in enumerate(fields.hashes):
        try:
            roots.append(_hash(field))
        except Refusal as refusal:
            raise _bad_hash(f"hashes[{index}]: {refusal.reply['hint']}") from None
    return list(dict.fromkeys(roots))


def _work(fields: _Fields) -> int:
    if fields.work is None:
        raise _malformed("Work field missing")
    try:
        work = hex_bytes(fields.work, "work")
    except ValueError:
        raise _malformed("Expecting a hex string for work") from None
    if not work:
        raise _malformed("Work is empty. Expecting a hex string")
    if len(work) > 8:
        raise _malformed("Work is too long (should be 8 bytes)")
    return int.from_bytes(work, "big")


def _difficulty(fields: _Fields, read: Callable[[str], int]) -> int:
    # Not a JSON number: JavaScript would already have rounded it to 53 bits.
    if not isinstance(fields.difficulty, str):
        raise _malformed("Expecting a hex string for difficulty")
    try:
        return read(fields.difficulty)
    except ValueError:
        raise _malformed("Threshold not a valid unsigned long (u64). Example: 'ffffffc000000000'") from None


def _numeral(field: object) -> str:
    """A number's text, whether it came bare or in a string."""
    return str(field) if isinstance(field, str | int | float) else ""


def _count(fields: _Fields) -> int:
    if fields.count is None:
        raise _malformed("count field missing")
    try:
        count = int(_numeral(fields.count))
    except ValueError:
        count = 0
    if count <= 0:
        raise _malformed("Expecting a positive number for count")
    return count


def _flag(truth: object) -> str:
    return "1" if truth else "0"


class Protocol:
    """Reads requests and words replies for one network."""

    def __init__(self, network: str = "nano", max_threshold: int | None = None) -> None:
        self._network = network
        self._levels = network_named(network)
        self._max_threshold = max_threshold
        # Callers ask for the same few difficulties again and again.
        self._named = lru_cache(64)(partial(threshold_named, network=network))

    def parse(self, body: bytes) -> Command:
        """The command in a request's body, or `Refusal`."""
        try:
            request = msgspec.json.decode(body.decode("utf-8-sig"))
        except (ValueError, RecursionError):
            raise _malformed() from None
        fields = msgspec.convert(request, _Fields) if isinstance(request, dict) else _Fields()
        try:
            return self._command(fields)
        except Refusal as refusal:
            if fields.action in _ACTIONS:
                refusal.action = fields.action
            raise

    def _command(self, fields: _Fields) -> Command:
        if fields.version not in (None, "work_1"):
            raise Refusal(400, "Bad work version")
        match fields.action:
            case Generate.action:
                return Generate(_root(fields), self._threshold_to_search(fields))
            case Precache.action:
                return Precache(_roots(fields), self._threshold_to_search(fields))
            case Cancel.action:
                return Cancel(_root(fields))
            case Validate.action:
                root, work, threshold = _root(fields), _work(fields), self._threshold(fields)
                return Validate(root, work, None if fields.difficulty is None else threshold)
            case Benchmark.action:
                return Benchmark(_count(fields), self._threshold_to_search(fields))
            case Status.action:
                return Status()
            case None:
                raise _malformed("Work field missing")  # The original's words for a missing action.
        raise Refusal(
            400,
            "Unknown command",
            "Supported commands: work_generate, work_cancel, work_validate, benchmark, status",
        )

    def _threshold(self, fields: _Fields) -> int:
        threshold = self._levels.send if fields.difficulty is None else _difficulty(fields, self._named)
        if fields.multiplier is None:
            return threshold
        try:
            return from_multiplier(float(_numeral(fields.multiplier)), self._network)
        except ValueError:
            raise _malformed("Expecting a positive number for multiplier") from None

    def allows(self, threshold: int) -> bool:
        return self._max_threshold is None or threshold <= self._max_threshold

    def _threshold_to_search(self, fields: _Fields) -> int:
        threshold = self._threshold(fields)
        if not self.allows(threshold):
            raise Refusal(
                200,
                "Difficulty above config limit or below publish threshold",
                f"The limit is {self._max_threshold:016x}",
            )
        return threshold

    def _difficulty_fields(self, difficulty: int) -> Reply:
        shortest = repr(self._levels.multiplier(difficulty))
        if "e" in shortest:
            shortest = f"{Decimal(shortest):f}"
        return {"difficulty": f"{difficulty:x}", "multiplier": shortest.removesuffix(".0")}

    def generated(self, root: bytes, work: int) -> Reply:
        achieved = self._difficulty_fields(puzzle.value(root, work))
        return {"work": f"{work:016x}", **achieved, "hash": root.hex().upper()}

    def validated(self, command: Validate) -> Reply:
        value = puzzle.value(command.root, command.work)
        reply = {
            "valid_all": _flag(value >= self._levels.send),
            "valid_receive": _flag(value >= self._levels.receive),
            **self._difficulty_fields(value),
        }
        if command.threshold is not None:
            reply["valid"] = _flag(value >= command.threshold)
        return reply

    def benchmarked(self, command: Benchmark, seconds: float) -> Reply:
        duration = int(seconds * 1000)
        return {
            **self._difficulty_fields(command.threshold),
            "count": str(command.count),
            "duration": str(duration),
            "average": str(duration // command.count),
            "hint": "Times in milliseconds",
        }
