"""BLAKE3's tree as a chain: the rest of the nonce's chunk, then each parent on the way to the root.

The host hashes all other subtrees, so an attempt takes at most 16 compressions and one for each level,
however long the suffix is. A nonce that straddles two chunks has two ways up. The kernel then keeps a second
chaining value: it climbs from the later chunk, swaps the two, climbs from the earlier one, and joins them.
"""

import struct
from dataclasses import dataclass, replace
from enum import IntFlag, auto
from typing import Any, NamedTuple, Self

from powsmith.compiler.message import Bytes
from powsmith.compiler.words import Word, select, u32
from powsmith.hashes.blake3 import BLOCK, CHUNK, CHUNK_END, CHUNK_START, IV, PARENT, ROOT, blake3, compress
from powsmith.puzzles.prefix.chains import Chain, Check, Read, absorb_ints, cut, resumed

Array = Any  # Of NumPy, which is imported only for a message of several chunks.
_BLOCKS, _BATCH = CHUNK // BLOCK, 2048


class Step(IntFlag):
    """What a kernel puts into a parent's block. The record has the other child."""

    NONE = 0
    LEFT = auto()  # The chaining value is the left child,
    RIGHT = auto()  # or the right one.
    JOIN = auto()  # The second chaining value is the right child.
    SWAP = auto()  # Before all that, the two change places.


class Record(NamedTuple):
    block: bytes
    chunk: int
    flags: int
    step: Step = Step.NONE

    def __bytes__(self) -> bytes:
        return struct.pack("<64s4I", self.block, self.chunk, len(self.block), self.flags, self.step)


@dataclass(frozen=True)
class Blake3(Chain):
    forks: bool = False  # The nonce straddles two chunks.

    record_size = BLOCK + 16

    @property
    def initial(self) -> tuple[int, ...]:
        return IV + IV if self.forks else IV

    def traced(self, message: Bytes) -> Bytes:
        return blake3(message)[: self.digest_size]

    def check_after(self, prefix: bytes) -> Check:
        import blake3 as library

        return resumed(library.blake3(prefix), self.digest_size)

    def records(self, rest: bytes, absorbed: int) -> list[bytes]:
        return [bytes(record) for record in _leaves(rest, absorbed)]

    def absorb(self, state: list[Word], record: list[Word]) -> list[Word]:
        *m, chunk, length, flags, _ = record
        return compress(state[:8], m, chunk, length, flags) + state[8:]

    def absorb_prepared(self, state: list[Word], read: Read) -> list[Word]:
        *m, chunk, length, flags, step = self.words(read(0, self.prepared_size))

        def where(wanted: Step, yes: list[Word], no: list[Word]) -> list[Word]:
            return [select(step & int(wanted) != 0, a, b) for a, b in zip(yes, no, strict=True)]

        left, right = m[:8], m[8:]
        if self.forks:
            state = where(Step.SWAP, state[8:] + state[:8], state)
            right = where(Step.JOIN, state[8:], right)
        own = state[:8]
        h = where(Step.LEFT | Step.RIGHT, [u32(word) for word in IV], own)
        m = where(Step.LEFT, own, left) + where(Step.RIGHT, own, right)
        return compress(h, m, chunk, length, flags) + state[8:]

    def at(self, start: int, held: int) -> Self:
        return replace(self, forks=start // _BLOCKS != (start + held - 1) // _BLOCKS)

    def earlier(self, prefix: bytes) -> list[bytes]:
        before = len(prefix) - len(prefix) % CHUNK
        return self.records(prefix[before:] + b"\0", before)[:-1]

    def between(self, state: list[Word]) -> list[Word]:
        return [*map(u32, IV), *state[:8]] if self.forks else state

    def subtrees(self, prefix: bytes) -> list[Array]:
        return _whole_chunks(prefix, 0, len(prefix) // CHUNK) if len(prefix) >= CHUNK else []

    def later(
        self, message: bytes, start: int, held: int, known: list[Array]
    ) -> tuple[list[bytes], list[bytes]]:
        end = ((start + held - 1) // _BLOCKS + 1) * CHUNK
        records = _leaves(message[start * BLOCK : end], start * BLOCK)
        held = min(held, len(records))
        if len(message) > CHUNK:
            records += _parents(_levels(message, known), records[0].chunk, records[-1].chunk)
        records[-1] = records[-1]._replace(flags=records[-1].flags | ROOT)
        return [bytes(record) for record in records[:held]], [bytes(record) for record in records[held:]]

    def goes_on(self, length: int, start: int, held: int) -> bool:
        return length > CHUNK or super().goes_on(length, start, held)


def _leaves(rest: bytes, absorbed: int) -> list[Record]:
    records, blocks = [], cut(rest, BLOCK)
    for k, block in enumerate(blocks):
        chunk, place = divmod(absorbed // BLOCK + k, _BLOCKS)
        ends = place == _BLOCKS - 1 or k == len(blocks) - 1
        records.append(Record(block, chunk, (CHUNK_START if place == 0 else 0) | (CHUNK_END if ends else 0)))
    return records


def _parents(levels: list[Array], first: int, last: int) -> list[Record]:
    """The way to the root from the chunks `first` and `last`, which are one and the same, or neighbours."""

    def climb(chunk: int, heights: range) -> list[Record]:
        records = []
        for height in heights:
            node = chunk >> height
            if node ^ 1 < len(levels[height]):  # A last node with no sibling moves up as it is.
                sibling = levels[height][node ^ 1].tobytes()  # Both halves get it; the kernel replaces one.
                records.append(Record(2 * sibling, 0, PARENT, Step.RIGHT if node & 1 else Step.LEFT))
        return records

    meet = (first ^ last).bit_length()
    above = climb(first, range(meet, len(levels)))
    if first == last:
        return above
    earlier = [*climb(first, range(meet - 1)), Record(bytes(BLOCK), 0, PARENT, Step.LEFT | Step.JOIN)]
    earlier[0] = earlier[0]._replace(step=earlier[0].step | Step.SWAP)
    return climb(last, range(meet - 1)) + earlier + above


def _compress_each(h: Array, blocks: Array, chunks: Array, flags: int) -> Array:
    """One chaining value for each block. The compression's Python form runs on arrays as it does on ints."""
    import numpy as np

    start, more = np.empty((8, len(blocks)), "<u4"), np.empty((4, len(blocks)), "<u4")
    start.T[:], more.T[:], more[0] = h, (0, BLOCK, flags, 0), chunks
    return np.array(absorb_ints(Blake3(32))(*start, *np.ascontiguousarray(blocks.T), *more), "<u4").T


def _whole_chunks(message: bytes, first: int, end: int) -> list[Array]:
    """The chaining values of these chunks, in batches that fit the CPU's cache."""
    import numpy as np

    blocks, batches = np.frombuffer(message, "<u4", end * CHUNK // 4).reshape(end, _BLOCKS, 16), []
    for start in range(first, end, _BATCH):
        values, chunks = IV, np.arange(start, min(end, start + _BATCH))
        for place, record in enumerate(_leaves(bytes(CHUNK), 0)):
            values = _compress_each(values, blocks[chunks, place], chunks, record.flags)
        batches.append(values)
    return batches


def _levels(message: bytes, known: list[Array]) -> list[Array]:
    """The chaining value of each chunk, then of each pair, and so on, up to the root's two children."""
    import numpy as np

    chain, whole = Blake3(32), (len(message) - 1) // CHUNK
    last = chain.midstate(chain.records(message[whole * CHUNK :], whole * CHUNK))
    others = _whole_chunks(message, sum(map(len, known)), whole)
    levels = [np.vstack([*known, *others, np.frombuffer(last, "<u4")])]
    while (count := len(levels[-1])) > 2:
        paired, odd = np.split(levels[-1], [count - count % 2])
        levels.append(np.vstack([_compress_each(IV, paired.reshape(-1, 16), 0, PARENT), odd]))
    return levels
