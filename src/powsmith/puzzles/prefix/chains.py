"""Each hash as a state that absorbs records: a block each, with whatever else its compression needs.

The host pads and counts, so a kernel sees only records. Those after the nonce are the same for every lane, so
the host may also prepare them.
"""

import hashlib
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, reduce
from typing import Any, Self

from powsmith.compiler import choices
from powsmith.compiler.interpreter import on_ints
from powsmith.compiler.loops import repeat
from powsmith.compiler.message import Bytes, Order
from powsmith.compiler.words import Word, u64
from powsmith.hashes import blake2b, keccak, sha1, sha256, sha256_rounds, sha256_x86

Read = Callable[[Word | int, int], Bytes]  # So many bytes of a prepared record, from this 32-bit word on.
Check = Callable[[bytes], bytes]
MANY = 1000  # Records for which Python takes about as long as something faster takes to load.


@dataclass(frozen=True)
class Chain(ABC):
    digest_size: int

    bits = 32
    block = 64
    least_padding = 0

    @property
    def order(self) -> Order:
        return "little"

    @property
    def record_size(self) -> int:
        return self.block

    @property
    def prepared_size(self) -> int:
        return self.record_size

    @property
    @abstractmethod
    def initial(self) -> Sequence[int]:
        """The state's words before the first block."""

    @abstractmethod
    def traced(self, message: Bytes) -> Bytes:
        """The whole hash, as `hashes` has it."""

    @abstractmethod
    def check_after(self, prefix: bytes) -> Check:
        """The same by a library, which shares no code with the kernels, as a function of what follows."""

    def digest(self, message: bytes) -> bytes:
        return self.check_after(message)(b"")

    @abstractmethod
    def records(self, rest: bytes, absorbed: int) -> list[bytes]:
        """For the end of a message, which comes after `absorbed` bytes in whole blocks."""

    @abstractmethod
    def absorb(self, state: list[Word], record: list[Word]) -> list[Word]: ...

    def absorb_flat(self, state: list[Word], record: list[Word]) -> list[Word]:
        """With no loop, for the host."""
        return self.absorb(state, record)

    def prepared(self, records: list[bytes]) -> bytes:
        return b"".join(records)

    def absorb_prepared(self, state: list[Word], read: Read) -> list[Word]:
        return self.absorb(state, self.words(read(0, self.prepared_size)))

    # A tree differs from a chain in these.

    def at(self, start: int, held: int) -> Self:
        """The form for a nonce in `held` blocks from block number `start`."""
        return self

    def earlier(self, prefix: bytes) -> list[bytes]:
        """The records that lead to the state in which the nonce's first block is absorbed."""
        return self.records(prefix + b"\0", 0)[: len(prefix) // self.block]

    def between(self, state: list[Word]) -> list[Word]:
        """The state for the nonce's second block, from that after its first."""
        return state

    def subtrees(self, prefix: bytes) -> list[Any]:
        """What else is `known` from the prefix alone, whatever follows it."""
        return []

    def later(
        self, message: bytes, start: int, held: int, known: list[Any]
    ) -> tuple[list[bytes], list[bytes]]:
        """The records that hold the nonce, as far as the message goes, and those that follow."""
        records = self.records(message[start * self.block :], start * self.block)
        return records[:held], records[held:]

    def goes_on(self, length: int, start: int, held: int) -> bool:
        """Whether a message of this length has records that follow."""
        return self.blocks(length) > start + held

    # The rest is the same for all.

    @property
    def state_size(self) -> int:
        return len(self.initial) * self.bits // 8

    def blocks(self, length: int) -> int:
        return -(-(length + self.least_padding) // self.block)

    def words(self, data: Bytes) -> list[Word]:
        return data.words(self.bits, self.order)

    def _format(self, count: int) -> str:
        return f"{'<' if self.order == 'little' else '>'}{count}{'I' if self.bits == 32 else 'Q'}"

    def packed(self, words: Sequence[int]) -> bytes:
        return struct.pack(self._format(len(words)), *words)

    def unpacked(self, data: bytes) -> Sequence[int]:
        return struct.unpack(self._format(8 * len(data) // self.bits), data)

    def midstate(self, records: Sequence[bytes]) -> bytes:
        """The state after these records, computed in Python. No library gives it."""
        state = self.initial
        for record in records:
            state = absorb_ints(self)(*state, *self.unpacked(record))
        return self.packed(state)


@cache
def absorb_ints(chain: Chain) -> Callable[..., list[int]]:
    """`absorb` as plain Python, of the state's words and then the record's."""
    size = len(chain.initial)
    count = size + 8 * chain.record_size // chain.bits
    return on_ints(lambda words: chain.absorb_flat(words[:size], words[size:]), count, chain.bits)


def resumed(hasher: Any, *length: int) -> Check:
    """Each check goes on from a copy of the hasher's state, so a long prefix is hashed only once."""

    def check(rest: bytes) -> bytes:
        copy = hasher.copy()
        copy.update(rest)
        return bytes(copy.digest(*length))

    return check


def cut(data: bytes, size: int) -> list[bytes]:
    return [data[start : start + size] for start in range(0, len(data), size)]


class Sha(Chain):
    """SHA-1 and SHA-256. A prepared record is the block's schedule, with the constants added."""

    order: Order = "big"
    least_padding = 9

    @abstractmethod
    def schedule(self, block: list[Word]) -> list[Word]: ...

    def padding(self, size: int, absorbed: int = 0) -> Bytes:
        return sha256.padding(size, absorbed)

    def records(self, rest: bytes, absorbed: int) -> list[bytes]:
        return cut(rest + _padding(self, len(rest), absorbed), self.block)

    def prepared(self, records: list[bytes]) -> bytes:
        if len(records) < MANY:
            words = [word for record in records for word in _schedule_ints(self)(*self.unpacked(record))]
            return struct.pack(f"<{len(words)}I", *words)
        import numpy as np

        # The schedule's Python form runs on arrays as it does on ints.
        columns = np.frombuffer(b"".join(records), ">u4").reshape(-1, 16).T.astype("<u4", order="C")
        return np.array(_schedule_ints(self)(*columns), "<u4").T.tobytes()


@lru_cache(maxsize=64)
def _padding(chain: Sha, size: int, absorbed: int) -> bytes:
    """Tracing it takes longer than solving an easy challenge."""
    return bytes(chain.padding(size, absorbed))


@cache
def _schedule_ints(chain: Sha) -> Callable[..., list[int]]:
    return on_ints(chain.schedule, 16, 32)


class Sha1(Sha):
    initial, prepared_size = sha1.IV, 4 * 80

    def traced(self, message: Bytes) -> Bytes:
        return sha1.sha1(message)

    def check_after(self, prefix: bytes) -> Check:
        return resumed(hashlib.sha1(prefix, usedforsecurity=False))

    def schedule(self, block: list[Word]) -> list[Word]:
        return sha1.schedule(block)

    def absorb(self, state: list[Word], record: list[Word]) -> list[Word]:
        return sha1.compress(state, sha1.schedule(record))

    def absorb_prepared(self, state: list[Word], read: Read) -> list[Word]:
        return sha1.compress(state, read(0, self.prepared_size).words(32, "little"))


class Sha256(Sha):
    initial, prepared_size = sha256.IV, 4 * 64

    def traced(self, message: Bytes) -> Bytes:
        return sha256.sha256(message)

    def check_after(self, prefix: bytes) -> Check:
        return resumed(hashlib.sha256(prefix))

    def schedule(self, block: list[Word]) -> list[Word]:
        w = list(block)
        while len(w) < len(sha256_rounds.K):
            w.append(sha256_rounds.next_word(w))
        return [word + constant for word, constant in zip(w, sha256_rounds.K, strict=True)]

    def absorb(self, state: list[Word], record: list[Word]) -> list[Word]:
        return sha256.compress(state, record)

    def absorb_prepared(self, state: list[Word], read: Read) -> list[Word]:
        if choices.available("sha"):
            words = read(0, self.prepared_size).words(32, "little")
            return sha256_x86.rounds(state, (words[t : t + 4] for t in range(0, 64, 4)))

        def sixteen_rounds(k: Word, working: list[Word]) -> list[Word]:
            return reduce(sha256_rounds.one_round, read(16 * k, 64).words(32, "little"), working)

        # Unrolled, this and the nonce's block outgrow a CPU's instruction cache, which costs a third.
        working = repeat(4, sixteen_rounds, state)
        return [old + new for old, new in zip(state, working, strict=True)]


class Blake2b(Chain):
    """A record is the block, the number of bytes up to its end, and whether it is the last."""

    bits, block, record_size = 64, blake2b.BLOCK, blake2b.BLOCK + 16

    @property
    def initial(self) -> Sequence[int]:
        return [int(word) for word in blake2b.initial_state(self.digest_size)]

    def traced(self, message: Bytes) -> Bytes:
        return blake2b.blake2b(message, self.digest_size)

    def check_after(self, prefix: bytes) -> Check:
        return resumed(hashlib.blake2b(prefix, digest_size=self.digest_size))

    def records(self, rest: bytes, absorbed: int) -> list[bytes]:
        blocks = cut(rest, self.block)
        return [
            struct.pack("<128sQQ", block, absorbed + k * self.block + len(block), k == len(blocks) - 1)
            for k, block in enumerate(blocks)
        ]

    def absorb(self, state: list[Word], record: list[Word]) -> list[Word]:
        *m, length, last = record
        return blake2b.compress(state, m, length, last)


class Keccak(Chain):
    """With the original padding."""

    bits = 64
    least_padding = 1
    initial = (0,) * 25
    padding = 0x01

    @property
    def block(self) -> int:  # type: ignore[override]
        return keccak.STATE - 2 * self.digest_size

    def traced(self, message: Bytes) -> Bytes:
        return keccak.keccak(message, self.block, self.padding, self.digest_size)

    def check_after(self, prefix: bytes) -> Check:
        """This library cannot copy its state."""
        from Cryptodome.Hash.keccak import new

        return lambda rest: new(data=prefix, digest_bytes=self.digest_size).update(rest).digest()

    def records(self, rest: bytes, absorbed: int) -> list[bytes]:
        return cut(rest + keccak.pad(len(rest), self.block, self.padding), self.block)

    def absorb(self, state: list[Word], record: list[Word]) -> list[Word]:
        return keccak.permute(_mixed_in(state, record))

    def absorb_flat(self, state: list[Word], record: list[Word]) -> list[Word]:
        return reduce(lambda a, number: keccak.one_round(u64(number), a), range(24), _mixed_in(state, record))


def _mixed_in(state: list[Word], record: list[Word]) -> list[Word]:
    return [lane ^ word for lane, word in zip(state, record, strict=False)] + state[len(record) :]


class Sha3(Keccak):
    padding = 0x06

    def check_after(self, prefix: bytes) -> Check:
        return resumed(hashlib.new(f"sha3_{8 * self.digest_size}", prefix))
