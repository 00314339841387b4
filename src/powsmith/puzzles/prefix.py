"""SHA-256 or BLAKE2b of `prefix || nonce || suffix`, of any length, to a number of leading zero bits.

The blocks before the nonce become a midstate on the host. The one or two that hold it are unrolled. Those
after it are a counted loop over the job's data. The host also pads, so a kernel depends on no length: only on
the nonce's form, its place in a block, and whether more blocks follow.

The nonce's low digits are the lane's and its high digits the row's. Each is written as text once for many
hashes, and the inner loop only merges the two where they meet in a word.
"""

import hashlib
import struct
from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from typing import Literal, NamedTuple, get_args

from powsmith.compiler.interpreter import on_ints
from powsmith.compiler.loops import repeat
from powsmith.compiler.message import Bytes, decimal
from powsmith.compiler.words import Word
from powsmith.hashes import blake2b, sha256
from powsmith.puzzles.base import Attempt, Job, Puzzle, Solution

Encoding = Literal["decimal", "big", "little"]


class _Sha256:
    """A hash as a state and one record for each block. The records after the nonce's are `prepared`."""

    block, state_size, record_size, prepared_size = sha256.BLOCK, 32, sha256.BLOCK, 256
    digest_sizes = range(32, 33)

    def digest(self, message: bytes, size: int) -> bytes:
        return hashlib.sha256(message).digest()

    def midstate(self, blocks: bytes, size: int) -> bytes:
        return sha256.midstate_of(blocks)

    def records(self, rest: bytes, absorbed: int) -> list[bytes]:
        return _cut(rest + bytes(sha256.padding(len(rest), absorbed)), self.block)

    def prepared(self, record: bytes) -> bytes:
        """The schedule with the constants added: no lane needs to compute what is the same for all."""
        return struct.pack("<64I", *_schedule_ints()(*struct.unpack(">16I", record)))

    def unpack(self, state: Bytes) -> list[Word]:
        return state.words(32, "big")

    def pack(self, state: Sequence[Word]) -> Bytes:
        return Bytes.of(state, "big")

    def absorb(self, state: list[Word], record: Bytes) -> list[Word]:
        return sha256.compress(state, record.words(32, "big"))

    def absorb_prepared(self, state: list[Word], record: Bytes) -> list[Word]:
        working = reduce(sha256.one_round, record.words(32, "little"), state)
        return [old + new for old, new in zip(state, working, strict=True)]


@cache
def _schedule_ints() -> Callable[..., list[int]]:
    def schedule(w: list[Word]) -> list[Word]:
        while len(w) < len(sha256.K):
            w.append(sha256.next_word(w))
        return [word + constant for word, constant in zip(w, sha256.K, strict=True)]

    return on_ints(schedule, 16, 32)


class _Blake2b:
    """A record is the block, the number of bytes up to its end, and whether it is the last."""

    block, state_size = blake2b.BLOCK, 64
    record_size = prepared_size = blake2b.BLOCK + 16
    digest_sizes = range(4, 65)

    def digest(self, message: bytes, size: int) -> bytes:
        return hashlib.blake2b(message, digest_size=size).digest()

    def midstate(self, blocks: bytes, size: int) -> bytes:
        return blake2b.midstate_of(blocks, size)

    def records(self, rest: bytes, absorbed: int) -> list[bytes]:
        blocks = _cut(rest, self.block)
        return [
            struct.pack("<128sQQ", block, absorbed + k * self.block + len(block), k == len(blocks) - 1)
            for k, block in enumerate(blocks)
        ]

    def prepared(self, record: bytes) -> bytes:
        return record

    def unpack(self, state: Bytes) -> list[Word]:
        return state.words(64, "little")

    def pack(self, state: Sequence[Word]) -> Bytes:
        return Bytes.of(state, "little")

    def absorb(self, state: list[Word], record: Bytes) -> list[Word]:
        *m, length, last = record.words(64, "little")
        return blake2b.compress(state, m, length, last)

    absorb_prepared = absorb


_HASHES: dict[str, _Sha256 | _Blake2b] = {"sha256": _Sha256(), "blake2b": _Blake2b()}


def _cut(data: bytes, size: int) -> list[bytes]:
    return [data[start : start + size] for start in range(0, len(data), size)]


class _Counter(NamedTuple):
    """A number of `size` digits or bytes, as a row (the high ones) and a lane's nonce (the low ones)."""

    encoding: Encoding
    size: int

    @property
    def base(self) -> int:
        return 10 if self.encoding == "decimal" else 256

    @property
    def digits_in_word(self) -> int:
        return 9 if self.encoding == "decimal" else 4

    @property
    def low(self) -> int:
        return min(self.digits_in_word, self.size - 1)

    @property
    def highs(self) -> range:
        """The values of the high digits. Decimal text never starts with a zero, as `str` never does."""
        end = self.base ** (self.size - self.low)
        return range(end // 10 if self.encoding == "decimal" else 0, end)

    def number(self, row: int, nonce: int) -> int:
        return int(self.highs[row] * self.base**self.low + nonce)

    def encoded(self, number: int) -> bytes:
        return b"%d" % number if self.encoding == "decimal" else number.to_bytes(self.size, self.encoding)

    def traced(self, attempt: Attempt) -> Bytes:
        high, low = attempt.row + self.highs.start, attempt.nonce
        if self.encoding == "decimal":
            return decimal(high, self.size - self.low) + decimal(low, self.low)
        if self.encoding == "big":
            return Bytes.of([high], "big")[self.low - self.size :] + Bytes.of([low], "big")[4 - self.low :]
        return Bytes.of([low], "little")[: self.low] + Bytes.of([high], "little")[: self.size - self.low]


def _hash(name: str, digest_size: int, counter: _Counter, offset: int, more: bool, attempt: Attempt) -> Bytes:
    """The data are the midstate, the nonce's records, the number of further records, and those."""
    hash, data, nonce = _HASHES[name], attempt.data, counter.traced(attempt)
    state = hash.unpack(data[: hash.state_size])
    for record in data[hash.state_size : -4].blocks(hash.record_size):
        here, nonce = nonce[: hash.block - offset], nonce[hash.block - offset :]
        state, offset = hash.absorb(state, record[:offset] + here + record[offset + len(here) :]), 0

    def absorb_further(index: Word, state: list[Word]) -> list[Word]:
        start = len(data) // 4 + index * (hash.prepared_size // 4)
        return hash.absorb_prepared(state, attempt.data_at(start, hash.prepared_size))

    if more:
        state = repeat(data[-4:].words(32, "little")[0], absorb_further, state)
    return hash.pack(state)[:digest_size]


@cache
def _puzzle(name: str, digest_size: int, counter: _Counter, offset: int, held: int, weight: int) -> Puzzle:
    """`weight` is the bit length of the number of further blocks. All above 0 have one and the same kernel,
    but the engine learns a speed for each puzzle, and sizes its launches by it."""
    hash = _HASHES[name]
    return Puzzle(
        f"prefix-{name}",
        partial(_hash, name, digest_size, counter, offset, weight > 0),
        data_size=hash.state_size + held * hash.record_size + 4,
        digest_size=digest_size,
        nonces=counter.base**counter.low,
    )


class Prefix:
    """The messages `prefix || nonce || suffix`.

    A "decimal" nonce is `size` digits of text (1 to 18; by default 15, which JavaScript reads exactly) and
    never starts with a zero. A "big" or "little" one is `size` bytes in that order (1 to 8; by default 8).
    `digest_size` is 32 for SHA-256, and 4 to 64 (the default) for BLAKE2b.
    """

    def __init__(
        self,
        prefix: bytes,
        suffix: bytes = b"",
        *,
        hash: Literal["sha256", "blake2b"] = "sha256",
        encoding: Encoding = "decimal",
        size: int | None = None,
        digest_size: int | None = None,
    ) -> None:
        if not isinstance(prefix, bytes | bytearray) or not isinstance(suffix, bytes | bytearray):
            raise ValueError("the prefix and the suffix must be bytes: use str.encode() or bytes.fromhex()")
        for what, value, choices in ("hash", hash, _HASHES), ("encoding", encoding, get_args(Encoding)):
            if value not in choices:
                raise ValueError(f"unknown {what} {value!a}: use {' or '.join(map(ascii, choices))}")
        self._prefix, self._suffix, self._hash = bytes(prefix), bytes(suffix), hash
        self._counter = _Counter(encoding, (15 if encoding == "decimal" else 8) if size is None else size)
        sizes = range(1, 2 * self._counter.digits_in_word + 1)
        if self._counter.size not in sizes:
            raise ValueError(f"the size of a {encoding} nonce is from 1 to {sizes[-1]}, not {size!a}")
        sizes = _HASHES[hash].digest_sizes
        self._digest_size = sizes[-1] if digest_size is None else digest_size
        if self._digest_size not in sizes:
            raise ValueError(f"the digest_size of sha256 is 32 and of blake2b 4 to 64, not {digest_size!a}")

    def job(self, bits: int) -> Job:
        """The search for a digest that starts with this many zero bits."""
        hash, counter = _HASHES[self._hash], self._counter
        offset = len(self._prefix) % hash.block
        absorbed, held = len(self._prefix) - offset, -(-(offset + counter.size) // hash.block)
        records = hash.records(self._prefix[absorbed:] + bytes(counter.size) + self._suffix, absorbed)
        further = records[held:]
        puzzle = _puzzle(self._hash, self._digest_size, counter, offset, held, len(further).bit_length())
        target = puzzle.zero_bits(bits)
        midstate = hash.midstate(self._prefix[:absorbed], self._digest_size)
        data = [midstate, *records[:held], len(further).to_bytes(4, "little"), *map(hash.prepared, further)]
        return Job(puzzle, b"".join(data), target, self._check, rows=len(counter.highs))

    def number(self, solution: Solution) -> int:
        """The whole nonce. `solution.nonce` is only its low part."""
        return self._counter.number(solution.row, solution.nonce)

    def nonce(self, solution: Solution) -> bytes:
        """The nonce as the message holds it."""
        return self._counter.encoded(self.number(solution))

    def message(self, solution: Solution) -> bytes:
        return self._message(solution.row, solution.nonce)

    def _message(self, row: int, nonce: int) -> bytes:
        return self._prefix + self._counter.encoded(self._counter.number(row, nonce)) + self._suffix

    def _check(self, row: int, nonce: int) -> bytes:
        return _HASHES[self._hash].digest(self._message(row, nonce), self._digest_size)
