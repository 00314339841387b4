"""A message around a nonce, as a puzzle and its job's data, for a hash that is known block by block.

The blocks before the nonce become a midstate on the host. The one or two that hold it are unrolled. Those
after it are a counted loop. So a kernel depends on no length: only on the nonce's form, its place in a block,
and whether more blocks follow.
"""

import struct
from functools import lru_cache, partial
from typing import Any, NamedTuple

from powsmith.compiler.loops import repeat
from powsmith.compiler.message import Bytes
from powsmith.compiler.words import Word, select
from powsmith.puzzles.base import Attempt, Puzzle
from powsmith.puzzles.prefix.chains import Chain
from powsmith.puzzles.prefix.counter import GROWING_DIGITS, Counter, Growing
from powsmith.puzzles.prefix.midstate import Run, midstate
from powsmith.text import show_size

MOST_FURTHER = 1 << 17  # Blocks after the nonce. A device cannot pause within one attempt.
BRIEF_DIGITS = 8  # Fewer are all tried in less time than a kernel of their own takes to compile.


class _Shape(NamedTuple):
    """All that a chained kernel depends on."""

    name: str
    chain: Chain
    digits: Counter | Growing
    offset: int  # Of the nonce in its block.
    held: int  # The blocks that it touches.
    goes_on: bool  # Whether more may follow those.


def _chained_hash(shape: _Shape, attempt: Attempt) -> Bytes:
    """The data are the midstate, the nonce's records, four counts, and the prepared records."""
    chain, data = shape.chain, attempt.data
    size, low, present, further = data[-16:].words(32, "little")
    if isinstance(shape.digits, Growing):
        texts = shape.digits.traced(attempt, size, low)
    else:
        texts = [bytes(shape.digits.lead) + shape.digits.traced(attempt)]
    overlays = [(bytes(shape.offset) + text + bytes(2 * chain.block)).blocks(chain.block) for text in texts]

    state = chain.words(data[: chain.state_size])
    for k, record in enumerate(data[chain.state_size : -16].blocks(chain.record_size)):
        words = chain.words(record)
        for overlay in overlays:
            for place, digits in enumerate(chain.words(overlay[k])):
                words[place] |= digits
        after = chain.absorb(chain.between(state) if k else state, words)
        if k and isinstance(shape.digits, Growing):  # While the nonce is short, the message may end sooner.
            after = [select(k < present, new, old) for new, old in zip(after, state, strict=True)]
        state = after

    def absorb_further(index: Word, state: list[Word]) -> list[Word]:
        start = len(data) // 4 + index * (chain.prepared_size // 4)
        return chain.absorb_prepared(state, lambda word, size: attempt.data_at(start + word, size))

    if shape.goes_on:
        state = repeat(further, absorb_further, state)
    return Bytes.of(state, chain.order)[: chain.digest_size]


@lru_cache(maxsize=1024)
def _chained_puzzle(shape: _Shape) -> Puzzle:
    return Puzzle(
        f"prefix-{shape.name}",
        partial(_chained_hash, shape),
        data_size=shape.chain.state_size + shape.held * shape.chain.record_size + 16,
        digest_size=shape.chain.digest_size,
        nonces=10**9 if isinstance(shape.digits, Growing) else shape.digits.rows_and_nonces[1],
    )


class Chained:
    def __init__(self, name: str, chain: Chain, prefix: bytes, suffix: bytes, run: Run | None) -> None:
        self._run = run
        self._name, self._chain, self._prefix, self._suffix = name, chain, prefix, suffix
        self._start, self._offset = divmod(len(prefix), chain.block)
        self._midstates: dict[Chain, bytes] = {}
        self._subtrees: list[Any] = []

    def beyond(self, size: int) -> int:
        """How much of a nonce of this size lies past the end of the block in which it starts."""
        return max(0, self._offset + size - self._chain.block)

    def blocks(self, size: int) -> int:
        """From the nonce's first to the message's last."""
        return self._chain.blocks(self._offset + size + len(self._suffix))

    def growing(self, size: int) -> Growing | None:
        """One kernel serves all sizes, unless a block ends within them. Then the shorter may have another."""
        room = self._chain.block - self._offset
        if size > GROWING_DIGITS:
            return None
        if room >= max(size, BRIEF_DIGITS):
            return Growing(min(room, GROWING_DIGITS))
        return Growing(GROWING_DIGITS, rows_from=room)

    def laid_out(self, counter: Counter, origin: int, growing: Growing | None) -> tuple[Puzzle, bytes]:
        """With `growing`, the counter is that one's, and the kernel serves other sizes too."""
        widest = growing.width if growing else counter.size
        held = 2 if self.beyond(widest) else 1
        chain = self._chain.at(self._start, held)
        if chain not in self._midstates:
            self._midstates[chain] = midstate(chain, chain.earlier(self._prefix), self._run)
        self._subtrees = self._subtrees or chain.subtrees(self._prefix)

        message = self._prefix + counter.encoded(origin) + self._suffix
        records, further = chain.later(message, self._start, held, self._subtrees)
        if len(further) > MOST_FURTHER:
            raise ValueError(
                f"each attempt hashes the whole suffix, so with {self._name} it may have "
                f"{show_size(MOST_FURTHER * chain.block)} at most: put the nonce later, or use blake3"
            )
        goes_on = chain.goes_on(len(self._prefix) + widest + len(self._suffix), self._start, held)
        data = [
            self._midstates[chain],
            b"".join(records).ljust(held * chain.record_size, b"\0"),
            struct.pack("<4I", counter.size, counter.low, len(records), len(further)),
            chain.prepared(further),
        ]
        shape = _Shape(self._name, chain, growing or counter, self._offset, held, goes_on)
        return _chained_puzzle(shape), b"".join(data)
